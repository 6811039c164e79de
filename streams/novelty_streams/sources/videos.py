"""Video files: upright frames, timed from 0, and an error if the file ends before it should."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from itertools import chain
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from novelty_streams.errors import StreamError
from novelty_streams.frames import Frame, check_size
from novelty_streams.sources.decoding import UprightBgr, open_container, video_stream
from novelty_streams.sources.recordings import Recording, printable

_ASSUMED_FPS = 25.0
_TEXT_CODECS = ("ansi", "bintext", "idf", "xbin")  # FFmpeg plays text files too
_STATE_A_DURATION = ("matroska", "flv", "asf", "mxf")  # for other formats it is estimated from what is there
_EARLIEST_DATE_S = 2 * 86400  # an unset clock gives 1904 or 1970, in any zone
_log = logging.getLogger(__name__)


def _open(path: Path) -> tuple[InputContainer, bool]:
    """And whether it is known to be damaged."""
    url = f"file:{path}"  # or FFmpeg takes a name with a colon for a URL
    try:
        return open_container(url), False
    except av.FFmpegError:  # an MP4 in fragments, cut within one's header, can still be read from its start
        return open_container(url, {"seekable": "0"}), True


class Video:
    """An open file. `fps` times a raw stream that states no rate."""

    def __init__(self, path: Path, fps: float | None = None) -> None:
        self._name = printable(str(path))
        try:
            self._container, self._read_failed = _open(path)
        except PermissionError as error:
            raise StreamError(f"Cannot read {self._name}: {error.strerror}. Check its permissions.") from None
        except av.FFmpegError:
            raise self._not_a_video() from None
        stream = video_stream(self._container)
        if stream is None or not stream.codec_context or stream.codec_context.name in _TEXT_CODECS:
            raise self._not_a_video()
        check_size(stream.codec_context.width, stream.codec_context.height)
        stream.codec_context.thread_type = "AUTO"
        self._stream, self._format = stream, self._container.format.name.partition(",")[0]
        # A raw stream's stamps and average rate are FFmpeg's inventions. Only its codec may know the rate.
        self._is_raw = self._format.endswith("_pipe") or bool(
            self._container.format.flags & av.format.Flags.no_timestamps.value
        )
        rate = float((stream.codec_context.framerate if self._is_raw else stream.guessed_rate) or 0)
        self._rate_is_assumed = self._is_raw and not rate and not fps
        self._interval_s = 1 / (rate if 0.01 < rate <= 1000 else fps or _ASSUMED_FPS)
        self._bad_packets = self._bad_since_a_frame = 0
        self._reached_s, self._ends_mid_packet = 0.0, False
        self.end_s = 0.0  # when the frame after the last one read would come

    def close(self) -> None:
        self._container.close()

    def _not_a_video(self) -> StreamError:
        return StreamError(f"{self._name} is not a video that can be read, or is cut short. Check that it plays.")

    @property
    def length(self) -> int | None:
        """In frames. An estimate where the file has no index."""
        if self._format == "mov":
            return sum(not entry.is_discard for entry in self._stream.index_entries) or None
        duration_s = self._stated_end_s or (self._container.duration or 0) / av.time_base
        return round(duration_s / self._interval_s) or None

    @property
    def date_s(self) -> float | None:
        for tags in (self._container.metadata, self._stream.metadata):
            with suppress(ValueError):
                taken = datetime.fromisoformat(tags.get("creation_time", "").replace("Z", "+00:00"))
                if (date_s := taken.replace(tzinfo=taken.tzinfo or timezone.utc).timestamp()) > _EARLIEST_DATE_S:
                    return date_s
        return None

    @property
    def _stated_end_s(self) -> float:
        """0 where the header does not say."""
        if self._format == "avi":  # its count is of ticks, and is a huge placeholder if it was written to a pipe
            return self._stream.frames * float(self._stream.time_base or 0) if self._stream.frames < 10**8 else 0
        is_stated = self._format in _STATE_A_DURATION and not self._is_estimated()
        return (self._container.duration or 0) / av.time_base if is_stated else 0

    def _is_estimated(self) -> bool:
        """Matroska gives a stream a duration only when FFmpeg had to guess the file's, from its bit rate."""
        return self._format == "matroska" and self._stream.duration is not None

    def _is_cut(self, step_s: float) -> bool:
        if self._read_failed or self._bad_since_a_frame > 1:
            return True
        if self._format == "mov":  # its index lists every packet, also those that a trim hides
            last = [each.index_entries[-1] for each in self._container.streams if len(each.index_entries)]
            return any(entry.pos + entry.size > (self._container.size or 0) > 0 for entry in last)
        slack_s = max(2 * step_s, 0.25)
        return bool(self._stated_end_s) and (self._ends_mid_packet or self._reached_s < self._stated_end_s - slack_s)

    def _video_packets(self) -> Iterator["av.Packet[Any]"]:
        """Follows the other streams too, since a file's duration is that of its longest."""
        try:
            for packet in self._container.demux():
                stamp = packet.dts if packet.pts is None else packet.pts
                is_video = packet.stream is self._stream
                if stamp is not None and (is_video or self._format != "avi"):
                    end_s = (stamp + (packet.duration or 0)) * float(packet.time_base or 0)
                    self._reached_s = max(self._reached_s, end_s)
                if packet.size:
                    self._ends_mid_packet = packet.is_corrupt
                if packet.size and is_video:
                    yield packet
        except av.FFmpegError:
            self._read_failed = True
        except IndexError:  # PyAV's, at the end, if a stream appeared part of the way through
            pass

    def _decoded(self) -> Iterator[av.VideoFrame]:
        for packet in chain(self._video_packets(), [None]):  # None drains the decoder
            try:
                frames = self._stream.codec_context.decode(packet)
            except av.FFmpegError:
                self._bad_packets += 1
                self._bad_since_a_frame += 1
                continue
            if frames and packet is not None:
                self._bad_since_a_frame = 0
            yield from frames

    def _stamp_s(self, frame: av.VideoFrame) -> float | None:
        stamp = frame.dts if self._format == "avi" else frame.pts  # AVI stores only the order of decoding
        return None if stamp is None or self._is_raw else stamp * float(self._stream.time_base or 0)

    def frames(self) -> Iterator[Frame]:
        upright_bgr, read = UprightBgr(), 0
        time_s, step_s, previous_s = 0.0, self._interval_s, None
        with self._container:
            for frame in self._decoded():
                stamp_s = self._stamp_s(frame)
                if read:  # by steps, since stamps may be absent, or start again where files were joined
                    step_s = 0 if stamp_s is None or previous_s is None else stamp_s - previous_s
                    step_s = step_s if step_s > 0 else self._interval_s
                    time_s += step_s
                elif self._rate_is_assumed:
                    _log.warning("%s states no frame rate. Taking 25 a second; set capture.fps if not.", self._name)
                read, previous_s, self.end_s = read + 1, stamp_s, time_s + step_s
                try:
                    pixels = upright_bgr(frame)
                except av.FFmpegError:
                    raise StreamError(f"{self._name} has colours that cannot be read. Convert it to H.264.") from None
                yield Frame(pixels, round(time_s, 6))
            if not read:
                raise self._not_a_video()
            if self._is_cut(step_s):
                of = f" of {length}" if (length := self.length) and length > read else ""
                raise StreamError(
                    f"{self._name} stops decoding at frame {read}{of}. What was read is processed; copy it again."
                )
        if self._bad_packets:
            _log.warning("%s is damaged in places. Frames passed over: %d.", self._name, self._bad_packets)


def read_video(path: Path, fps: float | None) -> Recording:
    video = Video(path, fps)
    length, date_s, frames = video.length, video.date_s, video.frames()
    return Recording(chain([next(frames)], frames), length, date_s)
