import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from novelty_streams import FrameSender, StreamError
from novelty_streams.calibration import Calibration, read_calibration
from novelty_streams.frames import Frame
from novelty_streams.poses import Trajectory, posed, read_trajectory
from novelty_streams.sources import open_source
from support import free_port, shot

pytestmark = pytest.mark.quick
K = [420.0, 0, 322.5, 0, 425.0, 236.5, 0, 0, 1]
LENSES = {
    "plumb_bob": [-0.28, 0.07, 0.002, -0.001, 0.003],
    "rational_polynomial": [0.5, -2.7, 0.0007, -0.0003, 1.6, 0.4, -2.5, 1.5],
    "equidistant": [-0.01, 0.04, -0.04, 0.007],
}
YAML = f"""image_width: 640
image_height: 480
camera_name: front
camera_matrix:
  rows: 3
  cols: 3
  data: {K}
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.28, 7e-2, 2.e-03, -0.001, 0.003]
"""
TUM = "0 0 0 1 0 0 0 1\n1 2 0 1 0 0 -0.7071 -0.7071\n2 4 0 1 0 0 1 0\n"


def lens(model="plumb_bob", **fields):
    info = {"width": 640, "height": 480, "k": K, "d": LENSES.get(model), "distortion_model": model}
    return Calibration.from_camera_info(info | fields)


def yawed(x, degrees):
    return [x, 0, 1, 0, 0, np.sin(np.radians(degrees) / 2), np.cos(np.radians(degrees) / 2)]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "file"

    def save(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


@pytest.mark.parametrize("model", LENSES)
def test_each_lens_model_agrees_with_opencv_both_ways(model):
    ideal = np.random.default_rng(0).uniform(-1, 1, (200, 2)) * (0.85, 0.65)
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    rays = np.column_stack([ideal, np.ones(200)])[:, None]
    pixels = project(rays, np.zeros(3), np.zeros(3), np.reshape(K, (3, 3)), np.array(LENSES[model]))[0][:, 0]
    shares = (pixels + 0.5) / (640, 480)
    assert lens(model).distorted(ideal) == pytest.approx(shares, abs=1e-5)
    assert lens(model).undistorted(shares) == pytest.approx(ideal, abs=1e-5)


def test_barrel_distortion_does_not_fold_far_points_into_the_frame():
    far = np.column_stack([np.geomspace(1.5, 1e4, 300), np.zeros(300)])
    assert lens(d=[-0.15, 0, 0.01, -0.01]).distorted(far)[:, 0].min() > 1


def test_a_camera_info_is_read_as_drivers_fill_it():
    assert {lens(), Calibration.from_camera_info(json.loads(json.dumps(lens().camera_info())))} == {lens()}
    assert Calibration.from_camera_info({"width": 640, "height": 480, "K": K, "D": LENSES["plumb_bob"]}) == lens()
    assert lens("equidistant", d=[*LENSES["equidistant"], 0]) == lens("equidistant")
    assert lens(d=[], distortion_model="") == Calibration(640, 480, tuple(K))
    assert lens(k=[0] * 9, width=0) is None
    cropped = lens(roi={"x_offset": 320, "y_offset": 240, "width": 160, "height": 120})
    assert cropped.undistorted([[0, 0], [1, 1]]) == pytest.approx(lens().undistorted([[0.5, 0.5], [0.75, 0.75]]))


@pytest.mark.parametrize(
    "text", [YAML, "\ufeff" + YAML.replace("\n", "\r\n"), json.dumps(lens().camera_info()) + "\n---\n"]
)
def test_a_calibration_file_is_read(saved, text):
    assert read_calibration(saved(text)) == lens()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (YAML.replace(str(K), str([0] * 9)), "all zeros"),
        (YAML.replace(str(K), str(K[:8])), "camera matrix must be 9 numbers"),
        (YAML.replace(str(K), str(np.reshape(K, (3, 3)).T.ravel().tolist())), "fx, 0, cx"),
        (YAML.replace("image_width: 640\n", ""), "width and height"),
        (YAML.replace("plumb_bob", "omni"), "'omni' is not supported"),
        (YAML.replace("plumb_bob", "equidistant"), "takes 4"),
        (YAML.replace("  rows: 3", "\trows: 3"), "not YAML at line 5"),
        (TUM, "no camera_matrix"),
    ],
)
def test_a_bad_calibration_file_is_refused_with_its_cause(saved, text, cause):
    with pytest.raises(StreamError, match=cause):
        read_calibration(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        TUM,
        "\ufeff" + TUM.replace("\n", "\r\n").replace(" ", "\t"),
        "Lap 2\ntime,x,y,z,qx,qy,qz,qw\n\n" + TUM.replace(" ", ", "),
        "# time tx ty tz qx qy qz qw\n" + "  # a note\n".join(reversed(TUM.splitlines())),
        "1 9 9 9 0 0 0 1\n" + TUM,
    ],
)
def test_poses_are_interpolated_the_short_way_round(saved, text):
    trajectory = read_trajectory(saved(text))
    assert trajectory.at(0) == pytest.approx(yawed(0, 0))
    assert trajectory.at(0.25) == pytest.approx(yawed(0.5, 22.5), abs=1e-4)
    assert np.abs(trajectory.at(1.5)) == pytest.approx(yawed(3, 135), abs=1e-4)


