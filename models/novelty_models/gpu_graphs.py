"""Half-precision graphs, for a GPU."""

from pathlib import Path

import onnx
from onnx import parser
from onnxruntime.transformers.float16 import convert_float_to_float16

_PRODUCTS = """
<ir_version: 9, opset_import: ["": 17]>
products (float[n, d] one, float[m, d] other) => (float[n, m] result) {
    one_half = Cast <to = 10> (one)
    other_half = Cast <to = 10> (other)
    result_half = Gemm <transB = 1> (one_half, other_half)
    result = Cast <to = 1> (result_half)
}
"""


def build_products() -> bytes:
    """Compares two views' tokens."""
    serialised: bytes = parser.parse_model(_PRODUCTS).SerializeToString()
    return serialised


def in_half_precision(model: Path) -> bytes:
    """Its inputs and outputs keep their types."""
    serialised: bytes = convert_float_to_float16(onnx.load(model), keep_io_types=True).SerializeToString()
    return serialised
