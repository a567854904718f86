"""Writes a workload as an ONNX model, with its weights as external data."""

import math
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper

from .workloads import CACHES, ELEMENT_BYTES, EPSILON, NARROW_WEIGHTS, Workload

NUMPY_TYPES: dict[str, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "i8": np.dtype(np.int8),
    "i32": np.dtype(np.int32),
}

# Drawing every value would take seconds a weight. With a prime period no two rows or columns agree.
_RANDOM_PERIOD = 1_000_003


def write_weights(workload: Workload, folder: Path) -> None:
    for operand in workload.operands():
        if not operand.is_weight:
            continue
        count = math.prod(operand.shape)
        generator = np.random.default_rng(zlib.crc32(operand.name.encode()))
        values = generator.standard_normal(min(count, _RANDOM_PERIOD), np.float32) * operand.scale
        if workload.is_narrow(operand):
            # With the peak in every block these quantise without loss, so the check stays tight.
            _, grid, _ = NARROW_WEIGHTS[workload.weights]
            values = generator.choice(grid, values.size).astype(np.float32)
            values[::8] = grid[0]
            values *= 2.0 ** round(math.log2(operand.scale / 4))
        if operand.name == "router":
            # It copies the first columns, so the inputs decide the choices, whatever is rounded.
            values = np.eye(*operand.shape, dtype=np.float32).ravel()
        period = values.astype(NUMPY_TYPES[workload.dtype])
        with (folder / operand.file_name).open("wb") as file:
            for start in range(0, count, period.size):
                file.write(period[: count - start].tobytes())


def _node(operator: str, inputs: str, output: str, **attributes: Any) -> onnx.NodeProto:
    return helper.make_node(
        operator, inputs.split(), output.split(), output.split()[0], **attributes
    )


def _mixture(workload: Workload) -> list[onnx.NodeProto]:
    """As transformers exports a sparse block of Qwen3, with its `batched_mm` experts."""
    width, top = workload.sizes["k"], workload.sizes["top"]
    lists = {"one": [1], "two": [2], "top": [top], "flat": [-1], "each_top": [1, top, 1]}
    lists |= {"columns": [-1, width, 1], "by_token": [-1, top, width]}
    return [
        *(_node("Constant", "", name, value_ints=values) for name, values in lists.items()),
        _node("Gemm", "a router", "logits", transB=1),
        _node("Cast", "logits", "wide", to=onnx_type("f32")),
        _node("Softmax", "wide", "odds"),
        _node("TopK", "odds top", "best choices"),
        _node("ReduceSum", "best one", "total"),
        _node("Div", "best total", "wide_shares"),
        _node("Cast", "wide_shares", "shares", to=onnx_type(workload.dtype)),
        _node("Unsqueeze", "a one", "token"),
        _node("Expand", "token each_top", "repeated"),
        _node("Reshape", "repeated columns", "pairs"),
        _node("Reshape", "choices flat", "experts"),
        _node("Gather", "gate_up experts", "first"),
        _node("MatMul", "first pairs", "both"),
        _node("Split", "both", "gate up", axis=1, num_outputs=2),
        _node("Sigmoid", "gate", "sigmoid"),
        _node("Mul", "gate sigmoid", "silu"),
        _node("Mul", "silu up", "hidden"),
        _node("Gather", "down experts", "second"),
        _node("MatMul", "second hidden", "each"),
        _node("Reshape", "each by_token", "results"),
        _node("Unsqueeze", "shares two", "share"),
        _node("Mul", "results share", "weighed"),
        _node("ReduceSum", "weighed one", "y", keepdims=0),
    ]


