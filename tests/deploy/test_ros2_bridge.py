"""The bridge against a real daemon, with ROS's message definitions through rosbags and a stand-in for rclpy."""

import importlib.util
import sys
import time
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from support import ROOT, noisy, shot, until

# The fields of vision_msgs 4, as in Humble and later.
VISION_MSGS = {
    "Point2D": "float64 x\nfloat64 y",
    "Pose2D": "vision_msgs/Point2D position\nfloat64 theta",
    "BoundingBox2D": "vision_msgs/Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose",
    "Detection2D": "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox2D bbox\nstring id",
    "Detection2DArray": "std_msgs/Header header\nDetection2D[] detections",
}
STORE = get_typestore(Stores.ROS2_HUMBLE)
for name, text in VISION_MSGS.items():
    STORE.register(get_types_from_msg(text, f"vision_msgs/msg/{name}"))


def message_class(name):
    """With rclpy's defaults, and its refusal of unknown fields."""
    fields = dict(STORE.fielddefs[name][1])

    def default(kind, detail):
        if kind == Nodetype.NAME:
            return message_class(detail)()
        if kind == Nodetype.BASE:
            return "" if detail[0] == "string" else 0
        return np.zeros(detail[1]) if kind == Nodetype.ARRAY else []

    class Message(STORE.types[name]):
        def __init__(self, **given):
            super().__init__(**{field: default(*kind) for field, kind in fields.items()} | given)

        def __setattr__(self, field, value):
            assert field in fields or field.isupper() or field == "__msgtype__"
            super().__setattr__(field, value)

    return Message


class Node:
    def __init__(self, _name):
        self.callbacks, self.timers, self.published = {}, [], defaultdict(list)

    def declare_parameter(self, name, default):
        return SimpleNamespace(value=self.parameters.get(name, default))

    def create_subscription(self, _kind, topic, callback, qos):
        assert qos == "sensor data"
        self.callbacks[topic] = callback

    def create_publisher(self, kind, topic, _depth):
        def publish(message):
            self.published[topic].append(
                STORE.deserialize_cdr(STORE.serialize_cdr(message, kind.__msgtype__), kind.__msgtype__)
            )

        return SimpleNamespace(publish=publish)

    def create_timer(self, _period_s, callback):
        self.timers.append(callback)

    def get_clock(self):
        return SimpleNamespace(now=lambda: SimpleNamespace(to_msg=message_class("builtin_interfaces/msg/Time")))


@pytest.fixture
def bridge_module(monkeypatch):
    modules = {
        "rclpy": {},
        "rclpy.node": {"Node": Node},
        "rclpy.qos": {"qos_profile_sensor_data": "sensor data"},
        "rclpy.executors": {"ExternalShutdownException": RuntimeError},
    }
    for name in STORE.types:
        modules.setdefault(name.rpartition("/")[0].replace("/", "."), {})[name.rpartition("/")[2]] = message_class(name)
    for name, members in modules.items():
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(**members))
    spec = importlib.util.spec_from_file_location("bridge", ROOT / "deploy/ros2/edge_novelty_bridge.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_images_and_poses_go_in_and_detections_keep_their_stamp(bridge_module, daemons):
    daemon, stamps = daemons().start(), []
    Node.parameters = {"frames": daemon.frames, "events": daemon.publish}
    bridge = bridge_module.Bridge()
    detections, diagnostics = bridge.published["~/detections"], bridge.published["/diagnostics"]

    def spin(frame=None):
        if frame is not None:
            pixels = noisy(frame, len(stamps))[..., ::-1].ravel()
            image = bridge_module.Image(height=240, width=320, encoding="rgb8", step=960, data=pixels)
            stamps.append(divmod(time.time_ns(), 10**9))
            (image.header.stamp.sec, image.header.stamp.nanosec), image.header.frame_id = stamps[-1], "optical"
            bridge.callbacks["pose"](bridge_module.PoseStamped(header=image.header))
            bridge.callbacks["image"](image)
        for timer in bridge.timers:
            timer()

    until(lambda: spin(shot()) or detections)
    assert detections[0].detections == []
    (found,) = until(lambda: spin(shot("ball")) or detections[-1].detections)
    assert (found.id, found.results[0].hypothesis.class_id, found.header.frame_id) == ("f1", "appeared", "optical")
    assert (found.header.stamp.sec, found.header.stamp.nanosec) in stamps
    finding = next(each for each in daemon.events() if each["topic"] == "finding")
    assert found.bbox.center.position.x - found.bbox.size_x / 2 == finding["box"][0]
    assert finding["frame"]["meta"]["pose"] == {"x": 0, "y": 0, "z": 0}
    until(lambda: spin(shot("ball")) or diagnostics[-1].status[0].level == 0)
    daemon.kill()
    until(lambda: spin() or diagnostics[-1].status[0].level == 3)