def test_there_is_no_pose_outside_the_rows_or_across_a_gap():
    times = [10, 11, 12, 30, 31]
    trajectory = Trajectory(times, [yawed(time, 0) for time in times])
    found = [pose and pose[0] for pose in map(trajectory.at, [9, 9.95, 11.5, 12.05, 13, 29, 30, 31.05, 32])]
    assert found == [None, 10, 11.5, 12, None, None, 30, 31, None]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TUM + "3 1 2 3 0 0 0\n", "Line 4 .* eight numbers"),
        (TUM + "lost\n", "Line 4 .* eight numbers"),
        (TUM + "3 nan 2 3 0 0 0 1\n", "Line 4 .* eight numbers"),
        ("12:00 1 2 3 0 0 0 1\n" + TUM, "Line 1 .* eight numbers"),
        (TUM + "3 1 2 3 0 0 0 0\n", "Line 4 .* unit quaternion"),
        ("# t x y z qw qx qy qz\n" + TUM, "Line 1 .* qw before qx"),
        (TUM.encode("utf-16"), "UTF-8"),
        ("# nothing\n", "no poses"),
    ],
)
def test_a_bad_trajectory_is_refused_with_its_line(saved, text, cause):
    with pytest.raises(StreamError, match=cause):
        read_trajectory(saved(text))


def test_frames_get_poses_or_the_two_clocks_are_named(saved):
    trajectory = read_trajectory(saved(TUM))
    frames = [Frame(None, 0, meta={"waypoint": "dock"}), Frame(None, 9, meta={"camera_pose": yawed(7, 0)})]
    assert [frame.meta for frame in posed(frames, trajectory)] == [
        {"waypoint": "dock", "camera_pose": yawed(0, 0)},
        None,
    ]
    with pytest.raises(StreamError, match=r"100\.000 to 130\.000 s.* 0\.000 to 2\.000 s"):
        list(posed([Frame(None, 100), Frame(None, 130)], trajectory))


def damaged(text):
    pieces = st.sampled_from(["", "9", "-", "e99", ".nan", "inf", "[", "]", ": ", "\n", "\t", "*a", "!!", "\0", "é"])
    edits = st.lists(st.tuples(st.integers(0, len(text)), st.integers(0, 3), pieces), max_size=3)

    def apply(edits):
        result = text
        for position, length, piece in edits:
            result = result[:position] + piece + result[position + length :]
        return result

    return edits.map(apply) | st.binary(max_size=30)


@given(damaged(TUM), st.floats(-1, 3))
def test_a_damaged_trajectory_gives_true_poses_or_is_refused(saved, text, time_s):
    try:
        pose = read_trajectory(saved(text)).at(time_s)
    except StreamError as error:
        assert str(saved(text)) in str(error)
    else:
        assert pose is None or (np.isfinite(pose).all() and np.linalg.norm(pose[3:]) == pytest.approx(1))


@given(damaged(YAML))
def test_a_damaged_calibration_gives_finite_points_or_is_refused(saved, text):
    try:
        calibration = read_calibration(saved(text))
    except StreamError as error:
        assert str(saved(text)) in str(error)
    else:
        assert np.isfinite(calibration.distorted(calibration.undistorted([[0, 0], [0.5, 0.5]]))).all()


def test_a_sender_gives_its_calibration():
    address = f"127.0.0.1:{free_port()}"
    source = open_source(f"zmq://{address}")
    source.start()
    try:
        with FrameSender(f"tcp://{address}") as sender:
            sender.send(shot(), calibration=lens("equidistant"))
            sender.send(shot())
        assert [source.get(20).calibration for _ in range(2)] == [lens("equidistant"), None]
    finally:
        source.close()


def test_the_package_and_its_geometry_load_no_opencv():
    script = "import sys, novelty_streams.poses; print('cv2' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
