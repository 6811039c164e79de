import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from novelty_streams import StreamError
from novelty_streams.frame_messages import unpack_frame
from novelty_streams.frames import plain_meta
from novelty_streams.messages import decode_mask, json_line, pack, run_lengths
from novelty_streams.sources import without_secrets
from support import jpeg, shot

pytestmark = pytest.mark.quick
leaves = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters(), max_size=8)
    | st.sampled_from(["uint8", "rgb8", 2, 3, 6])
)
keys = st.sampled_from(
    ["msg", "shape", "dtype", "time", "name", "stamp", "sec", "encoding", "width", "height", "step", "pose"]
)
values = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=5), max_leaves=12
)


@given(arrays(bool, st.tuples(st.integers(1, 5), st.integers(1, 5))), *[st.integers(0, 2)] * 4)
def test_run_lengths_are_cocos(part, left, top, right, bottom):
    whole = np.pad(part, [(top, bottom), (left, right)])
    encoded = run_lengths(part, left, top, whole.shape[1], whole.shape[0])
    by_column = np.concatenate([np.full(count, index % 2) for index, count in enumerate(encoded["counts"])])
    assert np.array_equal(by_column, whole.T.ravel())
    assert all(encoded["counts"][1:])
    assert np.array_equal(decode_mask(encoded), whole)


@given(values | st.dictionaries(keys, values), st.sampled_from([b"", bytes(12), jpeg(shot()[:16, :16])]))
def test_any_header_gives_a_frame_that_can_be_published(header, picture):
    frame = unpack_frame([json.dumps(header).encode(), picture], 5.0)
    assert (frame.image is None) == bool(frame.problem)
    content = {"time": frame.time_s, "name": frame.name, "meta": frame.meta}
    assert pack(content)
    assert json.loads(json_line(content)) == content


@given(st.lists(st.binary(max_size=40), max_size=3))
def test_random_parts_are_refused(parts):
    assert "refused" in unpack_frame(parts, 0).problem


def test_meta_takes_numpy_values_and_is_limited():
    assert plain_meta({"pose": np.float32([1, 2]), "n": np.int64(3), "x": float("nan")}) == {
        "pose": [1, 2],
        "n": 3,
        "x": None,
    }
    for meta in ({"note": "x" * 20_000}, json.loads('{"a":' * 30 + "1" + "}" * 30), {"when": object()}):
        with pytest.raises(StreamError, match="meta"):
            plain_meta(meta)


@given(st.text("@:/?#&=%x ", max_size=8))
def test_no_password_survives_in_a_sources_name(awkward):
    assert (
        without_secrets(f"rtsp://admin:{awkward}hunter2@127.0.0.1:554/main?password=hunter2")
        == "rtsp://127.0.0.1:554/main"
    )


@pytest.mark.parametrize(
    "module", ["novelty_streams", "novelty_streams.relay", "edge_novelty.cli", "edge_novelty.daemon.outputs"]
)
def test_clients_and_help_load_neither_numba_nor_onnx_runtime(module):
    script = f"import sys, {module}; print(sorted({{'numba', 'onnxruntime'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
