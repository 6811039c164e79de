import json
import shutil
import sqlite3
import struct
import time
from contextlib import closing
from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag1, rosbag2
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from novelty_streams import StreamError
from novelty_streams.calibration import Calibration
from novelty_streams.sources import SourceOptions, open_source
from support import free_port, jpeg, shot

pytestmark = pytest.mark.quick
START = 1_700_000_000
VIDEO, PACKET = "foxglove_msgs/msg/CompressedVideo", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.LATEST)
ROS1.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
ROS2.register(
    get_types_from_msg("builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format", VIDEO)
    | get_types_from_msg(
        "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\nuint8 flags\n"
        "bool is_bigendian\nuint8[] data",
        PACKET,
    )
)
STORAGES = ["mcap", "db3", "bag"]


def built(store, name, fields):
    """A message from nested dicts. Fields that only one ROS has, or spells in capitals, are picked by the type."""

    def value(node, given):
        if isinstance(given, bytes):
            return np.frombuffer(given, np.uint8)
        if isinstance(given, dict):
            return built(store, node[1], given)
        return [value(node[1][0], each) for each in given] if isinstance(given, list) else given

    return store.types[name](**{key: value(node, fields[key.lower()]) for key, node in store.fielddefs[name][1]})


def header(time_s, frame_id="optical"):
    seconds, nanoseconds = (0, 0) if time_s is None else divmod(START * 10**9 + round(time_s * 1e9), 10**9)
    return {"seq": 0, "stamp": {"sec": seconds, "nanosec": nanoseconds}, "frame_id": frame_id}


def raw(data, encoding, width, height, step, big_endian=0, **at):
    layout = {"encoding": encoding, "width": width, "height": height, "step": step, "is_bigendian": big_endian}
    return "sensor_msgs/msg/Image", {"header": header(**{"time_s": 0, **at}), "data": bytes(data), **layout}


def compressed(data, format, time_s=0, frame_id="optical"):
    return "sensor_msgs/msg/CompressedImage", {"header": header(time_s, frame_id), "data": data, "format": format}


def numbered(index):
    """A picture that tells which it is, over noise that no storage can compress away."""
    picture = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    picture[:, 32:] = np.roll(picture[:, 32:], index, axis=0)
    picture[:, :32] = 20 + 7 * index
    return picture


def number_of(frame):
    return round((frame.image[:, :24].mean() - 19) / 7)


def stills(indexes, frame_id="optical", topic="/camera/image_raw"):
    return [(topic, raw(numbered(n), "bgr8", 64, 48, 192, time_s=n, frame_id=frame_id)) for n in indexes]


def write_bag(folder, messages, storage="mcap", compression=None):
    """Gives the storage file. Messages are recorded a millisecond apart, from START + 1000."""
    if storage == "bag":
        folder.mkdir()
        store, writer = ROS1, rosbag1.Writer(folder / f"{folder.name}.bag")
        writer.chunk_threshold = 30_000
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        plugin = StoragePlugin.MCAP if storage == "mcap" else StoragePlugin.SQLITE3
        store, writer = ROS2, rosbag2.Writer(folder, version=8, storage_plugin=plugin)
        if compression:
            writer.set_compression(CompressionMode[compression], CompressionFormat.ZSTD)
    serialize, connections = store.serialize_ros1 if storage == "bag" else store.serialize_cdr, {}
    with writer:
        for index, (topic, (name, fields)) in enumerate(messages):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=store)
            data = fields if isinstance(fields, bytes) else serialize(built(store, name, fields), name)
            writer.write(connections[topic], (START + 1000) * 10**9 + index * 10**6, data)
    return next(folder.glob(f"*.{storage}*"))


def frames(path, **options):
    return list(open_source(str(path), SourceOptions(**options)).frames)


def frames_until_failure(path, cause):
    read = []
    with pytest.raises(StreamError, match=cause):
        for frame in open_source(str(path)).frames:
            read.append(frame)
    return read


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])


def difference(one, other):
    return np.abs(one.astype(int) - other).mean()


@pytest.fixture
def bag(tmp_path):
    return tmp_path / "run"


# Topics and encodings


