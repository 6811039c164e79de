"""Compressed video in a bag's messages."""

import logging
import math
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import av

from novelty_streams.errors import StreamError
from novelty_streams.frames import MOST_PIXELS, Frame

# A message may name the format, as in `h265`, or the encoder, as in `libx264` or `hevc_nvenc`.
_DECODERS = {"h264": "264|avc", "hevc": "265|hevc", "libdav1d": "av1|rav1e", "vp9": "vp9", "vp8": "vp8|libvpx"}
_log = logging.getLogger(__name__)


def video_decoder(format_name: str) -> str | None:
    return next((name for name, pattern in _DECODERS.items() if re.search(pattern, format_name.lower())), None)


def _pictures(decoder: str, messages: Iterable[tuple[Frame, bytes]]) -> Iterator[tuple[Frame, bytes]]:
    """One picture's bytes at a time. Some cameras send H.264's parameter sets or slices in messages of their own."""
    if decoder not in ("h264", "hevc"):
        yield from messages
        return
    parser = av.CodecContext.create(decoder, "r")
    ends: deque[tuple[int, Frame]] = deque()
    fed = parsed = 0

    def stamped(data: bytes | None) -> Iterator[tuple[Frame, bytes]]:
        nonlocal parsed
        for packet in parser.parse(data):
            parsed += packet.size
            # The message that holds its end, which may run into the next one's start code.
            while len(ends) > 1 and ends[0][0] < parsed - 3:
                ends.popleft()
            yield ends[0][1], bytes(packet)

    for blank, data in messages:
        fed += len(data)
        ends.append((fed, blank))
        yield from stamped(data)
    yield from stamped(None)


class _Decoder:
    """Keeps each packet's stamp until its picture comes out, which with B-frames is later and in another order."""

    def __init__(self, name: str) -> None:
        self._context = av.CodecContext.create(name, "r")
        self._context.options = {"max_pixels": str(MOST_PIXELS)}
        self._waiting: dict[int, Frame] = {}
        self._numbers = count()
        self._latest_s, self._is_stamped_as_sent = -math.inf, True
        self.decoded = 0

    def decode(self, blank: Frame, data: bytes) -> Iterator[Frame]:
        packet = av.Packet(len(data))
        packet.update(data)
        packet.pts = number = next(self._numbers)
        self._waiting[number] = blank
        self._is_stamped_as_sent &= blank.time_s >= self._latest_s
        self._latest_s = blank.time_s
        try:
            yield from self._frames(packet)
        except av.FFmpegError:
            self._waiting.pop(number, None)

    def flush(self) -> Iterator[Frame]:
        try:
            yield from self._frames(None)
        except av.FFmpegError:
            return

    def _frames(self, packet: "av.Packet[Any] | None") -> Iterator[Frame]:
        assert isinstance(self._context, av.VideoCodecContext)
        for picture in self._context.decode(packet):
            if picture.pts is None or picture.pts not in self._waiting:
                continue
            blank = self._take(picture.pts, picture.key_frame or not self.decoded or not self._context.has_b_frames)
            self.decoded += 1
            if picture.is_corrupt:
                yield replace(blank, problem="A video frame in the bag is damaged.")
            else:
                yield replace(blank, image=picture.to_ndarray(format="bgr24"))

    def _take(self, number: int, follows_all_before: bool) -> Frame:
        own = self._waiting.pop(number)
        if follows_all_before:  # so whatever still waits from before it was lost
            self._waiting = {
                key: blank for key, blank in self._waiting.items() if key > number and not self._is_lead(blank, own)
            }
            return own
        # Where packets were stamped as they left the encoder, pictures take the stamps in order of time.
        earliest = min(self._waiting, key=lambda key: self._waiting[key].time_s, default=None)
        if self._is_stamped_as_sent and earliest is not None and self._waiting[earliest].time_s < own.time_s:
            own, self._waiting[earliest] = self._waiting[earliest], own
        return own

    def _is_lead(self, blank: Frame, first: Frame) -> bool:
        """An open GOP's leading pictures follow its key frame in the stream, and need the GOP before."""
        return not self.decoded and blank.time_s < first.time_s


def video_frames(decoder_name: str, messages: Iterable[tuple[Frame, bytes]], where: str) -> Iterator[Frame]:
    """Fills in the image of each message's frame. What comes before the first key frame cannot be decoded."""
    decoder, packets = _Decoder(decoder_name), 0
    for blank, data in _pictures(decoder_name, (message for message in messages if message[1])):
        packets += 1
        yield from decoder.decode(blank, data)
    yield from decoder.flush()
    if not decoder.decoded:
        raise StreamError(
            f"No video frame of {where} can be decoded. It needs a key frame with its parameter sets: "
            "have the encoder repeat them, or start recording before the camera."
        )
    if lost := packets - decoder.decoded:
        _log.warning("%d of %d video frames of %s are damaged, or come before a key frame.", lost, packets, where)
