"""A camera's pose in the map, from a bag's TF."""

import logging
from array import array
from collections import defaultdict
from typing import Any

import numpy as np

from novelty_streams.calibration import Floats
from novelty_streams.poses import Trajectory, is_pose
from novelty_streams.sources.bag_files import Bag, deserialized, stamp_s
from novelty_streams.sources.bag_recovery import Channel

_TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_IDENTITY = np.array([0.0, 0, 0, 0, 0, 0, 1])
_OPTICAL_IN_BODY = np.array([0, 0, 0, -0.5, 0.5, -0.5, 0.5])  # REP 103: z forward and y down, from x forward and z up
_CORRECTION_HOLDS_S = 10.0  # map to odom changes slowly, and localisers send it seldom or dated ahead
_log = logging.getLogger(__name__)


def _rotated(rotation: Floats, vector: Floats) -> Floats:
    twice = 2 * np.cross(rotation[:3], vector)
    rotated: Floats = vector + rotation[3] * twice + np.cross(rotation[:3], twice)
    return rotated


def _composed(outer: Floats, inner: Floats) -> Floats:
    (a, aw), (b, bw) = (outer[3:6], outer[6]), (inner[3:6], inner[6])
    return np.hstack([outer[:3] + _rotated(outer[3:], inner[:3]), aw * b + bw * a + np.cross(a, b), aw * bw - a @ b])


def _inverse(pose: Floats) -> Floats:
    rotation = pose[3:] * (-1, -1, -1, 1)
    return np.hstack([-_rotated(rotation, pose[:3]), rotation])


def _is_map(frame: str) -> bool:
    return frame.rpartition("/")[2] == "map"


def tf_channels(bag: Bag, image_topic: str) -> list[Channel]:
    """Robots in one bag each have a /NAME/tf with the same frame names, so the camera's own namespace comes first."""
    found = [each for each in bag.counts if each.msgtype in _TF_TYPES]
    namespaces = {each: f"/{each.topic.lstrip('/')}".rpartition("/")[0] + "/" for each in found}
    own = [each for each in found if f"/{image_topic.lstrip('/')}".startswith(namespaces[each])]
    return own or (found if len(set(namespaces.values())) == 1 else [])


class TransformTree:
    """All of a bag's transforms. Those that place an image are often recorded after it."""

    def __init__(self, bag: Bag, channels: list[Channel]) -> None:
        self._static: dict[str, tuple[str, Floats]] = {}
        rows: defaultdict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
        for channel, recorded_ns, data in bag.messages(channels):
            for each in getattr(deserialized(channel, data), "transforms", ()):
                child, parent, pose = each.child_frame_id.lstrip("/"), each.header.frame_id.lstrip("/"), _pose(each)
                if not is_pose(pose):
                    continue
                if channel.topic.endswith("tf_static"):
                    self._static[child] = parent, np.hstack([pose[:3], np.divide(pose[3:], np.linalg.norm(pose[3:]))])
                else:
                    rows[child, parent].extend([stamp_s(each.header.stamp, recorded_ns), *pose])
        self._moving: dict[str, dict[str, Trajectory]] = {}
        for (child, parent), values in rows.items():
            table = np.frombuffer(values).reshape(-1, 8)
            slack = {"slack_s": _CORRECTION_HOLDS_S} if _is_map(parent) and "odom" in child else {}
            self._moving.setdefault(child, {})[parent] = Trajectory(table[:, 0], table[:, 1:], **slack)

    def _link(self, child: str, time_s: float) -> tuple[str, Floats] | None:
        for parent, trajectory in self._moving.get(child, {}).items():
            if pose := trajectory.at(time_s):
                return parent, np.array(pose)
        return self._static.get(child)

    def poses_above(self, frame: str, time_s: float) -> dict[str, Floats]:
        """A frame's pose in itself and in each frame above it, as far as the transforms at that time reach."""
        poses = {frame: _IDENTITY}
        while (link := self._link(frame, time_s)) and link[0] not in poses:
            poses[link[0]] = _composed(link[1], poses[frame])
            frame = link[0]
        return poses

    def in_map(self, frame: str, time_s: float) -> Floats | None:
        above = self.poses_above(frame, time_s)
        if fixed := "map" if "map" in above else next(filter(_is_map, above), None):
            return above[fixed]
        for shared, map_pose in self.poses_above("map", time_s).items():  # as where both hang from `world`
            if shared in above:
                return _composed(_inverse(map_pose), above[shared])
        return None

    def optical_child(self, frame: str) -> str | None:
        """The optical frame that is fixed below a camera's body, if there is just one."""
        below = [name for name in self._static if "optical" in name.lower() and frame in self.poses_above(name, -1e18)]
        return below[0] if len(below) == 1 else None


def _pose(stamped: Any) -> list[float]:
    shift, turn = stamped.transform.translation, stamped.transform.rotation
    return [shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w]


class CameraPoses:
    """The pose of a camera's optical frame, whichever of its frames the images name."""

    def __init__(self, tree: TransformTree) -> None:
        self._tree = tree
        self._mounts: dict[str, tuple[str, Floats]] = {}  # by frame_id: a frame, and the optical frame's pose in it
        self._unplaced: tuple[str, float] | None = None

    def at(self, frame_id: str, time_s: float) -> list[float] | None:
        frame_id = frame_id.lstrip("/")
        if frame_id not in self._mounts:
            if _is_map(frame_id) or (pose := self._tree.in_map(frame_id, time_s)) is None:
                self._unplaced = frame_id, time_s
                return None
            self._mounts[frame_id] = self._mount(frame_id, pose)
        frame, optical = self._mounts[frame_id]
        pose = self._tree.in_map(frame, time_s)
        return None if pose is None else _composed(pose, optical).tolist()

    def _mount(self, frame_id: str, pose: Floats) -> tuple[str, Floats]:
        if "optical" in frame_id.lower():
            return frame_id, _IDENTITY
        if child := self._tree.optical_child(frame_id):
            return child, _IDENTITY
        # Many drivers name the camera's body. Its y axis is level and its z is up; an optical frame's y points down.
        _, y, z = _rotated(_inverse(pose)[3:], np.array([0.0, 0, 1]))
        if abs(y) > 0.5 or z < -0.5:
            return frame_id, _IDENTITY
        _log.warning("The images' frame %r is not an optical frame. The camera is taken to look along its x.", frame_id)
        return frame_id, _OPTICAL_IN_BODY

    def warn_if_none(self) -> None:
        if self._mounts or self._unplaced is None:
            return
        frame_id, time_s = self._unplaced
        top = list(self._tree.poses_above(frame_id, time_s))[-1]
        if "odom" in top:
            cause = f"ends at {top!r}, which does not hold from pass to pass. Record with a localiser that gives `map`"
        else:
            cause = f"does not lead from {frame_id!r} to `map` at the images' stamps. Record /tf and /tf_static"
        _log.warning("The frames have no poses: the bag's TF %s.", cause)