def test_a_ros2_bag_gives_its_colour_topic_or_the_one_named(bag):
    padded = np.pad(shot()[..., ::-1].reshape(240, -1), [(0, 0), (0, 8)])
    colour, depth = raw(padded, "rgb8", 320, 240, 968, time_s=0.5), compressed(jpeg(shot("ball")), "jpeg")
    write_bag(bag, [("/camera/color", colour), ("/camera/depth", depth)], "db3")
    (frame,) = frames(bag)
    assert np.array_equal(frame.image, shot())
    assert (frame.time_s, json.dumps(frame.meta)) == (
        1700000000.5,
        '{"stamp": {"sec": 1700000000, "nanosec": 500000000}, "frame_id": "optical"}',
    )
    assert difference(frames(bag, topic="camera/depth")[0].image, shot("ball")) < 3
    with pytest.raises(StreamError, match="/camera/color, /camera/depth"):
        frames(bag, topic="/other")


def test_one_cameras_transports_need_no_choice_but_two_cameras_do(tmp_path):
    packed = [("/camera/image_raw/compressed", compressed(jpeg(numbered(n)), "jpeg", n)) for n in range(3)]
    assert len(frames(write_bag(tmp_path / "one", stills([0]) + packed))) == 3
    with pytest.raises(StreamError, match="--topic"):
        frames(write_bag(tmp_path / "two", stills([0], topic="/rear/image_raw") + packed))


def encodings():
    """Each encoding's array, with the picture that it should give."""
    ramp = np.linspace(-40, 295, 64).clip(0, 255)  # reaches both ends, so that stretching changes nothing
    bgr = np.dstack(np.broadcast_arrays(ramp, ramp[::-1], ramp[::2, None])).astype(np.uint8)
    grey, bgra = np.dstack([bgr[..., 0]] * 3), np.dstack([bgr, np.full((32, 64), 255, np.uint8)])
    for bits, kind, scale in ((8, "u1", 1), (16, "u2", 257)):
        named = {"mono": grey[..., 0], "bgr": bgr, "bgra": bgra, "rgb": bgr[..., ::-1], "rgba": bgra[..., [2, 1, 0, 3]]}
        for pattern in ("rggb", "bggr", "gbrg", "grbg"):
            channel = np.tile(np.reshape(["bgr".index(colour) for colour in pattern], (2, 2)), (16, 32))
            named[f"bayer_{pattern}"] = np.take_along_axis(bgr, channel[..., None], 2)
        for name, pixels in named.items():
            yield f"{name}{bits}", pixels.astype(kind) * scale, grey if name == "mono" else bgr
    kinds = {"8U": "u1", "8S": "i1", "16U": "u2", "16S": "i2", "32S": "i4", "32F": "f4", "64F": "f8"}
    for name, kind in kinds.items():
        for channels, pixels in enumerate([grey[..., :1], grey[..., :2], bgr, bgra], 1):
            signed = pixels.astype(int) - 128 * ("U" not in name)
            yield f"{name}C{channels}", signed.astype(kind), grey if channels < 3 else bgr
    y, u, v = av.VideoFrame.from_ndarray(bgr, "bgr24").reformat(format="yuv444p").to_ndarray().reshape(3, 32, 64)
    pairs = np.dstack([u[:, ::2], v[:, ::2]])
    yield from ((name, np.dstack([pairs.reshape(32, 64), y]), bgr) for name in ("uyvy", "yuv422"))
    yield from ((name, np.dstack([y, pairs.reshape(32, 64)]), bgr) for name in ("yuyv", "yuv422_yuy2"))
    yield "nv12", np.vstack([y, pairs[::2].reshape(16, 64)]), bgr
    yield "nv21", np.vstack([y, pairs[::2, :, ::-1].reshape(16, 64)]), bgr
    yield "nv24", np.vstack([y, np.dstack([u, v]).reshape(64, 64)]), bgr


@pytest.mark.parametrize(("padding", "big_endian"), [(0, 0), (16, 1)])
def test_every_ros_encoding_gives_its_picture(bag, padding, big_endian):
    messages = []
    for name, pixels, _ in encodings():
        data = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<")).tobytes()
        rows = np.frombuffer(data, np.uint8).reshape(len(pixels), -1)
        pad = [(0, 0), (0, padding)]
        padded = np.pad(rows, pad).tobytes()
        if name == "nv24":  # its chroma rows are twice as long
            padded = np.pad(rows[:32], pad).tobytes() + np.pad(rows[32:].reshape(32, -1), np.multiply(pad, 2)).tobytes()
        messages.append(("/image", raw(padded, name, 64, 32, rows.shape[1] + padding, big_endian)))
    for frame, (name, _, expected) in zip(frames(write_bag(bag, messages)), encodings(), strict=True):
        assert frame.problem is None, name
        assert difference(frame.image, expected) < 4, name


