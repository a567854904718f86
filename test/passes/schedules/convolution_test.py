# RUN: %pytest %s
"""Convolutions in each schedule, on the simulator, against the reference evaluator."""

import numpy as np
import pytest

# The targets and schedules that fetch windows by TMA, and those that do without it.
BY_TMA = [("sm_90a", "wgmma"), ("sm_100a", "tcgen05"), ("sm_120a", "tma")]
ALL = [*BY_TMA, ("sm_86", "multistage"), ("sm_90a", "generic")]


def draw(*shape, type="f2"):
    return (np.random.default_rng(shape).normal(size=shape) / np.prod(shape[1:]) ** 0.5).astype(
        type
    )


def channels_last(shape, body, type="float16"):
    """`body` makes `b` from `a`, whose channels come first."""
    spatial = list(range(1, len(shape) - 1))
    first, last = [0, len(shape) - 1, *spatial], [0, *(axis + 1 for axis in spatial), 1]
    extents = ",".join(map(str, shape))
    nodes = f"a = Transpose<perm={first}>(x) {body} y = Transpose<perm={last}>(b)"
    return f"({type}[{extents}] x) => (y) {{ {nodes} }}"


def convolution(model, shape, filters, attributes):
    body = f"c = Conv<{attributes}>(a, w, bias) b = Relu(c)"
    return model(channels_last(shape, body), w=draw(*filters), bias=draw(filters[0]))


PADDED = "pads=[1,1,1,1]"
LAYERS = {
    "dense": ([3, 9, 7, 64], [72, 64, 3, 3], PADDED),
    "strided": ([2, 12, 11, 32], [64, 32, 3, 3], "pads=[0,2,1,0], strides=[2,3]"),
    "dilated, in narrow panels": ([1, 150, 48], [24, 48, 3], "pads=[4,4], dilations=[4]"),
    "volume": ([2, 4, 5, 6, 24], [16, 24, 2, 3, 1], "pads=[1,1,0,0,1,0], strides=[1,2,2]"),
    "odd channels": ([2, 6, 6, 21], [19, 21, 3, 3], PADDED),
    "stem": ([2, 19, 18, 3], [32, 3, 7, 7], "pads=[3,3,3,3], strides=[2,2]"),
    "wide groups": ([2, 5, 5, 128], [48, 64, 3, 3], f"{PADDED}, group=2"),
    "narrow groups": ([2, 5, 5, 128], [128, 4, 3, 3], f"{PADDED}, group=32"),
    "groups that do not pack evenly": ([2, 5, 5, 88], [88, 4, 3, 3], f"{PADDED}, group=22"),
}


@pytest.mark.parametrize(("target", "schedule"), ALL)
@pytest.mark.parametrize("layer", LAYERS)
def test_layer(model, layer, target, schedule):
    convolution(model, *LAYERS[layer]).check(schedule, target=target)


@pytest.mark.parametrize(
    "force",
    [
        "wgmma-cluster1x2",
        "wgmma-cluster2x1-swap",
        "wgmma-split3",
        "wgmma-64x32x256",
        "multistage-split4",
    ],
)
def test_configuration(model, force):
    convolution(model, [2, 9, 9, 96], [80, 96, 3, 3], PADDED).check(force)


def test_a_stage_of_three_taps(model):
    convolution(model, [2, 9, 9, 32], [32, 32, 3, 3], PADDED).check("wgmma-128x32x96")


@pytest.mark.parametrize(("target", "schedule"), ALL[:3])
def test_dynamic_extents(model, target, schedule):
    layer = convolution(model, ["n", "h", "w", 32], [16, 32, 3, 3], f"{PADDED}, strides=[2,2]")
    x = np.random.default_rng(0).normal(size=(3, 7, 10, 32)).astype("f2")
    layer.check(schedule, target=target, x=x)


def test_a_stride_that_no_tensor_map_has(model):
    convolution(model, [2, 100, 64], [16, 64, 3], "strides=[9]").check("multistage")


@pytest.mark.parametrize("schedule", ["wgmma", "multistage"])
@pytest.mark.parametrize("channels", [3, 24, 96])
def test_an_infinity_reaches_only_its_own_windows(model, channels, schedule):
    graph = channels_last([1, 8, 8, channels], f"b = Conv<{PADDED}>(a, w)")
    x = np.ones((1, 8, 8, channels), "f2")
    x[0, 4, 4, 0] = np.inf
    y = model(graph, w=np.ones((8, channels, 3, 3), "f2")).run(schedule, x=x)["y"]
    expected = np.ones((1, 8, 8, 8), bool)
    expected[0, 3:6, 3:6] = False
    np.testing.assert_array_equal(np.isfinite(y), expected)


@pytest.mark.parametrize(
    ("target", "schedule"), [("sm_90a", "chainwgmma"), ("sm_120a", "chaintma"), ("sm_86", "chain")]
)
@pytest.mark.parametrize(("between", "filters", "force"), [(40, 136, ""), (200, 48, "-chunk64")])
def test_chain(model, between, filters, force, target, schedule):
    body = f"c = Conv<{PADDED}>(a, w, bias) d = Sigmoid(c) e = Conv(d, v) b = Relu(e)"
    weights = {
        "w": draw(between, 24, 3, 3),
        "bias": draw(between),
        "v": draw(filters, between, 1, 1),
    }
    x = np.random.default_rng(0).normal(size=(1, 23, 23, 24)).astype("f2")
    chained = model(channels_last(["n", 23, 23, 24], body), **weights)
    chained.fuses_to("fused_region", "prologue").check(schedule + force, target=target, x=x)


@pytest.mark.parametrize(("target", "schedule"), ALL[:3])
def test_concat_in_place(model, target, schedule):
    body = f"""c = Conv<{PADDED}>(a, w) d = Conv<{PADDED}>(c, w) e = Concat<axis=1>(d, a, c)
               b = Conv<{PADDED}>(e, v)"""
    joined = model(channels_last([2, 6, 7, 32], body), w=draw(32, 32, 3, 3), v=draw(8, 96, 3, 3))
    joined.check(schedule, target=target)
