"""The child process that reads a V4L2 or RTSP camera, and writes each frame's size and BGR bytes to standard output.

A read from a lost camera can block for good, and only a process can be made to give up. Its settings
come on standard input, where no process listing shows a password.
"""

import json
import os
import sys

import cv2

from novelty_streams.sources.recordings import quiet_capture


def main() -> None:
    request = json.loads(sys.stdin.readline())
    is_network = "://" in request["source"]
    os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = "rtsp_transport;tcp"
    capture = quiet_capture(request["source"], cv2.CAP_FFMPEG if is_network else cv2.CAP_V4L2)
    if request["fourcc"]:
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*request["fourcc"]))
    for key, name in (
        ("width", cv2.CAP_PROP_FRAME_WIDTH),
        ("height", cv2.CAP_PROP_FRAME_HEIGHT),
        ("fps", cv2.CAP_PROP_FPS),
    ):
        if request[key]:
            capture.set(name, request[key])
    stamp = None
    while (image := capture.read()[1]) is not None:
        stamp, previous = capture.get(cv2.CAP_PROP_POS_MSEC), stamp
        if not is_network or stamp != previous:  # a frozen server's last frame comes again as a success
            sys.stdout.buffer.write(b"%d %d\n" % (image.shape[1], image.shape[0]))
            sys.stdout.buffer.write(image.data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