def test_nv12_is_read_however_its_driver_counts_rows(bag):
    nv12, expected = next((pixels, bgr) for name, pixels, bgr in encodings() if name == "nv12")
    aligned = np.vstack([nv12[:32], np.zeros((8, 64), np.uint8), nv12[32:], np.zeros((4, 64), np.uint8)])
    layouts = [(nv12, 32, 96), (nv12, 48, 64), (aligned, 32, 64)]
    read = frames(write_bag(bag, [("/image", raw(data, "nv12", 64, height, step)) for data, height, step in layouts]))
    assert [difference(frame.image, expected) < 4 for frame in read] == [True] * 3


def test_a_compressed_bayer_picture_is_demosaiced(bag):
    mosaic, expected = next((pixels, bgr) for name, pixels, bgr in encodings() if name == "bayer_grbg8")
    message = compressed(cv2.imencode(".png", mosaic)[1].tobytes(), "bayer_grbg8; png compressed ")
    assert difference(frames(write_bag(bag, [("/image", message)]))[0].image, expected) < 4


def test_a_bad_message_costs_only_its_own_frame(bag):
    bad = [raw(bytes(9), "nv12", 64, 48, 64), raw(bytes(9), "p010", 3, 3, 3), ("sensor_msgs/msg/Image", b"\0\1\0\0?")]
    *refused, good = frames(write_bag(bag, [("/camera/image_raw", each) for each in bad] + stills([7])))
    for frame, cause in zip(refused, ["do not fill", "'p010' is not supported", "is damaged"], strict=True):
        assert cause in frame.problem
    assert number_of(good) == 7


@pytest.fixture(scope="module")
def over_zeromq():
    address = f"127.0.0.1:{free_port()}"
    source = open_source(f"zmq://{address}")
    source.start()
    with zmq.Context.instance().socket(zmq.REQ) as socket, closing(source):
        socket.rcvtimeo, socket.linger = 20_000, 0
        socket.connect(f"tcp://{address}")

        def send(header, data):
            socket.send_multipart([json.dumps(header).encode(), data])
            socket.recv()
            return source.get(20)

        yield send


@given(st.sampled_from([name for name, _, _ in encodings()]), *[st.integers(1, 6)] * 2, st.integers(1, 24), st.binary())
def test_any_layout_gives_a_picture_or_is_refused(over_zeromq, encoding, width, height, step, data):
    layout = {"encoding": encoding, "width": width, "height": height, "step": step}
    frame = over_zeromq(layout, data.ljust(height * step, b"\7"))
    assert frame.problem or (frame.image.dtype, frame.image.shape[1:]) == (np.uint8, (width, 3))


def test_an_unset_stamp_is_the_time_of_arrival_or_of_recording(over_zeromq, bag):
    before_s = time.time()
    unset = {"sec": 0, "nanosec": 0}
    for fields in ({"msg": {"stamp": unset}}, {"msg": {"stamp": {"secs": 0, "nsecs": 0}}}, {"time": unset}):
        assert over_zeromq(fields, jpeg(shot())).time_s >= before_s
    assert over_zeromq({"time": 0}, jpeg(shot())).time_s == 0  # a video's first frame
    assert frames(write_bag(bag, [("/image", compressed(jpeg(shot()), "jpeg", None))]))[0].time_s == START + 1000


# Video


@cache
def packets(encoder, b_frames=0, open_gop=0):
    """24 pictures with a key frame every 8: each packet's picture number and bytes, in the order they are sent."""
    context = av.CodecContext.create(encoder, "w")
    context.width, context.height, context.pix_fmt, context.time_base = 64, 48, "yuv420p", Fraction(1, 10)
    context.gop_size, context.thread_count = 8, 1
    parameters = f"bframes={b_frames}:b-adapt=0:scenecut=0:keyint=8:open-gop={open_gop}:repeat-headers=1:qp=10"
    context.options = {
        "libx264": {"x264-params": parameters},
        "libx265": {"x265-params": f"{parameters}:log-level=none:pools=none"},
    }.get(encoder, {"crf": "4", "deadline": "realtime"})
    pictures = [av.VideoFrame.from_ndarray(numbered(index), "bgr24") for index in range(24)]
    for index, picture in enumerate(pictures):
        picture.pts = index
    return [(packet.pts, bytes(packet)) for picture in [*pictures, None] for packet in context.encode(picture)]


