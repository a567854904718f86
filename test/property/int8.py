"""Seeded random products and convolutions of 8-bit integers, in the forms that exporters write.

Scales are powers of two, so no step rounds but a last conversion, and all runtimes must agree.
"""

from dataclasses import dataclass

import convolutions
import numpy as np
import onnx
from graphs import Graph, Shape, extent
from onnx import helper


@dataclass
class Codes:
    values: str
    scale: str
    zero: str
    axis: int

    def dequantized(self, graph: Graph) -> str:
        return graph.op("DequantizeLinear", self.values, self.scale, self.zero, axis=self.axis)


def place(graph: Graph, array: np.ndarray, is_input: bool, dynamic: dict[int, str]) -> str:
    if not is_input:
        return graph.constant(array)
    name = f"x{len(graph.inputs)}"
    dims = [dynamic.get(axis, size) for axis, size in enumerate(array.shape)]
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    graph.declared.append(helper.make_tensor_value_info(name, element, dims))
    graph.inputs[name] = array
    return name


def draw_codes(
    graph: Graph, shape: Shape, dynamic: dict[int, str] | None, axis: int | None = None
) -> Codes:
    """An input, unless `dynamic` is None. The parameters may vary along `axis`."""
    is_input, dtype = dynamic is not None, np.uint8 if graph.chance(0.5) else np.int8
    least = np.iinfo(dtype).min
    count = (shape[axis],) if axis is not None and graph.chance(0.5) else ()
    zeros = graph.random.integers(least, least + 256, count)
    if graph.chance(0.5):
        zeros = np.full(count, graph.pick((0, least + 128)))
    values = graph.random.integers(least, least + 256, shape).astype(dtype)
    scales = np.array(2.0 ** -graph.random.integers(5, 9, count), np.float32)
    graph.story.append(f"{dtype.__name__} {shape} with {dynamic} less {zeros.flat[:3]}")
    return Codes(
        place(graph, values, is_input, dynamic or {}),
        graph.constant(scales),
        place(graph, zeros.astype(dtype), is_input and graph.chance(0.3), {}),
        axis or 0,
    )


def model_of(graph: Graph, output: str) -> onnx.ModelProto:
    model = graph.model([output])
    model.graph.output[0].ClearField("type")
    return model


def finish(graph: Graph, op: str, a: Codes, b: Codes, **attributes: object) -> onnx.ModelProto:
    """`op` is MatMul or Conv."""
    form = graph.random.choice(["integer", "integer", "qoperator", "qdq", "requantized"])
    graph.story.append(f"{form} {op} {attributes}")
    dtype = np.uint8 if graph.chance(0.5) else np.int8
    result = graph.constant(np.array(2.0**-3, np.float32)), graph.constant(np.array(99, dtype))
    if form == "integer":
        y = graph.op(f"{op}Integer", a.values, b.values, a.zero, b.zero, **attributes)
    elif form == "qoperator":
        operands = a.values, a.scale, a.zero, b.values, b.scale, b.zero, *result
        y = graph.op(f"QLinear{op}", *operands, **attributes)
    else:
        y = graph.op(op, a.dequantized(graph), b.dequantized(graph), **attributes)
        y = graph.op("QuantizeLinear", y, *result) if form == "requantized" else y
    return model_of(graph, y)


def draw_wrapping_product(graph: Graph) -> onnx.ModelProto:
    """Every sum passes 2^31."""
    depth = 40_000
    a, b = (graph.random.integers(240, 256, shape, np.uint8) for shape in [(8, depth), (depth, 16)])
    graph.story.append("sums that wrap")
    y = graph.op("MatMulInteger", place(graph, a, is_input=True, dynamic={}), graph.constant(b))
    return model_of(graph, y)


def draw_product(seed: int, schedule: str, *, integers: bool) -> tuple[Graph, onnx.ModelProto]:
    graph = Graph(np.random.default_rng(seed), "f32", integers)
    if graph.chance(0.1):
        return graph, draw_wrapping_product(graph)
    is_aligned = schedule.startswith(("tma", "wgmma")) or graph.chance(0.5)
    multiple = 16 if is_aligned else 1
    m, n = extent(graph), max(extent(graph, multiple if graph.chance(0.7) else 1), 1)
    k = max(extent(graph, multiple), multiple) + 1024 * ("split" in schedule)
    batch = [graph.pick((2, 3))] if graph.chance(0.3) else []
    dynamic = {len(batch): "m"} if graph.chance(0.5) else {}
    a = draw_codes(graph, [*batch, min(m, 65) if batch else m, k], dynamic)
    if graph.chance(0.25):
        b = draw_codes(graph, [*batch, k, n], {})
    else:
        b = draw_codes(graph, [k, n], None, axis=1)
    return graph, finish(graph, "MatMul", a, b)


def draw_convolution(seed: int, schedule: str, *, integers: bool) -> tuple[Graph, onnx.ModelProto]:
    graph = Graph(np.random.default_rng(seed), "f32", integers)
    while (window := convolutions.draw_window(graph)).is_transposed:
        pass
    needs_tma = schedule.startswith(("tma", "wgmma"))
    groups, channels, filters = convolutions.draw_widths(
        graph, window, needs_tma or graph.chance(0.5)
    )
    batch, rank = graph.pick((1, 2, 3)), len(window.axes)
    sizes = convolutions.draw_sizes(graph, window, batch, 1)
    dynamic = {2 + axis: "dhw"[axis] for axis in range(rank)} if graph.chance(0.4) else {}
    x = draw_codes(graph, [batch, groups * channels, *sizes], dynamic)
    shape = [groups * filters, channels, *(axis.taps for axis in window.axes)]
    w = draw_codes(graph, shape, {} if graph.chance(0.15) else None, axis=0)
    return graph, finish(graph, "Conv", x, w, group=groups, **window.attributes())
