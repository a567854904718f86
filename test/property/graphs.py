"""Seeded random graphs: products with awkward shapes, and the work that fuses around them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import TensorProto, helper

TYPES = {"f16": TensorProto.FLOAT16, "bf16": TensorProto.BFLOAT16, "f32": TensorProto.FLOAT}
TILES = (16, 64, 128, 256)

Shape = list[int]


@dataclass
class Graph:
    """A model under construction, with the inputs to run it on."""

    random: np.random.Generator
    dtype: str
    # Small integers keep every sum exact, so the order of additions cannot show.
    integers: bool
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    declared: list[onnx.ValueInfoProto] = field(default_factory=list)
    weights: list[TensorProto] = field(default_factory=list)
    inputs: dict[str, np.ndarray] = field(default_factory=dict)
    story: list[str] = field(default_factory=list)
    # For the compiler.
    flags: list[str] = field(default_factory=list)

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def pick(self, choices: Sequence[int]) -> int:
        return choices[self.random.integers(len(choices))]

    def values(self, shape: Shape, scale: float = 1) -> np.ndarray:
        if self.integers:
            return self.random.integers(-2, 3, shape).astype(np.float32)
        # A positive mean keeps small results from cancelling to nothing but rounding error.
        return (self.random.normal(0.25, 1, shape) * scale).astype(np.float32)

    def input(self, shape: Shape, dynamic: dict[int, str] | None = None, scale: float = 1) -> str:
        name = f"x{len(self.inputs)}"
        dims = [(dynamic or {}).get(axis, extent) for axis, extent in enumerate(shape)]
        self.declared.append(helper.make_tensor_value_info(name, TYPES[self.dtype], dims))
        carrier = np.float16 if self.dtype == "f16" else np.float32
        self.inputs[name] = self.values(shape, scale).astype(carrier)
        return name

    def constant(self, array: np.ndarray) -> str:
        self.weights.append(onnx.numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, shape: Shape, scale: float = 1) -> str:
        stored = helper.tensor_dtype_to_np_dtype(TYPES[self.dtype])
        return self.constant(self.values(shape, scale).astype(stored))

    def op(self, kind: str, *operands: str, **attributes: object) -> str:
        name = f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, operands, [name], name, **attributes))
        return name

    def swap_last_axes(self, tensor: str, rank: int) -> str:
        return self.op("Transpose", tensor, perm=[*range(rank - 2), rank - 1, rank - 2])

    def model(self, outputs: list[str]) -> onnx.ModelProto:
        results = [helper.make_tensor_value_info(name, TYPES[self.dtype], None) for name in outputs]
        graph = helper.make_graph(self.nodes, "random", self.declared, results, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)])


@dataclass
class Tensor:
    name: str
    shape: Shape
    dynamic: dict[int, str]

    @property
    def has_dynamic_width(self) -> bool:
        return len(self.shape) - 1 in self.dynamic

    def with_width(self, name: str, width: int) -> "Tensor":
        outer = {axis: dim for axis, dim in self.dynamic.items() if axis < len(self.shape) - 1}
        return Tensor(name, [*self.shape[:-1], width], outer)


def extent(graph: Graph, multiple: int = 1) -> int:
    """Mostly a step to either side of a tile's edge."""
    if graph.chance(0.2):
        return multiple * graph.pick((1, 1, 3, 5))
    return graph.pick(TILES) + multiple * graph.pick((-1, 0, 1))


def first_input(graph: Graph, width: int, multiple: int) -> Tensor:
    batch = [graph.pick((1, 2, 3)) for _ in range(graph.pick((0, 0, 0, 1, 1, 2)))]
    shape = [*batch, extent(graph), width]
    if batch or width > max(TILES) + multiple:
        shape[-2] = min(shape[-2], 65)
    dynamic = {len(batch): "m"} if graph.chance(0.5) else {}
    if dynamic and graph.chance(0.1):
        shape[-2] = 0
    if batch and graph.chance(0.3):
        dynamic[0] = "batch"
    if multiple == 1 and graph.chance(0.25):
        dynamic[len(shape) - 1] = "k"
    graph.story.append(f"{graph.dtype} {shape} with dynamic {list(dynamic.values())}")
    if "k" in dynamic.values() or not graph.chance(0.2):
        return Tensor(graph.input(shape, dynamic), shape, dynamic)

    # A window on wider rows, which gives the factor a pitch and an offset of its own.
    start, spare = multiple * graph.pick((0, 1)), multiple * graph.pick((1, 3))
    wide = graph.input([*shape[:-1], start + shape[-1] + spare], dynamic)
    bounds = [graph.constant(np.array([value])) for value in (start, start + shape[-1], -1)]
    graph.story.append(f"sliced from {start}, {spare} spare")
    return Tensor(graph.op("Slice", wide, *bounds), shape, dynamic)