def video(kind, format, stamped):
    def message(time_s, data):
        fields = {"header": header(time_s), "timestamp": header(time_s)["stamp"], "frame_id": "optical", "data": data}
        layout = {"width": 64, "height": 48, "pts": 0, "flags": 0, "is_bigendian": False}
        return "/camera/video", (kind, {"format": format, "encoding": format, **fields, **layout})

    return [message(*each) for each in stamped]


def h264(stamped):
    return video("sensor_msgs/msg/CompressedImage", "h264", stamped)


def timed_numbers(path):
    return [(frame.time_s - START, number_of(frame)) for frame in frames(path)]


@pytest.mark.parametrize(
    ("kind", "format", "encoder", "b_frames"),
    [
        ("sensor_msgs/msg/CompressedImage", "h264", "libx264", 0),
        ("sensor_msgs/msg/CompressedImage", "H265", "libx265", 2),
        (VIDEO, "h265", "libx265", 0),
        (VIDEO, "vp9", "libvpx-vp9", 0),
        (PACKET, "libx264", "libx264", 3),
        (PACKET, "hevc;nv12;bgr8;bgr8", "libx265", 3),
    ],
)
def test_video_gives_every_picture_with_its_own_stamp(bag, kind, format, encoder, b_frames):
    write_bag(bag, video(kind, format, packets(encoder, b_frames)))
    assert timed_numbers(bag) == [(n, n) for n in range(24)]


@pytest.mark.parametrize("kind", [VIDEO, PACKET])
def test_video_is_read_from_a_bag_that_stores_no_definitions(bag, kind):
    with closing(sqlite3.connect(write_bag(bag, video(kind, "h264", packets("libx264")), "db3"))) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    assert timed_numbers(bag) == [(n, n) for n in range(24)]


def test_reordered_packets_that_were_stamped_as_they_were_sent_still_move_on_in_time(bag):
    write_bag(bag, h264(enumerate(data for _, data in packets("libx264", 3))))
    assert timed_numbers(bag) == [(n, n) for n in range(24)]


def test_a_lost_packet_does_not_shift_the_stamps_of_reordered_pictures(bag):
    write_bag(bag, video(VIDEO, "h265", (each for each in packets("libx265", 2) if each[0] != 2)))
    read = timed_numbers(bag)
    assert read == [(n, n) for _, n in read]
    assert (3, 3) in read


def test_parameter_sets_may_come_in_messages_of_their_own(bag):
    units = [(n, b"\0\0\1" + unit) for n, data in packets("libx264") for unit in data.split(b"\0\0\1")[1:]]
    write_bag(bag, h264([(0, b""), *units]))
    assert timed_numbers(bag) == [(n, n) for n in range(24)]


@pytest.mark.parametrize("encoder", ["libx264", "libx265"])
@pytest.mark.parametrize(("b_frames", "open_gop"), [(0, 0), (2, 0), (2, 1)])
def test_a_bag_that_starts_between_key_frames_starts_at_the_next(bag, caplog, encoder, b_frames, open_gop):
    write_bag(bag, video(VIDEO, encoder, packets(encoder, b_frames, open_gop)[3:]))
    assert timed_numbers(bag) == [(n, n) for n in range(8, 24)]
    assert "5 of 21 video frames" in caplog.text


def test_video_without_a_key_frame_is_refused(bag):
    with pytest.raises(StreamError, match="needs a key frame"):
        frames(write_bag(bag, h264(packets("libx264")[1:8])))


def test_video_recovers_from_a_damaged_packet(bag):
    write_bag(bag, h264((n, data[:12] if n == 7 else data) for n, data in packets("libx264")))
    read = frames(bag)
    assert [number_of(frame) for frame in read if frame.image is not None] == [*range(7), *range(8, 24)]


# Files


def split(tmp_path, storage, parts):
    """A split bag with no metadata, of three frames a part."""
    (tmp_path / "run").mkdir()
    written = (write_bag(tmp_path / f"run_{n}", stills(range(3 * n, 3 * n + 3)), storage) for n in range(parts))
    return [path.rename(tmp_path / "run" / path.name) for path in written]


def list_in_metadata(bag, paths):
    names = [path.name for path in paths]
    (bag / "metadata.yaml").write_text(json.dumps({"rosbag2_bagfile_information": {"relative_file_paths": names}}))