def _nodes(workload: Workload) -> list[onnx.NodeProto]:
    def linear(inputs: str, output: str) -> onnx.NodeProto:
        return _node("Gemm", inputs, output, transB=int(not workload.weights_are_kn))

    if workload.kind == "experts":
        return _mixture(workload)
    if workload.kind == "paged":
        inputs, outputs = ["q", "k", "v", "", *CACHES.values()], ["y", *CACHES]
        return [helper.make_node("Attention", inputs, outputs, "y", is_causal=1)]
    if workload.dtype == "i8" and workload.weights_are_kn:
        return [_node("MatMulInteger", "a w", "y")]
    if workload.dtype == "i8":
        return [_node("Transpose", "w", "columns"), _node("MatMulInteger", "a columns", "y")]
    if workload.dtype == "e4m3":
        widen = [_node("DequantizeLinear", f"{name} one", f"wide_{name}") for name in "aw"]
        return [*widen, linear("wide_a wide_w", "y")]
    return {
        "matmul": [linear("a w", "y")],
        "bias_gelu": [linear("a w bias", "h"), _node("Gelu", "h", "y", approximate="tanh")],
        "residual": [linear("a w bias", "h"), _node("Add", "h residual", "y")],
        "swiglu": [
            linear("a w", "gate"),
            _node("Sigmoid", "gate", "sigmoid"),
            _node("Mul", "gate sigmoid", "silu"),
            linear("a up", "h"),
            _node("Mul", "silu h", "y"),
        ],
        "rmsnorm": [_node("RMSNormalization", "x gain", "y", epsilon=EPSILON)],
        "layernorm": [_node("LayerNormalization", "x gain bias", "y", epsilon=EPSILON)],
        "softmax": [_node("Softmax", "x", "y")],
        "attention": [_node("Attention", "q k v", "y", is_causal=int(workload.is_causal))],
    }[workload.kind]


def _value(name: str, dtype: str, shape: Sequence[int | str], dynamic_axis: int | None) -> Any:
    dims = ["length" if axis == dynamic_axis else extent for axis, extent in enumerate(shape)]
    return helper.make_tensor_value_info(name, onnx_type(dtype), dims)


def onnx_type(dtype: str) -> int:
    return int(helper.np_dtype_to_tensor_dtype(NUMPY_TYPES[dtype]))


def external_weight(
    name: str, dtype: str, shape: tuple[int, ...], file_name: str, offset: int = 0
) -> onnx.TensorProto:
    tensor = onnx.TensorProto(name=name, data_type=onnx_type(dtype), dims=shape)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    length = math.prod(shape) * ELEMENT_BYTES[dtype]
    for key, value in {"location": file_name, "offset": offset, "length": length}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def save_graph(graph: onnx.GraphProto, path: Path) -> Path:
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=11)
    path.write_bytes(model.SerializeToString())
    return path


def write_model(workload: Workload, folder: Path, dynamic: bool) -> Path:
    """The model goes beside the weights. `dynamic` leaves M or the sequence length open."""
    operands = workload.operands()
    # --paged takes an ordinary decoder, whose batch is open.
    is_paged = workload.kind == "paged"
    is_open = dynamic or is_paged
    inputs = [
        _value(o.name, workload.dtype, o.shape, o.dynamic_axis if is_open else None)
        for o in operands
        if not o.is_weight and o.name not in CACHES.values()
    ]
    output_axis = operands[0].dynamic_axis if is_open else None
    outputs = [_value("y", workload.output_dtype, workload.output_shape(), output_axis)]
    if is_paged:
        for values, names, length in ((inputs, CACHES.values(), "past"), (outputs, CACHES, "all")):
            shape = (0, workload.sizes["hk"], length, workload.sizes["d"])
            values += [_value(name, workload.dtype, shape, 0) for name in names]
    weights = [
        external_weight(o.name, workload.dtype, o.shape, o.file_name)
        for o in operands
        if o.is_weight
    ]
    if workload.dtype == "e4m3":
        weights.append(numpy_helper.from_array(np.ones((), NUMPY_TYPES["bf16"]), "one"))

    graph = helper.make_graph(_nodes(workload), workload.name, inputs, outputs, weights)
    return save_graph(graph, folder / ("dynamic.onnx" if dynamic else "fixed.onnx"))
