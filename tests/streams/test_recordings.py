import os
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from novelty_streams import StreamError
from novelty_streams.images import decode_image
from novelty_streams.sources import SourceOptions, open_source
from support import jpeg, shot

pytestmark = pytest.mark.quick


def frames(path, **options):
    return list(open_source(str(path), SourceOptions(**options)).frames)


def difference(one, other):
    return np.abs(one.astype(int) - other).mean()


def test_photos_come_in_natural_order_and_clutter_is_passed_over(tmp_path):
    for name in ("10.JPG", "2.jpeg", "1.jpg", os.fsdecode(b"11-caf\xe9.jpg")):
        (tmp_path / name).write_bytes(jpeg(shot()))
    for name in ("Thumbs.db", "._1.jpg", "notes.txt"):
        (tmp_path / name).write_bytes(b"clutter")
    assert [(frame.name, frame.time_s) for frame in frames(tmp_path)] == [
        ("1.jpg", 0),
        ("2.jpeg", 1),
        ("10.JPG", 2),
        ("11-caf\ufffd.jpg", 3),
    ]


def test_photos_are_turned_upright_and_go_by_their_own_stamps(tmp_path):
    for name, taken in (("a.jpg", "2026:05:01 12:00:20"), ("b.jpg", "2026:05:01 12:00:00")):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        tags = {
            ExifTags.Base.DateTimeOriginal: taken,
            ExifTags.Base.OffsetTimeOriginal: "+02:00",
            ExifTags.Base.SubsecTimeOriginal: "25",
        }
        exif.get_ifd(ExifTags.IFD.Exif).update(tags)
        Image.fromarray(np.rot90(shot()[..., ::-1])).save(tmp_path / name, exif=exif, quality=95)
    read = frames(tmp_path)
    assert [(frame.name, frame.time_s) for frame in read] == [("b.jpg", 1777629600.25), ("a.jpg", 1777629620.25)]
    assert difference(read[0].image, shot()) < 3


def test_an_unreadable_photo_among_others_is_a_frame_without_an_image(tmp_path):
    (tmp_path / "1.jpg").write_bytes(b"")
    with pytest.raises(StreamError, match=r"1\.jpg"):
        frames(tmp_path)
    (tmp_path / "2.jpg").write_bytes(jpeg(shot()))
    assert [frame.image is None for frame in frames(tmp_path)] == [True, False]


def test_heic_is_read_or_its_refusal_names_the_extra(tmp_path):
    heif = pytest.importorskip("pillow_heif", reason="the heic extra is not installed")
    heif.from_pillow(Image.fromarray(shot()[..., ::-1])).save(tmp_path / "IMG_1.HEIC", quality=90)
    assert difference(frames(tmp_path)[0].image, shot()) < 4
    script = "import sys; sys.modules['pillow_heif'] = None; from edge_novelty.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "run", "--source", tmp_path], capture_output=True, text=True)
    assert "`heic` extra" in done.stderr


def png_claiming(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(bytes(1000))) + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize("side", [9000, 60_000])
def test_a_picture_past_the_limit_is_refused_from_its_header(side):
    with pytest.raises(StreamError, match="64 megapixels"):
        decode_image(png_claiming(side, side))


def test_a_fifty_megapixel_photo_is_admitted():
    assert decode_image(jpeg(np.zeros((6144, 8192), np.uint8))).shape == (6144, 8192, 3)


@given(
    st.sampled_from([".jpg", ".png", ".tif", ".webp", ".bmp"]),
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=6),
)
def test_a_corrupted_picture_decodes_or_is_refused(suffix, edits):
    data = bytearray(cv2.imencode(suffix, shot()[:32, :32])[1].tobytes())
    for position, value in edits:
        data[position % len(data)] = value
    try:
        image = decode_image(bytes(data))
    except StreamError as error:
        assert str(error).endswith(".")
    else:
        assert (image.dtype, image.shape[2]) == (np.uint8, 3)


def test_every_file_as_its_maker_saved_it_is_read(data):
    for path in sorted((data / "files").iterdir()):
        if path.name == "aruco_transforms.bag":
            with pytest.raises(StreamError, match="holds no images"):
                frames(path)
            continue
        read = [(frame.time_s, frame.image[::8, ::8].std()) for frame in open_source(str(path)).frames]
        times, spreads = np.array(read).T
        assert spreads.max() > 10, path
        assert (np.diff(times) > 0).all(), path
    upright, tagged = (frames(data / "files" / f"Landscape_{n}.jpg")[0].image for n in (1, 6))
    assert difference(upright, tagged) < 5
