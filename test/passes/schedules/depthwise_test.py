# RUN: %pytest %s
"""Depthwise convolutions in the stencil form of the rows schedule, against the reference."""

import numpy as np
import pytest
from simulated import TARGETS

TYPES = {"float16": "f2", "float": "f4", "double": "f8"}


def draw(*shape, type="f2"):
    return np.random.default_rng(shape).normal(size=shape).astype(type)


def attributes(**given):
    return ", ".join(f"{name}={value}" for name, value in given.items())


@pytest.fixture
def layer(model):
    """A convolution of a channels-last `x`, with `ending` from its result `c` to `outputs`."""

    def make(shape, taps, *, type="float16", times=1, ending="y = Relu(c)", outputs="y", **given):
        rank, channels = len(taps), shape[-1]
        given.setdefault("pads", [tap // 2 for tap in taps] * 2)
        graph = f"""({type}[{",".join(map(str, shape))}] x) => ({outputs}) {{
            planes = Transpose<perm={[0, rank + 1, *range(1, rank + 1)]}>(x)
            filters = CastLike(w, x)  bias = CastLike(b, x)
            sums = Conv<{attributes(group=channels, **given)}>(planes, filters, bias)
            c = Transpose<perm={[0, *range(2, rank + 2), 1]}>(sums)
            {ending} }}"""
        weights = draw(channels * times, 1, *taps, type=TYPES.get(type, "f4"))
        bias = draw(channels * times, type=weights.dtype)
        return model(graph, w=weights, b=bias).fuses_to("rows")

    return make


CASES = [
    ([2, 9, 14, 16], [7, 7], {}, "2wide-2x7"),
    ([3, 7, 7, 8], [7, 7], {}, "1wide-7x7"),
    ([1, 8, 8, 8], [9, 9], {}, "4wide-2x4-9taps"),
    ([1, 11, 15, 24], [3, 3], {}, "4wide-4x4"),
    ([2, 15, 13, 16], [3, 3], {"strides": [2, 2], "pads": [0, 0, 1, 1]}, "4wide-1x2"),
    ([1, 16, 15, 8], [5, 5], {"strides": [2, 2], "type": "bfloat16"}, "2wide-2x4"),
    ([1, 13, 15, 8], [3, 3], {"dilations": [2, 3], "type": "float"}, "4wide-2x2"),
    (
        [1, 11, 17, 4],
        [3, 2],
        {"strides": [2, 3], "dilations": [4, 2], "pads": [5, 0, 2, 3]},
        "4wide",
    ),
    ([1, 9, 9, 3], [3, 3], {"pads": [0] * 4}, "1wide-4x4"),
    ([1, 8, 8, 6], [3, 3], {"times": 2}, "4wide-2x2"),
    ([1, 8, 8, 4], [3, 3], {"times": 3}, "4wide-2x2"),
    ([1, 8, 8, 1], [3, 3], {}, "1wide"),
    ([2, 8, 6, 8], [5, 1], {}, "2wide-4"),
    ([2, 45, 16], [31], {}, "2wide-8"),
    ([1, 40, 8], [150], {"pads": [149, 0]}, "2wide-8-15taps"),
    ([1, 5, 6, 7, 8], [3, 3, 3], {}, "2wide-2x7"),
    ([1, 5, 6, 7, 8], [3, 3, 3], {"strides": [2, 1, 1]}, "4wide-2x2"),
    ([1, 3, 4, 4, 4], [5, 5, 5], {}, "2wide-2x2-25taps"),
    ([2, 5, 4, 128], [3, 3], {}, "2wide-2x2"),
]


@pytest.mark.parametrize(("shape", "taps", "given", "form"), CASES)
def test_layer(layer, shape, taps, given, form):
    layer(shape, taps, **given).check(f"rows-stencil-{form}")


@pytest.mark.parametrize("target", TARGETS)
def test_epilogue_with_a_residual_and_two_results(layer, target):
    ending = "gate = Sigmoid(c)  y = Mul(c, gate)  z = Add(y, x)"
    made = layer([2, 7, 10, 16], [5, 5], ending=ending, outputs="y, z")
    made.check("rows-stencil-2wide-2x4", target=target)


@pytest.mark.parametrize("shape", [(2, 9, 15), (1, 4, 8), (3, 3, 20), (1, 9, 5), (1, 1, 1)])
def test_dynamic_images_may_be_smaller_than_a_patch(layer, shape):
    made = layer(["n", "h", "w", 8], [3, 3], strides=[1, 2])
    made.check("rows-stencil-4wide-4x4", x=draw(*shape, 8))


def test_transposed(model):
    graph = """(float16[1,8,6,7] x) => (y) {
        y = ConvTranspose<group=8, strides=[2,2], pads=[1,1,1,1]>(x, w) }"""
    model(graph, w=draw(8, 1, 4, 4)).check("rows")


def test_filters_side_by_side_over_a_computed_input(model):
    """The padding is zero, whatever the input's formula would give there."""
    graph = """(float16[2,8,9,9] x, float16[8,1,3,3] v) => (y) {
        shifted = Add(x, one)
        a = Conv<group=8, pads=[1,1,1,1]>(shifted, w)
        b = Conv<group=8, pads=[2,2,2,2], dilations=[2,2]>(x, v)
        y = Mul(a, b) }"""
    made = model(graph, w=draw(8, 1, 3, 3), one=np.float16(1)).fuses_to("rows")
    made.check("rows-stencil-1wide-2x1")


@pytest.mark.parametrize(
    ("taps", "given"),
    [([2, 2], {"strides": [2, 2], "pads": [0] * 4}), ([3, 3], {"type": "double"})],
)
def test_other_forms_take_what_is_no_stencil(layer, taps, given):
    layer([1, 6, 6, 8], taps, **given).check("rows")