@pytest.mark.parametrize("storage", STORAGES)
def test_a_split_bag_needs_no_metadata(tmp_path, bag, storage):
    split(tmp_path, storage, 11)
    (bag / "preview.jpg").write_bytes(jpeg(numbered(0)))
    assert timed_numbers(bag) == [(n, n) for n in range(33)]
    assert open_source(str(bag)).length == 33


@pytest.mark.parametrize("storage", ["mcap", "db3"])
def test_a_bag_is_read_whatever_became_of_its_metadata(bag, storage):
    write_bag(bag, stills(range(3)), storage)
    whole = (bag / "metadata.yaml").read_text()
    reindexed = whole.replace("identifier: mcap", 'identifier: ""').replace("identifier: sqlite3", 'identifier: ""')
    for text in (reindexed, whole[:200], "", whole.replace("run.", "renamed.")):
        (bag / "metadata.yaml").write_text(text)
        assert timed_numbers(bag) == timed_numbers(bag / "metadata.yaml") == [(0, 0), (1, 1), (2, 2)]


def test_a_folder_of_photos_is_no_bag_for_a_stray_file(tmp_path):
    (tmp_path / "1.jpg").write_bytes(jpeg(shot()))
    (tmp_path / "metadata.yaml").write_text("site: yard")
    assert [frame.name for frame in frames(tmp_path)] == ["1.jpg"]


def test_another_bag_in_the_folder_is_named_and_not_mixed_in(bag, caplog):
    shutil.copy(write_bag(bag, stills([0])), bag / "tuesday.mcap")
    assert len(frames(bag)) == 1
    assert "Passed over tuesday.mcap" in caplog.text
    (bag / "metadata.yaml").unlink()
    with pytest.raises(StreamError, match=r"several bags.*run\.mcap, tuesday\.mcap"):
        frames(bag)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("share", [0, 0.01])
def test_a_split_bag_with_a_lost_last_file_gives_the_others_and_fails(tmp_path, bag, storage, share):
    paths = split(tmp_path, storage, 3)
    list_in_metadata(bag, paths)
    cut(paths[2], share)
    assert len(frames_until_failure(bag, rf"run_2\.{storage} is cut short.* 6 frames")) == 6
    paths[1].unlink()
    assert len(frames_until_failure(bag, rf"run_1\.{storage} is missing")) == 3


@pytest.mark.parametrize(
    ("storage", "compression"),
    [
        *[("mcap", mode) for mode in (None, "STORAGE", "MESSAGE", "FILE")],
        *[("db3", mode) for mode in (None, "MESSAGE", "FILE")],
        *[("bag", format) for format in (None, "LZ4", "BZ2")],
    ],
)
def test_a_whole_file_is_read_and_a_cut_one_gives_its_intact_part_and_fails(bag, storage, compression):
    pictures = np.random.default_rng(0).integers(0, 256, (30, 128, 128, 3), np.uint8)
    messages = [("/image", raw(picture, "bgr8", 128, 128, 384)) for picture in pictures]
    path = write_bag(bag, messages, storage, compression)
    assert np.array_equal([frame.image for frame in frames(bag)], pictures)
    cut(path, 0.8)
    read = frames_until_failure(path, "is cut short or damaged. What could be read is processed")
    assert 15 <= len(read) < 30
    assert np.array_equal([frame.image for frame in read], pictures[: len(read)])


@pytest.mark.parametrize("storage", ["mcap", "bag"])
def test_a_file_that_lacks_only_the_end_of_its_index_is_whole(bag, storage):
    path = write_bag(bag, stills(range(3)), storage)
    path.write_bytes(path.read_bytes()[:-20])
    assert len(frames(path)) == 3


def test_a_database_cut_inside_its_last_page_gives_no_half_picture(bag):
    path = write_bag(bag, stills(range(9)), "db3")
    path.write_bytes(path.read_bytes()[:-1000])
    read = frames_until_failure(path, "cut short")
    assert np.array_equal([frame.image for frame in read], [numbered(n) for n in range(max(len(read), 6))])


def test_what_a_dead_recorder_left_in_sqlites_log_is_read(tmp_path, bag):
    with closing(sqlite3.connect(write_bag(bag, stills(range(2)), "db3"))) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL;"
            "INSERT INTO messages (topic_id, timestamp, data) SELECT topic_id, timestamp + 5000000, data FROM messages"
        )
        left = shutil.copytree(bag, tmp_path / "left #1?")
    assert len(frames(left)) == 4


