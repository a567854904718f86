"""Seeded random convolutions, with what comes before and after them in real networks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import onnx
from graphs import TYPES, Graph, Shape, Tensor
from onnx import helper

# These keep a graph to a fraction of a second on the simulator.
MOST_POSITIONS = 300
MOST_WEIGHTS = 40_000


@dataclass
class Axis:
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    output_padding: int = 0

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1


@dataclass
class Window:
    axes: list[Axis]
    is_transposed: bool = False
    auto_pad: str = "NOTSET"

    def result(self, axis: Axis, size: int) -> int:
        if self.auto_pad.startswith("SAME"):
            return size * axis.stride if self.is_transposed else -(-size // axis.stride)
        pads = axis.before + axis.after
        if self.is_transposed:
            return (size - 1) * axis.stride + axis.span + axis.output_padding - pads
        return (size + pads - axis.span) // axis.stride + 1

    def attributes(self) -> dict[str, object]:
        def each(name: str) -> list[int]:
            return [getattr(axis, name) for axis in self.axes]

        found: dict[str, object] = {"strides": each("stride"), "dilations": each("dilation")}
        if self.is_transposed:
            found["output_padding"] = each("output_padding")
        if self.auto_pad == "NOTSET":
            return found | {"pads": each("before") + each("after")}
        return found | {"auto_pad": self.auto_pad}


def draw_axis(graph: Graph, rank: int, is_transposed: bool, is_padded: bool) -> Axis:
    axis = Axis(graph.pick((1, 2, 3, 3, 3, 4, 5, 7)[: 5 if rank == 3 else None]))
    axis.stride = graph.pick((1, 2, 2, 3, 4) if is_transposed else (1, 1, 1, 2, 2, 3))
    axis.dilation = graph.pick((1, 1, 1, 2, 3))
    if not is_padded:
        return axis
    # To either side of what a tensor map can hold.
    if not is_transposed and graph.chance(0.06):
        axis.stride = graph.pick((8, 9))
    if not is_transposed and rank > 1 and axis.taps == 3 and graph.chance(0.15):
        axis.dilation = {2: 128, 3: 16}[rank] + graph.pick((-1, 0, 1))
    axis.before = axis.after = axis.span // 2
    if axis.dilation <= 3 and graph.chance(0.5):
        axis.before, axis.after = (graph.pick(range(axis.span + 1)) for _ in range(2))
    axis.output_padding = graph.pick(range(axis.stride)) if is_transposed else 0
    return axis


def draw_window(graph: Graph) -> Window:
    rank, is_transposed = graph.pick((1, 2, 2, 2, 3)), graph.chance(0.25)
    auto_pad = graph.random.choice(["NOTSET"] * 12 + ["VALID", "SAME_UPPER", "SAME_LOWER"])
    axes = [draw_axis(graph, rank, is_transposed, auto_pad == "NOTSET") for _ in range(rank)]
    if graph.chance(0.5):
        axes = [replace(axes[0]) for _ in axes]
    for axis in axes if auto_pad.startswith("SAME") else []:
        # Runtimes disagree on dilation here, and on a filter that leaves gaps.
        axis.dilation, axis.stride = 1, min(axis.stride, axis.taps)
    return Window(axes, is_transposed, str(auto_pad))


def draw_widths(graph: Graph, window: Window, is_aligned: bool) -> tuple[int, int, int]:
    """The groups, and the channels and filters of each."""
    if graph.chance(0.2):
        return graph.pick((8, 24, 64, 72) if is_aligned else (3, 17, 66)), 1, graph.pick((1, 1, 2))
    widths = (8, 16, 24, 32, 64, 72, 128) if is_aligned else (1, 3, 4, 5, 8, 17, 33, 65)
    groups = graph.pick((1, 1, 1, 2, 3, 16))
    room = MOST_WEIGHTS // (groups * math.prod(axis.taps for axis in window.axes))
    channels = graph.pick([width for width in widths if width <= max(room // 8, 8)])
    if groups == 16 or (groups == 1 and graph.chance(0.15)):
        channels = graph.pick((3, 4))
    return groups, channels, graph.pick([w for w in widths if w <= max(room // channels, 8)])


def draw_sizes(graph: Graph, window: Window, batch: int, multiple: int) -> Shape:
    most = max(round((MOST_POSITIONS / batch) ** (1 / len(window.axes))), 2)
    sizes = []
    for axis in window.axes:
        wanted = graph.pick((1, most, *range(max(most // 2, 1), most)))
        size = multiple
        while window.result(axis, size) < wanted:
            size += multiple
        slack = 0 if window.is_transposed else graph.pick(range(axis.stride))
        sizes.append(size + slack // multiple * multiple)
    return sizes


def channels_last(graph: Graph, name: str, rank: int) -> str:
    return graph.op("Transpose", name, perm=[0, *range(2, rank), 1])


def image(graph: Graph, shape: Shape, dynamic: dict[int, str], is_channels_last: bool) -> str:
    if not is_channels_last:
        return graph.input(shape, dynamic)
    last = len(shape) - 1
    moved = {max(axis - 1, 0): name for axis, name in dynamic.items()}
    name = graph.input([shape[0], *shape[2:], shape[1]], moved)
    return graph.op("Transpose", name, perm=[0, last, *range(1, last)])


def first_input(graph: Graph, window: Window, channels: int, is_channels_last: bool) -> Tensor:
    lead = graph.random.choice(["plain"] * 5 + ["upsampled", "padded", "joined", "relu"])
    batch, rank = graph.pick((1, 1, 2, 3, 5)), len(window.axes)
    scale = 2 if lead == "upsampled" else 1
    sizes = draw_sizes(graph, window, batch, scale)
    dynamic = {2 + axis: "dhw"[axis - rank] for axis in range(rank)} if graph.chance(0.4) else {}
    if graph.chance(0.3):
        dynamic[0] = "batch"
        batch *= not graph.chance(0.1)
    shape = [batch, channels, *sizes]
    graph.story.append(f"{graph.dtype} {lead} {shape} with dynamic {list(dynamic.values())}")

    def given(width: int, extents: Shape) -> str:
        return image(graph, [batch, width, *extents], dynamic, is_channels_last)

    if lead == "upsampled":
        scales = graph.constant(np.array([1, 1, *[scale] * rank], np.float32))
        modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        small = given(channels, [size // scale for size in sizes])
        name = graph.op("Resize", small, "", scales, **modes)
    elif lead == "padded" and min(sizes) > 2:
        before, after = ([graph.pick((0, 1)) for _ in sizes] for _ in range(2))
        inner = [size - a - b for size, a, b in zip(sizes, before, after, strict=True)]
        pads = graph.constant(np.array([0, 0, *before, 0, 0, *after]))
        name = graph.op("Pad", given(channels, inner), pads)
    elif lead == "joined" and channels > 1:
        halves = given(channels // 2, sizes), given(channels - channels // 2, sizes)
        name = graph.op("Concat", graph.op("Relu", halves[0]), halves[1], axis=1)
    else:
        name = given(channels, sizes)
    return Tensor(graph.op("Relu", name) if lead == "relu" else name, shape, dynamic)


def convolve(graph: Graph, x: Tensor, window: Window, groups: int, filters: int) -> Tensor:
    """`filters` are those of each group."""
    batch, channels, *sizes = x.shape
    taps = [axis.taps for axis in window.axes]
    widths = [channels, filters] if window.is_transposed else [groups * filters, channels // groups]
    scale = 1 / math.sqrt(channels // groups * math.prod(taps))
    source = graph.input if graph.chance(0.1) else graph.weight
    operands = [x.name, source([*widths, *taps], scale=scale)]
    operands += [graph.weight([groups * filters])] if graph.chance(0.6) else []
    kind, attributes = "ConvTranspose" if window.is_transposed else "Conv", window.attributes()
    graph.story.append(f"{kind} {taps} to {groups} x {filters} {attributes}")
    name = graph.op(kind, *operands, group=groups, **attributes)
    shape = [batch, groups * filters, *map(window.result, window.axes, sizes)]
    return Tensor(name, shape, {a: n if a == 0 else f"{n}_{name}" for a, n in x.dynamic.items()})


def per_image_bias(graph: Graph, x: Tensor) -> Tensor:
    shape = [*x.shape[:2], *[1] * (len(x.shape) - 2)]
    bias = graph.input(shape, {axis: name for axis, name in x.dynamic.items() if axis == 0})
    return replace(x, name=graph.op("Add", x.name, bias))


def residual(graph: Graph, x: Tensor) -> Tensor:
    other = image(graph, x.shape, x.dynamic, graph.chance(0.5))
    return replace(x, name=graph.op("Add", x.name, other))


def joined(graph: Graph, x: Tensor) -> Tensor:
    name = graph.op("Concat", graph.op("Relu", x.name), x.name, axis=1)
    return Tensor(name, [x.shape[0], 2 * x.shape[1], *x.shape[2:]], x.dynamic)


def batch_norm(graph: Graph, x: Tensor) -> Tensor:
    scale, shift, mean = (graph.weight(x.shape[1:2]) for _ in range(3))
    stored = helper.tensor_dtype_to_np_dtype(TYPES[graph.dtype])
    variance = graph.constant(graph.random.uniform(0.5, 2, x.shape[1]).astype(stored))
    return replace(x, name=graph.op("BatchNormalization", x.name, scale, shift, mean, variance))


def group_norm(graph: Graph, x: Tensor) -> Tensor:
    groups = math.gcd(x.shape[1], graph.pick((1, 2, 4, 8)))
    operands = x.name, graph.weight(x.shape[1:2]), graph.weight(x.shape[1:2])
    return replace(
        x, name=graph.op("GroupNormalization", *operands, num_groups=groups, epsilon=1.0)
    )


def pooled(graph: Graph, x: Tensor) -> Tensor:
    name = graph.op("GlobalAveragePool", graph.op("Relu", x.name))
    batch = {axis: symbol for axis, symbol in x.dynamic.items() if axis == 0}
    return Tensor(name, [*x.shape[:2], *[1] * (len(x.shape) - 2)], batch)


def next_layer(graph: Graph, x: Tensor) -> Tensor:
    taps = 1 if x.shape[1] > 64 or len(x.shape) > 4 else graph.pick((1, 1, 3))
    window = Window([Axis(taps, before=taps // 2, after=taps // 2) for _ in x.shape[2:]])
    active = replace(x, name=graph.op("Relu", x.name))
    return convolve(graph, active, window, 1, graph.pick((8, 24, 64)))


Step = Callable[[Graph, Tensor], Tensor]
EXACT_STEPS: dict[str, Step] = {
    "relu": lambda g, x: replace(x, name=g.op("Relu", x.name)),
    "bias for each image": per_image_bias,
    "residual": residual,
    "joined": joined,
}
INEXACT_STEPS: dict[str, Step] = {
    "silu": lambda g, x: replace(x, name=g.op("Mul", x.name, g.op("Sigmoid", x.name))),
    "batch norm": batch_norm,
    "group norm": group_norm,
    "pooled": pooled,
    "next layer": next_layer,
}


def draw(
    seed: int, schedule: str, *, integers: bool, dtype: str = ""
) -> tuple[Graph, onnx.ModelProto]:
    """A graph that `schedule`, as `--force` names it, is likely to be legal for."""
    random = np.random.default_rng(seed)
    needs_tma = schedule.startswith(("tcgen05", "tma", "wgmma"))
    graph = Graph(random, dtype or random.choice(["f16", "f16", "bf16", "f32"]), integers)
    if graph.dtype == "f32" and (needs_tma or graph.chance(0.5)):
        graph.flags = ["--precision", "tf32"]
    window, is_channels_last = draw_window(graph), graph.chance(0.5)
    groups, channels, filters = draw_widths(graph, window, graph.chance(0.8 if needs_tma else 0.5))
    x = first_input(graph, window, groups * channels, is_channels_last)
    result = convolve(graph, x, window, groups, filters)

    steps = list((EXACT_STEPS if integers else EXACT_STEPS | INEXACT_STEPS).items())
    outputs = []
    for _ in range(graph.pick((0, 1, 2, 3))):
        outputs += [result.name] if graph.chance(0.1) else []
        label, step = steps[graph.pick(range(len(steps)))]
        graph.story.append(label)
        result = step(graph, result)
    last = channels_last(graph, result.name, len(x.shape)) if is_channels_last else result.name
    return graph, graph.model([*outputs, last])