def right_factor(graph: Graph, left: Tensor, columns: int) -> str:
    depth = left.shape[-1]
    transposed, is_input = graph.chance(0.5), left.has_dynamic_width or graph.chance(0.4)
    batch = left.shape[:-2] if is_input and graph.chance(0.5) else []
    shape = [*batch, columns, depth] if transposed else [*batch, depth, columns]
    scale = 1 / math.sqrt(max(depth, 1))
    dynamic = {axis: name for axis, name in left.dynamic.items() if axis < len(batch)}
    if left.has_dynamic_width:
        dynamic[len(batch) + transposed] = "k"
    factor = graph.input(shape, dynamic, scale) if is_input else graph.weight(shape, scale)
    graph.story.append(f"times {'input' if is_input else 'weight'} {shape}{'^T' * transposed}")
    return graph.swap_last_axes(factor, len(shape)) if transposed else factor


def column_input(graph: Graph, tensor: Tensor) -> str:
    column = tensor.with_width("", 1)
    return graph.input(column.shape, column.dynamic)


def row_vector(graph: Graph, tensor: Tensor) -> str:
    shape = tensor.shape[-1:]
    return graph.input(shape, {0: "k"}) if tensor.has_dynamic_width else graph.weight(shape)


Step = Callable[[Graph, Tensor], str]
EXACT_STEPS: dict[str, Step] = {
    "bias": lambda g, t: g.op("Add", t.name, row_vector(g, t)),
    "row scale": lambda g, t: g.op("Mul", t.name, column_input(g, t)),
    "residual": lambda g, t: g.op("Add", g.input(t.shape, t.dynamic), t.name),
    "relu": lambda g, t: g.op("Relu", t.name),
}
INEXACT_STEPS: dict[str, Step] = {
    "gelu": lambda g, t: g.op("Gelu", t.name),
    "silu": lambda g, t: g.op("Mul", t.name, g.op("Sigmoid", t.name)),
    "softmax": lambda g, t: g.op("Softmax", g.op("Tanh", t.name)),
    "norm": lambda g, t: g.op("LayerNormalization", t.name, row_vector(g, t), epsilon=0.1),
    "plus the largest": lambda g, t: g.op(
        "Add", g.op("ReduceMax", t.name, g.constant(np.array([-1]))), t.name
    ),
}


def product(graph: Graph, left: Tensor, columns: int) -> Tensor:
    name = graph.op("MatMul", left.name, right_factor(graph, left, columns))
    if graph.chance(0.15):
        up = graph.op("MatMul", left.name, right_factor(graph, left, columns))
        name = graph.op("Mul", graph.op("Relu", name), up)
        graph.story.append("gated")
    return add_steps(graph, left.with_width(name, columns), graph.pick((0, 1, 1, 2, 3)))


def add_steps(graph: Graph, result: Tensor, count: int) -> Tensor:
    steps = list((EXACT_STEPS if graph.integers else EXACT_STEPS | INEXACT_STEPS).items())
    for _ in range(count):
        label, step = steps[graph.pick(range(len(steps)))]
        result.name = step(graph, result)
        graph.story.append(label)
    return result


def draw(seed: int, schedule: str, *, integers: bool) -> tuple[Graph, onnx.ModelProto]:
    """A graph that `schedule`, as `--force` names it, is likely to be legal for."""
    random = np.random.default_rng(seed)
    aligned = schedule.startswith(("tcgen05", "tma", "wgmma")) or random.random() < 0.5
    graph = Graph(random, random.choice(["f16", "bf16"] if aligned else list(TYPES)), integers)
    multiple = 8 if aligned else 1
    is_wide = "split" in schedule or (schedule.startswith("rows") and graph.chance(0.4))
    result = first_input(graph, extent(graph, multiple) + 1024 * is_wide, multiple)
    if schedule.startswith("rows"):
        return graph, graph.model([add_steps(graph, result, graph.pick((1, 2, 4))).name])

    result = product(graph, result, extent(graph, multiple))
    outputs = [result.name]
    if not integers and not is_wide and graph.chance(0.25):
        result = product(graph, result, min(extent(graph, multiple), 72))
        outputs = [*outputs[: graph.pick((0, 1))], result.name]
    if graph.chance(0.1):
        outputs[-1] = graph.swap_last_axes(result.name, len(result.shape))
        graph.story.append("transposed")
    return graph, graph.model(outputs)
