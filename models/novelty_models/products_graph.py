"""Compares two views' tokens in half precision, for a GPU."""

from onnx import parser

_GRAPH = """
<ir_version: 9, opset_import: ["": 17]>
products (float[n, d] one, float[m, d] other) => (float[n, m] result) {
    one_half = Cast <to = 10> (one)
    other_half = Cast <to = 10> (other)
    result_half = Gemm <transB = 1> (one_half, other_half)
    result = Cast <to = 1> (result_half)
}
"""


def build_products() -> bytes:
    serialised: bytes = parser.parse_model(_GRAPH).SerializeToString()
    return serialised
