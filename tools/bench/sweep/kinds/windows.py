"""Convolution, pooling, resizing and sampling of images."""

from ..case import Case, Tensor
from ..draw import Draw, kind

# PyTorch works out coordinates in f32, and its weights are only as exact as those.
_COORDINATE_TOLERANCE = 1e-3
# The size, stride and padding of common windows.
_WINDOWS = [(2, 2, 0), (3, 2, 1), (3, 1, 1), (3, 2, 0), (5, 1, 2), (4, 4, 0)]
_FACTORS = [2.0, 2.0, 3.0, 4.0, 0.5, 0.75, 1.5, 2.5]
_RESIZE_MODES = {
    "nearest": 'mode="nearest",coordinate_transformation_mode="asymmetric",nearest_mode="floor"',
    "bilinear": 'mode="linear"',
    "bicubic": 'mode="cubic"',
}


@kind("convolution")
def depthwise(d: Draw) -> Case:
    """The convolutions that tensor cores bound have a benchmark of their own."""
    x, size = d.images(), d.choice([3, 5])
    channels, pad = x.shape[1], size // 2
    return Case(
        f"y=Conv<group={channels},pads={[pad] * 4}>(a,b)",
        [x, Tensor([channels, 1, size, size], x.dtype)],
        lambda t, a, b: t.nn.functional.conv2d(a, b, padding=pad, groups=channels),
    )


def pooled(x: Tensor, op: str, size: int, stride: int, pad: int) -> Case:
    window = f"kernel_shape={[size] * 2},strides={[stride] * 2},pads={[pad] * 4}"
    name, extra = ("max_pool2d", "") if op == "Max" else ("avg_pool2d", ",count_include_pad=1")
    nodes = f"y={op}Pool<{window}{extra}>(a)"
    return Case(nodes, [x], lambda t, a: getattr(t.nn.functional, name)(a, size, stride, pad))


@kind("pooling")
def max_pool(d: Draw) -> Case:
    return pooled(d.images(), "Max", *d.choice(_WINDOWS))


@kind("pooling")
def average_pool(d: Draw) -> Case:
    return pooled(d.images(), "Average", *d.choice(_WINDOWS))


@kind("pooling")
def global_pool(d: Draw) -> Case:
    op, name = d.choice([("Average", "mean"), ("Max", "amax")])
    return Case(f"y=Global{op}Pool(a)", [d.images()], lambda t, a: getattr(a, name)((2, 3), True))


def resized(x: Tensor, mode: str, factor: float) -> Case:
    return Case(
        f'y=Resize<{_RESIZE_MODES[mode]}>(a,"",scales)',
        [x],
        lambda t, a: t.nn.functional.interpolate(a, scale_factor=factor, mode=mode),
        {"scales": [1.0, 1.0, factor, factor]},
        tolerance=_COORDINATE_TOLERANCE,
    )


def _resized_at_random(d: Draw, mode: str) -> Case:
    factor = d.choice(_FACTORS)
    # Where the scaled extent is not whole, ONNX and PyTorch disagree about the coordinates.
    return resized(d.images(block=1 if factor.is_integer() else 4), mode, factor)


@kind("resizing")
def resize_nearest(d: Draw) -> Case:
    return _resized_at_random(d, "nearest")


@kind("resizing")
def resize_linear(d: Draw) -> Case:
    return _resized_at_random(d, "bilinear")


@kind("resizing")
def resize_cubic(d: Draw) -> Case:
    return _resized_at_random(d, "bicubic")


@kind("earlier-forms")
def upsample(d: Draw) -> Case:
    return Case(
        "y=Upsample(a,scales)",
        [Tensor(d.images().shape, "f32")],
        lambda t, a: t.nn.functional.interpolate(a, scale_factor=2.0),
        {"scales": [1.0, 1.0, 2.0, 2.0]},
        opset=9,
    )


@kind("sampling")
def grid_sample(d: Draw) -> Case:
    n, _, height, width = shape = d.images().shape
    return Case(
        "y=GridSample(a,b)",
        [Tensor(shape, "f32"), Tensor([n, height, width, 2], "f32", -1, 1)],
        lambda t, a, b: t.nn.functional.grid_sample(a, b, align_corners=False),
        tolerance=_COORDINATE_TOLERANCE,
    )
