"""Builds DINOv2-small as an ONNX graph from its published weights, without torch."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from novelty_models.arrays import Floats
from novelty_models.views import TOKEN_PX

WIDTH, HEADS = 384, 6
_RGB_MEAN, _RGB_STD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)
Precision = Literal["int8", "fp16"]
_RUNTIME = "com.microsoft"
# Seven-bit weights: CPUs without VNNI saturate on eight, and would give other tokens than the rest.
_WEIGHT_LEVELS = 63


class _Graph:
    """For int8 it uses ONNX Runtime's fused CPU operators; for fp16, standard ones that TensorRT knows too."""

    def __init__(self, precision: Precision) -> None:
        self.int8 = precision == "int8"
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def op(self, kind: str, *inputs: str | Floats, domain: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def constant(self, value: Floats) -> str:
        value = value.astype(np.float16) if value.dtype.kind == "f" and not self.int8 else value
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(value), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def linear(self, x: str, weight: Floats, bias: Floats, exact: bool = False) -> str:
        """`weight` is (outputs, inputs)."""
        if exact or not self.int8:
            return self.op("Add", self.op("MatMul", x, weight.T), bias)
        scale = np.maximum(np.abs(weight).max(axis=1), 1e-12) / np.float32(_WEIGHT_LEVELS)
        levels = np.round(weight.T / scale).astype(np.int8)
        return self.op("DynamicQuantizeMatMul", x, levels, scale, "", bias, domain=_RUNTIME)

    def attention(self, query: str, key: str, value: str) -> str:
        if self.int8:
            return self.op("MultiHeadAttention", query, key, value, domain=_RUNTIME, num_heads=HEADS)
        query, key, value = (
            self.op("Transpose", self.op("Reshape", x, np.array([1, -1, HEADS, WIDTH // HEADS])), perm=order)
            for x, order in ((query, [0, 2, 1, 3]), (key, [0, 2, 3, 1]), (value, [0, 2, 1, 3]))
        )
        weights = self.op("Softmax", self.op("MatMul", self.op("Mul", query, np.array([(WIDTH / HEADS) ** -0.5])), key))
        return self.op(
            "Reshape",
            self.op("Transpose", self.op("MatMul", weights, value), perm=[0, 2, 1, 3]),
            np.array([1, -1, WIDTH]),
        )

    def gelu(self, x: str) -> str:
        if self.int8:
            return self.op("Gelu", x, domain=_RUNTIME)
        erf = self.op("Erf", self.op("Div", x, np.array([2**0.5])))
        return self.op("Mul", self.op("Mul", x, self.op("Add", erf, np.array([1.0]))), np.array([0.5]))

    def cast(self, x: str, inward: bool) -> str:
        return self.op("Cast", x, to=TensorProto.FLOAT16 if inward and not self.int8 else TensorProto.FLOAT)


def _block(graph: _Graph, x: str, weights: Mapping[str, Floats], index: int) -> str:
    def pair(name: str) -> tuple[Floats, Floats]:
        return weights[f"encoder.layer.{index}.{name}.weight"], weights[f"encoder.layer.{index}.{name}.bias"]

    def scaled(name: str, layer_scale: str) -> tuple[Floats, Floats]:
        weight, bias = pair(name)
        scale = weights[f"encoder.layer.{index}.{layer_scale}.lambda1"]
        return weight * scale[:, None], bias * scale

    normed = graph.op("LayerNormalization", x, *pair("norm1"), epsilon=1e-6)
    heads = [graph.linear(normed, *pair(f"attention.attention.{name}")) for name in ("query", "key", "value")]
    attended = graph.attention(*heads)
    x = graph.op("Add", x, graph.linear(attended, *scaled("attention.output.dense", "layer_scale1")))
    normed = graph.op("LayerNormalization", x, *pair("norm2"), epsilon=1e-6)
    hidden = graph.gelu(graph.linear(normed, *pair("mlp.fc1")))
    return graph.op("Add", x, graph.linear(hidden, *scaled("mlp.fc2", "layer_scale2")))


def position_table(weights: Mapping[str, Floats]) -> Floats:
    return weights["embeddings.position_embeddings"][0, 1:].reshape(37, 37, WIDTH)


def build_encoder(weights: Mapping[str, Floats], layers: Sequence[int], precision: Precision) -> bytes:
    """The first `max(layers)` blocks, for any number of tokens.

    Inputs: `patches`, uint8 (1, tokens, 14 * 14 * 3) in BGR order, and `positions`, (1, tokens, 384).
    Outputs: the standardised tokens after each of `layers`, (1, 1 + tokens, 384), the class token first.
    """
    graph = _Graph(precision)
    projection = weights["embeddings.patch_embeddings.projection.weight"].transpose(0, 2, 3, 1) / _RGB_STD
    bias = weights["embeddings.patch_embeddings.projection.bias"] - (projection * _RGB_MEAN).sum(axis=(1, 2, 3))
    pixels = graph.cast("patches", inward=True)
    pixels = graph.op(
        "Mul", pixels, np.array([1 / 255], np.float32)
    )  # folded into the weights, it would underflow fp16
    x = graph.linear(pixels, projection[..., ::-1].reshape(WIDTH, -1), bias, exact=True)
    class_token = weights["embeddings.cls_token"] + weights["embeddings.position_embeddings"][:, :1]
    x = graph.op("Concat", class_token, graph.op("Add", x, graph.cast("positions", inward=True)), axis=1)
    outputs = []
    for index in range(max(layers)):
        x = _block(graph, x, weights, index)
        if index + 1 in layers:
            outputs.append(
                graph.cast(graph.op("LayerNormalization", x, np.ones(WIDTH, np.float32), epsilon=1e-6), inward=False)
            )
    inputs = [
        helper.make_tensor_value_info("patches", TensorProto.UINT8, [1, "tokens", TOKEN_PX * TOKEN_PX * 3]),
        helper.make_tensor_value_info("positions", TensorProto.FLOAT, [1, "tokens", WIDTH]),
    ]
    results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None, WIDTH]) for name in outputs]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "dinov2-small", inputs, results, graph.constants),
        ir_version=9,  # the newest that JetPack 6's runtime loads
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)],
    )
    serialised: bytes = model.SerializeToString()
    return serialised
