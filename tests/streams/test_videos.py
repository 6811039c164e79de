"""Video files, and folders as cameras leave them."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from novelty_streams import StreamError
from novelty_streams.sources import CameraFormat, SourceOptions, open_source
from support import cli, endpoint, jpeg, json_lines, of, program, walk, write_video

FORTY_FRAMES = [index / 5 for index in range(40)]


def ffmpeg(*arguments):
    subprocess.run([program("ffmpeg"), "-v", "error", *map(str, arguments)], check=True)
    return arguments[-1]


def frames(path, **options):
    return list(open_source(str(path), SourceOptions(**options)).frames)


def times(path, **options):
    return [frame.time_s for frame in frames(path, **options)]


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """Forty frames of H.264 in eight seconds, with eleven seconds of sound."""
    picture, sound = ("-f", "lavfi", "-i", "testsrc=s=160x120:r=5:d=8"), ("-f", "lavfi", "-i", "sine=d=11:r=8000")
    path = tmp_path_factory.mktemp("film") / "film.mp4"
    return ffmpeg(*picture, *sound, "-pix_fmt", "yuv420p", "-g", 15, "-b:a", "8k", path)


CONTAINERS = {
    "fast.mp4": ["-movflags", "faststart"],
    "fragments.mp4": ["-movflags", "frag_keyframe+empty_moov"],
    "film.mkv": ["-metadata", "title=caf\udce9"],
    "film.avi": [],
    "film.flv": [],
}


@pytest.mark.quick
@pytest.mark.parametrize("name", CONTAINERS)
def test_longer_sound_is_no_damage_but_a_cut_is(film, tmp_path, name):
    path = ffmpeg("-i", film, "-c", "copy", *CONTAINERS[name], tmp_path / name)
    assert times(path) == pytest.approx(FORTY_FRAMES)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    read = []
    with pytest.raises(StreamError, match="stops decoding"):
        read.extend(open_source(str(path)).frames)
    assert 10 < len(read) < 40


@pytest.mark.quick
def test_a_trimmed_video_starts_where_it_was_trimmed(film, tmp_path):
    trimmed = open_source(str(ffmpeg("-ss", 2, "-i", film, "-c", "copy", tmp_path / "trimmed.mp4")))
    read = list(trimmed.frames)
    assert ([frame.time_s for frame in read], trimmed.length) == (pytest.approx(FORTY_FRAMES[:30]), 30)
    assert np.array_equal(read[0].image, frames(film)[10].image)


def test_a_video_whose_end_was_never_written_fails(film, tmp_path):
    path = ffmpeg("-i", film, "-an", "-c", "copy", "-movflags", "faststart", tmp_path / "zeros.mp4")
    path.write_bytes(path.read_bytes()[:-3000] + bytes(3000))
    with pytest.raises(StreamError, match="stops decoding"):
        frames(path)


def test_streams_joined_end_to_end_keep_one_clock(film, tmp_path):
    path = ffmpeg("-i", film, "-an", "-c", "copy", tmp_path / "joined.ts")
    path.write_bytes(path.read_bytes() * 2)
    assert times(path) == pytest.approx([index / 5 for index in range(80)])


@pytest.mark.quick
def test_a_raw_stream_goes_by_its_own_rate_or_else_the_one_set(film, tmp_path, caplog):
    assert times(ffmpeg("-i", film, "-c", "copy", tmp_path / "raw.h264")) == pytest.approx(FORTY_FRAMES)
    rateless = ffmpeg("-i", film, tmp_path / "raw.mjpeg")
    assert times(rateless, camera=CameraFormat(fps=5)) == pytest.approx(FORTY_FRAMES)
    assert not caplog.text
    assert times(rateless)[1] == 0.04
    assert "capture.fps" in caplog.text


@pytest.mark.quick
@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_variable_rate_video_with_a_rotation_tag_is_upright_and_rightly_timed(tmp_path, turns):
    source = write_video(tmp_path / "plain.avi", [np.rot90(frame, -turns).copy() for frame in walk(0, frames=5)])
    variable = ffmpeg("-i", source, "-vf", "setpts=N*N/10/TB", "-vsync", "vfr", "-bf", 0, tmp_path / "variable.mp4")
    tagged = ffmpeg("-i", variable, "-c", "copy", "-metadata:s:v", f"rotate={90 * turns}", tmp_path / "tagged.mp4")
    read = frames(tagged.rename(tmp_path / "12:00 100%d caf\udce9.mp4"))
    assert [frame.time_s for frame in read] == pytest.approx([0, 0.1, 0.4, 0.9, 1.6])
    assert np.abs(read[0].image.astype(int) - walk(0)[0]).mean() < 6


@pytest.mark.quick
@pytest.mark.parametrize(
    ("name", "written", "date_s"),
    [
        ("dated.mp4", "2026-05-01T10:00:00Z", 1777629600),
        ("dated.mkv", "2026-05-01T12:00:00+02:00", 1777629600),
        ("unset.mp4", "1970-01-01T00:00:09Z", None),
        ("unset.mkv", "1904-01-01T00:00:00Z", None),
        ("undated.mp4", "", None),
    ],
)
def test_a_video_has_the_date_that_its_container_gives(film, tmp_path, name, written, date_s):
    path = ffmpeg("-i", film, "-c", "copy", "-metadata", f"creation_time={written}", tmp_path / name)
    assert open_source(str(path)).date_s == open_source(str(tmp_path)).date_s == date_s


def fill(folder, names):
    """Each file is as bright as its place in `names`. A video has two frames, in 0.2 s."""
    for index, name in enumerate(names):
        path, picture = folder / name, np.full((48, 64, 3), 20 * index, np.uint8)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() == ".jpg":
            path.write_bytes(jpeg(picture))
        else:
            shutil.move(write_video(folder / "new.avi", [picture] * 2), path)


@pytest.mark.parametrize(
    ("read", "passed_over"),
    [
        (["GX010007.MP4", "GX020007.MP4", "GX010008.MP4"], ["GL010007.LRV", "cover.jpg"]),
        (["GOPR0007.MP4", "GP010007.MP4", "GOPR0008.MP4"], ["GOPR0007.JPG"]),
        (["part 2.mkv", "part 10.mkv"], []),
        (
            ["Normal/NO20260501-100000F.MP4", "Event/EV20260501-100100F.MP4", "Normal/NO20260501-100200F.MP4"],
            ["Normal/NO20260501-100000R.MP4"],
        ),
        (["2026-05-01_10-00-00-front.mp4"], ["2026-05-01_10-00-00-back.mp4", "2026-05-01_10-00-00-left_repeater.mp4"]),
        (["100MEDIA/IMG_0001.JPG", "101MEDIA/IMG_0001.JPG", "cover.jpg"], ["100MEDIA/IMG_0001.DNG", "thumbs/1.jpg"]),
        (["IMG_0001.JPG", "IMG_0002.JPG"], ["IMG_0001.MOV", "old/run.mcap"]),
        (["IMG_0001.JPG", "MVI_0002.MP4", "IMG_0003.JPG", "IMG_0004.JPG", "MVI_0005.MP4"], []),
    ],
)
def test_a_folder_is_one_recording_and_what_is_passed_over_is_named(tmp_path, caplog, read, passed_over):
    fill(tmp_path, [*read, *passed_over, ".Trashes/1.jpg"])
    (tmp_path / "loop").symlink_to(tmp_path)
    expected, time_s = [], 0
    for index, name in enumerate(read):
        for step_s in [1] if name.lower().endswith(".jpg") else [0.1, 0.1]:
            expected.append((index, pytest.approx(time_s), name if step_s == 1 else None))
            time_s += step_s
    recording = open_source(str(tmp_path))
    assert [(round(frame.image.mean() / 20), frame.time_s, frame.name) for frame in recording.frames] == expected
    assert recording.length == len(expected)
    assert [name for name in (*read, *passed_over) if name in caplog.text] == passed_over


def test_a_broken_chapter_fails_the_run_after_the_others_are_read(tmp_path):
    fill(tmp_path, ["1.mp4", "2.mp4", "3.mp4"])
    (tmp_path / "2.mp4").write_bytes(bytes(1000))
    read = []
    with pytest.raises(StreamError, match=r"2\.mp4 is not a video"):
        read.extend(open_source(str(tmp_path)).frames)
    assert [frame.time_s for frame in read] == [0, 0.1, 0.2, 0.3]


def test_a_run_or_a_send_that_could_read_no_frame_fails(tmp_path):
    store = get_typestore(Stores.LATEST)
    header = store.types["std_msgs/msg/Header"](store.types["builtin_interfaces/msg/Time"](1, 0), "optical")
    image = store.types["sensor_msgs/msg/Image"](header, 2, 2, "unheard-of", 0, 2, np.zeros(4, np.uint8))
    with Writer(tmp_path / "bag", version=8) as writer:
        connection = writer.add_connection("/image", image.__msgtype__, typestore=store)
        writer.write(connection, 1, store.serialize_cdr(image, image.__msgtype__))
    with closing(open_source((address := endpoint()).replace("tcp", "zmq"))) as listener:
        listener.start()
        for command in (["run"], ["send", "--to", address]):
            done = cli(*command, "--source", tmp_path / "bag", check=False)
            assert done.returncode == 1
            assert "unheard-of" in done.stderr.splitlines()[-1]


def test_each_ordinary_recording_gives_its_one_finding(data):
    def findings(path):
        return path.name, len(
            of(json_lines(cli("run", "--source", path, "--events", "-").stdout), "finding", state="new")
        )

    with ThreadPoolExecutor(2) as pool:
        found = dict(pool.map(findings, (data / "faults/recordings").iterdir()))
    assert found
    assert {name: count for name, count in found.items() if count != 1} == {}
