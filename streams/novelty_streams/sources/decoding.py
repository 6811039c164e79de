"""FFmpeg, through PyAV: what video files and network cameras share."""

from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from novelty_streams.frames import Pixels, check_size

# PyAV 17, the last for Python 3.10, refuses a whole file for one tag that is not UTF-8.
_LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if "metadata_errors" in (av.open.__doc__ or "") else {}
_CONVERTIBLE_COLOURS, _UNSPECIFIED_COLOURS = (0, 1, 2, 4, 5, 6, 7, 9), 2  # matrix coefficients, as in H.273
_TURNS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


def open_container(url: str, options: dict[str, str] | None = None) -> InputContainer:
    container: InputContainer = av.open(url, "r", container_options=options, **_LENIENT)
    return container


def video_stream(container: InputContainer) -> av.VideoStream | None:
    """The first that is not a cover picture."""
    cover = av.stream.Disposition.attached_pic
    return next((each for each in container.streams.video if not each.disposition & cover), None)


def upright_bgr(frame: av.VideoFrame, reformatter: VideoReformatter) -> Pixels:
    """Keep one reformatter for a stream: setting it up costs more than a frame."""
    check_size(frame.width, frame.height)
    if frame.colorspace not in _CONVERTIBLE_COLOURS:
        frame.colorspace = _UNSPECIFIED_COLOURS
    pixels: Pixels = reformatter.reformat(frame, format="bgr24", threads=1).to_ndarray()
    turn = _TURNS.get(frame.rotation % 360)
    return np.ascontiguousarray(pixels) if turn is None else cv2.rotate(pixels, turn)