def test_a_ros1_bag_that_was_never_closed_is_read(bag):
    path = write_bag(bag, stills(range(3)), "bag")
    data = bytearray(path.read_bytes())
    position = data.index(b"index_pos=") + 10
    (end,), data[position : position + 8] = struct.unpack_from("<Q", data, position), bytes(8)
    path.rename(bag / "run.bag.active").write_bytes(data[:end])
    assert len(frames_until_failure(bag / "run.bag.active", "cut short")) == 3


@pytest.mark.parametrize("storage", STORAGES)
def test_a_file_that_is_no_bag_is_refused(tmp_path, storage):
    (tmp_path / f"notes.{storage}").write_text("not a bag at all, however it is named")
    with pytest.raises(StreamError, match="Check that it is a ROS bag"):
        open_source(str(tmp_path / f"notes.{storage}"))


# Poses and calibration

LEVEL = (0, 0, 0, 1)
OPTICAL = (-0.5, 0.5, -0.5, 0.5)
LEFT = (0, 0, 0.5**0.5, 0.5**0.5)
K, D = [50.0, 0, 31.5, 0, 50, 23.5, 0, 0, 1], [-0.2, 0.05, 0, 0, 0]


def tf(parent, child, position, rotation=LEVEL, time_s=None, namespace=""):
    move = {
        "translation": dict(zip("xyz", position, strict=True)),
        "rotation": dict(zip("xyzw", rotation, strict=True)),
    }
    transforms = [{"header": header(time_s, parent), "child_frame_id": child, "transform": move}]
    return f"{namespace}/tf{'_static' * (time_s is None)}", ("tf2_msgs/msg/TFMessage", {"transforms": transforms})


def drive(namespace="", speed=1):
    """Along odom's x, with a camera half a metre ahead and one up. No transform shares an image's stamp."""
    moving = [tf("/odom", "base", (speed * t, 0, 0), time_s=t, namespace=namespace) for t in np.arange(-0.3, 3, 0.5)]
    return [*moving, tf("base", "camera", (0.5, 0, 1), namespace=namespace)]


def camera_info(topic, k=K, time_s=0, frame_id="optical", model="plumb_bob"):
    p = np.array([40.0, 0, 31.5, 0, 0, 40, 23.5, 0, 0, 0, 1, 0])
    roi = {"x_offset": 0, "y_offset": 0, "width": 0, "height": 0, "do_rectify": False}
    matrices = {"k": np.array(k, float), "d": np.array(D), "r": np.eye(3).ravel(), "p": p}
    fields = {"width": 64, "height": 48, "distortion_model": model, "binning_x": 0, "binning_y": 0, "roi": roi}
    return topic, ("sensor_msgs/msg/CameraInfo", {"header": header(time_s, frame_id), **fields, **matrices})


LOCALISED = tf("map", "odom", (10, 20, 0), LEFT, time_s=1)
LENS = tf("camera", "optical", (0, 0, 0), OPTICAL)
WORLD = [tf("world", "map", (0, 0, -1), (0, 0, -(0.5**0.5), 0.5**0.5)), tf("world", "odom", (20, -10, -1))]


@pytest.mark.parametrize(
    ("frame_id", "transforms", "storage"),
    [
        *[("optical", [LOCALISED, LENS], storage) for storage in STORAGES],
        ("camera", [LOCALISED, LENS], "mcap"),
        ("/camera", [LOCALISED], "mcap"),
        ("cam0", [LOCALISED, tf("camera", "cam0", (0, 0, 0), OPTICAL)], "mcap"),
        ("optical", [*WORLD, LENS], "mcap"),
    ],
)
def test_tf_gives_the_optical_frames_pose_in_the_map(bag, frame_id, transforms, storage):
    read = frames(write_bag(bag, stills([0, 1, 2, 9], frame_id) + drive() + transforms, storage))
    for n, frame in enumerate(read[:3]):
        pose = np.array(frame.meta["camera_pose"])
        assert pose[:3] == pytest.approx([10, 20.5 + n, 1], abs=1e-5)
        assert abs(pose[3:] @ (-(0.5**0.5), 0, 0, 0.5**0.5)) == pytest.approx(1)  # along the map's y, upright
    assert "camera_pose" not in read[3].meta


