"""FFmpeg, through PyAV: what video files and network cameras share."""

from typing import Any

import av
import av.filter
import cv2
import numpy as np
from av.container import InputContainer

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


class UprightBgr:
    """Converts one stream's frames. A filter graph reuses its buffers, which at 1080p saves a quarter of the time."""

    def __init__(self) -> None:
        self._graph = av.filter.Graph()
        self._layout: tuple[object, ...] = ()

    def _configure(self, frame: av.VideoFrame) -> None:
        check_size(frame.width, frame.height)
        self._graph = graph = av.filter.Graph()
        graph.threads = 1
        source = graph.add(
            "buffer",
            video_size=f"{frame.width}x{frame.height}",
            pix_fmt=frame.format.name,
            time_base="1/1000",
            colorspace=str(frame.colorspace),
            range=str(frame.color_range),
        )
        graph.link_nodes(source, graph.add("format", "bgr24"), graph.add("buffersink")).configure()

    def __call__(self, frame: av.VideoFrame) -> Pixels:
        if frame.colorspace not in _CONVERTIBLE_COLOURS:
            frame.colorspace = _UNSPECIFIED_COLOURS
        if (layout := (frame.width, frame.height, frame.format.name, frame.colorspace)) != self._layout:
            self._configure(frame)
            self._layout = layout
        turn = _TURNS.get(frame.rotation % 360)
        self._graph.vpush(frame)
        pixels: Pixels = self._graph.vpull().to_ndarray()
        return np.ascontiguousarray(pixels) if turn is None else cv2.rotate(pixels, turn)
