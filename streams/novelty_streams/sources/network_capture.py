"""The child process that reads an RTSP or HTTP camera.

Its settings come on standard input, where no process listing shows a password. It words its own errors,
since FFmpeg's repeat the URL.
"""

import json
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from novelty_streams.errors import StreamError
from novelty_streams.sources.certificates import name_to_verify, trust_options
from novelty_streams.sources.child_output import AWAITING_KEY_FRAME, PROBLEM, write, write_frame
from novelty_streams.sources.decoding import UprightBgr, open_container, video_stream

_ANSWER_WITHIN_S = 8.0
_TLS_PORTS = {"rtsps": 322, "https": 443}
# Left to itself, FFmpeg reads seconds of a stream to learn its rate, and then hands them over late.
_OPTIONS = {"rtsp_transport": "tcp", "allowed_media_types": "video", "analyzeduration": "1", "fpsprobesize": "0"}
_CAUSES: dict[type[Exception], str] = {
    av.error.HTTPUnauthorizedError: "It refuses the user name or password. Check them; a % is written %25.",
    av.error.HTTPForbiddenError: "It forbids this user to watch. Check the user's rights on the camera.",
    av.error.HTTPNotFoundError: "It has no stream at that path. Check the path in the camera's manual.",
    av.error.HTTPBadRequestError: "It calls the request bad. Check the path, and whether that port wants TLS.",
    av.error.InvalidDataError: "What it sends is not video. Check the scheme, the port and the path.",
    socket.gaierror: "Its host name is unknown. Check the spelling, or use its IP address.",
    ConnectionRefusedError: "It refuses the connection. Check the port, and that streaming is switched on.",
    TimeoutError: "It does not answer. Check the address, the network and that the camera is on.",
}


def _open(url: str, certificate: Path | None) -> InputContainer:
    parts, options = urlsplit(url), _OPTIONS | trust_options(certificate)
    socket.getaddrinfo(parts.hostname, None)  # FFmpeg calls an unknown name an I/O error
    if parts.scheme in _TLS_PORTS:
        port = parts.port or _TLS_PORTS[parts.scheme]
        options["verifyhost"] = name_to_verify(parts.hostname or "", port, certificate, _ANSWER_WITHIN_S)
    return open_container(url, options)


def _relay(container: InputContainer) -> None:
    if (stream := video_stream(container)) is None or not stream.codec_context:
        raise StreamError("It sends no video that can be decoded. Set the camera to H.264, H.265 or MJPEG.")
    if container.format.name != "rtsp" and container.duration and container.size and container.size > 0:
        raise StreamError("That is a file, not a live stream. Use the camera's stream, or download the file.")
    stream.codec_context.thread_type = "SLICE"  # each frame thread would hold back a frame
    upright_bgr, has_key_frame = UprightBgr(), False
    for packet in container.demux(stream):
        has_key_frame = has_key_frame or packet.is_keyframe
        if not has_key_frame:
            write(AWAITING_KEY_FRAME)
            continue
        try:
            frames = packet.decode()
        except av.error.InvalidDataError:
            continue
        for frame in frames:
            write_frame(upright_bgr(frame))


def _cause(error: Exception) -> str:
    if isinstance(error, StreamError):
        return str(error)
    plain = getattr(error, "strerror", None) or type(error).__name__  # unlike its whole text, this holds no URL
    known = (cause for kind, cause in _CAUSES.items() if isinstance(error, kind))
    return next(known, f"{plain}. Check the address, the network and that the camera is on.")


def main() -> None:
    request = json.loads(sys.stdin.readline())
    try:
        with _open(request["url"], Path(request["certificate"]) if request["certificate"] else None) as container:
            _relay(container)
        raise StreamError("It ended the stream.")
    except Exception as error:
        write(PROBLEM, _cause(error).encode(errors="replace"), b"\n")


if __name__ == "__main__":
    main()
