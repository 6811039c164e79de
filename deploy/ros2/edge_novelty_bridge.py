#!/usr/bin/env python3
"""Joins ROS 2 to a daemon that runs with `--source zmq://127.0.0.1:5555`. Needs only pyzmq and msgpack besides ROS."""

import json
import time
from contextlib import suppress
from typing import Any

import msgpack
import rclpy
import zmq
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import PoseStamped
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

REPLY_WITHIN_S, STATUS_WITHIN_S, POSE_WITHIN_S = 2.0, 3.0, 1.0
STATUS_FIELDS = ("mode", "verdict", "reason", "place", "open_findings", "provider", "frames_received", "looks")


def seconds(stamp: Any) -> float:
    return float(stamp.sec + stamp.nanosec / 1e9)


def frame_parts(image: Any, pose: Any) -> list[bytes]:
    stamp = image.header.stamp
    meta = {"stamp": {"sec": stamp.sec, "nanosec": stamp.nanosec}, "frame_id": image.header.frame_id}
    if pose and abs(seconds(pose.header.stamp) - seconds(stamp)) <= POSE_WITHIN_S:
        meta["pose"] = {axis: getattr(pose.pose.position, axis) for axis in "xyz"}
    layout = ("encoding", "width", "height", "step", "is_bigendian") if isinstance(image, Image) else ()
    return [json.dumps({"msg": meta, **{name: getattr(image, name) for name in layout}}).encode(), bytes(image.data)]


def detections(visit: dict[str, Any], findings: list[dict[str, Any]]) -> Any:
    array, meta = Detection2DArray(), visit["frame"]["meta"]
    array.header.stamp.sec, array.header.stamp.nanosec = meta["stamp"]["sec"], meta["stamp"]["nanosec"]
    array.header.frame_id = meta["frame_id"]
    for finding in findings:
        detection, result = Detection2D(), ObjectHypothesisWithPose()
        left, top, right, bottom = map(float, finding["box"])
        detection.header, detection.id = array.header, finding["id"]
        detection.bbox.center.position.x, detection.bbox.center.position.y = (left + right) / 2, (top + bottom) / 2
        detection.bbox.size_x, detection.bbox.size_y = right - left, bottom - top
        result.hypothesis.class_id, result.hypothesis.score = finding["change"], float(finding["confidence"])
        detection.results.append(result)
        array.detections.append(detection)
    return array


def diagnosis(status: dict[str, Any] | None) -> Any:
    result = DiagnosticStatus(name="edge-novelty", level=DiagnosticStatus.STALE, message="The daemon is silent")
    if status:
        result.hardware_id, result.level, result.message = status["camera"], DiagnosticStatus.OK, status["verdict"]
        result.values = [KeyValue(key=name, value=str(status[name])) for name in STATUS_FIELDS]
        if status["source"]["state"] != "ok":
            result.level, result.message = DiagnosticStatus.ERROR, f"The source is {status['source']['state']}"
        elif status["degraded"] or status["verdict"] == "unjudged":
            result.level, result.message = DiagnosticStatus.WARN, status["degraded"] or f"unjudged: {status['reason']}"
    return result


class Bridge(Node):
    def __init__(self) -> None:
        super().__init__("edge_novelty_bridge")
        self._frames, self._events = (zmq.Context.instance().socket(kind) for kind in (zmq.REQ, zmq.SUB))
        self._frames.req_relaxed = self._frames.req_correlate = self._frames.immediate = 1
        self._frames.linger = self._events.linger = 0
        self._frames.connect(self.declare_parameter("frames", "tcp://127.0.0.1:5555").value)
        self._events.connect(self.declare_parameter("events", "tcp://127.0.0.1:5556").value)
        self._events.subscribe(b"")
        self._pose: Any = None
        self._status: dict[str, Any] | None = None
        self._findings: list[dict[str, Any]] = []
        self._reply_due_s = self._status_due_s = 0.0
        kind = CompressedImage if self.declare_parameter("compressed", False).value else Image
        self.create_subscription(kind, "image", self._on_image, qos_profile_sensor_data)
        self.create_subscription(PoseStamped, "pose", self._on_pose, qos_profile_sensor_data)
        self._detections = self.create_publisher(Detection2DArray, "~/detections", 10)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_timer(0.02, self._relay_events)
        self.create_timer(1.0, self._publish_diagnostics)

    def _on_pose(self, pose: Any) -> None:
        self._pose = pose

    def _on_image(self, image: Any) -> None:
        """Never waits: while a frame is unanswered, newer ones are dropped."""
        with suppress(zmq.Again):
            if self._reply_due_s > time.monotonic():
                self._frames.recv(zmq.NOBLOCK)
            self._reply_due_s = 0.0
            self._frames.send_multipart(frame_parts(image, self._pose), zmq.NOBLOCK)
            self._reply_due_s = time.monotonic() + REPLY_WITHIN_S

    def _relay_events(self) -> None:
        while self._events.poll(0):
            event = msgpack.unpackb(self._events.recv_multipart()[-1])
            if event["topic"] == "status":
                self._status, self._status_due_s = event, time.monotonic() + STATUS_WITHIN_S
            elif event["topic"] == "finding" and event["box"]:
                self._findings.append(event)
            elif event["topic"] == "visit":
                findings, self._findings = [each for each in self._findings if each["frame"] == event["frame"]], []
                # An empty array means all clear, so a look that judged nothing publishes none.
                if event["verdict"] in ("changed", "unchanged") and "frame_id" in (event["frame"]["meta"] or {}):
                    self._detections.publish(detections(event, findings))

    def _publish_diagnostics(self) -> None:
        array = DiagnosticArray(status=[diagnosis(self._status if time.monotonic() < self._status_due_s else None)])
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(array)


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Bridge())
