"""The child process that reads a V4L2 camera.

A read from a lost camera can block for good, and only a process can be made to give up.
"""

import json
import sys

import cv2

from novelty_streams.sources.child_output import write_frame


def main() -> None:
    request = json.loads(sys.stdin.readline())
    capture = cv2.VideoCapture(request["source"], cv2.CAP_V4L2)
    if request["fourcc"]:
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*request["fourcc"]))
    for key, name in (
        ("width", cv2.CAP_PROP_FRAME_WIDTH),
        ("height", cv2.CAP_PROP_FRAME_HEIGHT),
        ("fps", cv2.CAP_PROP_FPS),
    ):
        if request[key]:
            capture.set(name, request[key])
    while (image := capture.read()[1]) is not None:
        write_frame(image)


if __name__ == "__main__":
    main()