def test_each_robot_in_a_bag_has_its_own_tf(bag):
    robots = [
        [*drive(name, speed), tf("map", "odom", (0, 0, 0), namespace=name)] for name, speed in (("/a", 1), ("/b", 3))
    ]
    write_bag(bag, stills([2], "camera", "/a/image") + stills([2], "camera", "/b/image") + robots[0] + robots[1])
    places = [frames(bag, topic=topic)[0].meta["camera_pose"][0] for topic in ("/a/image", "/b/image")]
    assert places == pytest.approx([2.5, 6.5], abs=1e-5)


@pytest.mark.parametrize(
    ("transforms", "cause"),
    [
        ([LENS], "ends at 'odom'"),
        ([LOCALISED], "does not lead from 'optical' to `map`"),
        ([LOCALISED, tf("camera", "optical", (0, 0, 0), (0, 0, 0, 0))], "does not lead"),
        ([LENS, tf("optical", "odom", (0, 0, 0))], "no poses"),
    ],
)
def test_tf_that_does_not_reach_the_map_gives_no_pose_and_says_so_once(bag, caplog, transforms, cause):
    read = frames(write_bag(bag, stills(range(3)) + drive() + transforms))
    assert ["camera_pose" in frame.meta for frame in read] == [False] * 3
    assert caplog.text.count(cause) == 1


@pytest.mark.parametrize("storage", ["mcap", "bag"])
def test_the_image_topics_own_camera_info_is_its_calibration(bag, storage):
    zoomed = [80.0, *K[1:]]
    topics = ["/left/image_raw/compressed", "/left/image_rect_color", "/right/image_raw", "/blank/image"]
    infos = [camera_info("/left/camera_info", k, time_s) for k, time_s in ((K, 0.5), (K, 1), (zoomed, 2))]
    infos += [camera_info("/depth/camera_info", zoomed, frame_id="depth"), camera_info("/blank/camera_info", [0] * 9)]
    images = [each for topic in topics for each in stills(range(3), topic.split("/")[1], topic)]
    path = write_bag(bag, images + stills([0], "depth", "/renamed") + infos, storage)
    left, rectified, right, blank = ([frame.calibration for frame in frames(path, topic=topic)] for topic in topics)
    assert left == [Calibration(64, 48, tuple(k), tuple(D)) for k in (K, K, zoomed)]
    assert rectified == [Calibration(64, 48, (40, 0, 31.5, 0, 40, 23.5, 0, 0, 1))] * 3
    assert right == blank == [None] * 3
    assert frames(path, topic="/renamed")[0].calibration.k == tuple(zoomed)


def test_a_damaged_message_definition_is_named(bag):
    path = write_bag(bag, stills([0]), "bag")
    path.write_bytes(path.read_bytes().replace(b"string frame_id", b"string frame_ic"))
    with pytest.raises(StreamError, match="damaged message definition"):
        frames(path)


def test_a_camera_info_that_cannot_be_used_is_named_once(bag, caplog):
    read = frames(write_bag(bag, stills([0]) + [camera_info("/camera/camera_info", model="omni")] * 2))
    assert (number_of(read[0]), read[0].calibration) == (0, None)
    assert caplog.text.count("'omni' is not supported") == 1


@pytest.fixture(scope="module")
def small_bags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    images = [("/image", raw(bytes(range(12)), "rgb8", 2, 2, 6, time_s=n)) for n in range(3)]
    messages = [*images, *drive(), LOCALISED, LENS, camera_info("/camera_info")]
    return [write_bag(folder / storage, messages, storage) for storage in STORAGES]


@given(st.integers(0, 2), st.randoms(use_true_random=False), st.integers(0, 20), st.booleans())
def test_a_corrupted_bag_is_read_or_refused(small_bags, which, random, edits, is_cut):
    data = np.fromfile(small_bags[which], np.uint8)
    generator = np.random.default_rng(random.getrandbits(32))
    data[generator.choice(np.flatnonzero(data), edits)] = generator.integers(0, 256, edits)
    path = small_bags[which].with_stem("corrupted")
    data[: generator.integers(len(data)) if is_cut else None].tofile(path)
    try:
        for frame in open_source(str(path)).frames:
            assert (frame.image is None) == bool(frame.problem)
            json.dumps([frame.time_s, frame.meta], allow_nan=False)
    except StreamError as error:
        assert str(path) in str(error)
