# RUN: %pytest %s
"""Loops that run as one kernel, against the reference."""

import re

import numpy as np
import pytest
from commands import warpsmith

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@pytest.fixture
def layer(model):
    def make(op, width, batch, *, steps=3, type="float", sides=1):
        def draw(*shape):
            values = np.random.default_rng(shape).uniform(-1, 1, shape) / width**0.5
            return values.astype("f2" if type == "float16" else "f4")

        direction = "bidirectional" if sides == 2 else "forward"
        resets = ", linear_before_reset=1" * (op == "GRU")
        graph = f"""({type}[{steps}, {batch}, 4] x) => (y, last) {{
            y, last = {op}<hidden_size={width}, direction="{direction}"{resets}>(x, w, r) }}"""
        rows = GATES[op] * width
        return model(graph, w=draw(sides, rows, 4), r=draw(sides, rows, width))

    return make


@pytest.mark.parametrize(
    ("op", "width", "batch", "options", "force"),
    [
        ("LSTM", 32, 1, {}, "kept-cluster1-parts8-units1-samples1x1"),
        ("LSTM", 64, 3, {"sides": 2}, "kept-cluster2-parts4-units2-samples1x2"),
        ("LSTM", 256, 1, {"type": "float16", "steps": 2}, "kept-cluster8-parts16-units1"),
        ("GRU", 70, 5, {"type": "float16", "sides": 2}, "kept-cluster4-parts8-units1-samples1x4"),
        ("RNN", 13, 37, {}, "kept-cluster1-parts2-units2-samples4x4"),
        ("RNN", 1, 1, {}, "kept"),
        ("GRU", 22, 9, {}, "kept-cluster1-parts2-units2-samples2x2"),
        ("LSTM", 64, 19, {"type": "float16"}, "mma-cluster1-units2-samples1x16"),
        ("LSTM", 256, 2, {"type": "float16", "steps": 2}, "mma-cluster8-units1"),
        ("GRU", 70, 33, {"type": "float16", "sides": 2}, "mma-cluster4-units1-samples1x32"),
        ("RNN", 13, 5, {"type": "float16"}, "mma-cluster1-units1"),
        ("LSTM", 128, 9, {"type": "float16"}, "mma-cluster1-units4-samples1x8"),
        ("LSTM", 512, 3, {"type": "float16", "steps": 2}, "mma-cluster8-units2-samples1x8"),
        ("LSTM", 50, 3, {"sides": 2}, "streamed-parts8-units1-samples1x2"),
        ("RNN", 72, 2, {"type": "float16"}, "streamed-parts16-units4-samples1x1"),
    ],
)
def test_forms(layer, op, width, batch, options, force):
    layer(op, width, batch, **options).check(f"recurrence-{force}")


@pytest.mark.parametrize(("target", "widest"), [("sm_86", 256), ("sm_90a", 512)])
def test_only_a_wider_layer_stays_a_loop(layer, target, widest):
    layer("RNN", widest, 1, steps=2).check("recurrence", target=target)
    path = layer("RNN", widest + 1, 1).path
    assert "graph.loop" in warpsmith("compile", path, "--target", target, "--emit", "fused")


@pytest.mark.parametrize(("op", "width"), [("LSTM", 256), ("GRU", 160), ("RNN", 272)])
@pytest.mark.parametrize("sides", [1, 2])
def test_few_samples_take_one_kernel_for_each_step(layer, op, width, sides):
    wide = layer(op, width, 2, steps=2, sides=sides)
    fused = warpsmith("compile", wide.path, "--target", "sm_86", "--emit", "fused")
    step = fused.partition("func.func private")[2]
    assert re.findall(r"graph\.(rows|matmul|fused_region|gated)\(", step) == ["rows"]
    wide.check("portable", target="sm_86")


@pytest.mark.parametrize(("type", "stored"), [("float", "f4"), ("float16", "f2")])
def test_a_layer_is_its_projection_and_one_kernel(model, type, stored):
    w, r = np.random.default_rng(0).uniform(-0.3, 0.3, (2, 1, 64, 16)).astype(stored)
    graph = f"""({type}[4,2,16] x) => (z) {{
        y = LSTM<hidden_size=16>(x, w, r)  z = Transpose<perm=[0,2,1,3]>(y) }}"""
    lstm = model(graph, w=w, r=r)
    assert "graph.rows" not in warpsmith("compile", lstm.path, "--emit", "fused")
    lstm.check("recurrence")


def test_gates_saturate(model):
    """The first step of this layer is the sigmoid of its input."""
    x = np.float32([-np.inf, -200, -88, -87, -20, 0, 20, 200, np.inf, np.nan])
    graph = """(float[1,10,1] x) => (y) {
        y = RNN<hidden_size=1, activations=["Sigmoid"]>(x, w, r) }"""
    ones = np.ones((1, 1, 1), "f")
    y = model(graph, w=ones, r=ones).run("recurrence", x=x.reshape(1, 10, 1))["y"]
    np.testing.assert_allclose(y.ravel(), 1 / (1 + np.exp(-np.float64(x))), rtol=1e-6, atol=1e-44)


def test_a_body_that_would_be_copied_without_end_stays_a_loop(model):
    stages = " ".join(
        f"""a{i}, b{i} = Split<num_outputs=2>(h{i})  turned{i} = Concat<axis=0>(b{i}, a{i})
        h{i + 1} = Add(h{i}, turned{i})"""
        for i in range(24)
    )
    graph = f"""(float[3, 7] x, float[7] first) => (last) {{
        last = Scan<num_scan_inputs=1, body=step (h0, row) => (h24) {{ {stages} }}>(first, x) }}"""
    assert "graph.loop" in warpsmith("compile", model(graph).path, "--emit", "graph")


SCAN = """({0}[{1}, {2}] x, {0}[{2}] first) => (last, y) {{
    last, y = Scan<num_scan_inputs=1, scan_input_directions=[1], body=step (sum, row) => (next, out)
        {{ both = Add(sum, row)  next = Neg(both)  out = Max(sum, row) }}>(first, x) }}"""


@pytest.mark.parametrize(
    ("type", "steps", "shape", "vector"),
    [
        ("float", 5, "3, 44", 4),
        ("float16", 9, "1032", 8),
        ("int64", 37, "131", 1),
        ("int8", 4, "1", 1),
    ],
)
def test_scans(model, type, steps, shape, vector):
    model(SCAN.format(type, steps, shape)).check(f"recurrence-vector{vector}")


@pytest.mark.parametrize("steps", [0, 1, 35])
def test_a_scan_of_any_length(model, steps):
    x, first = np.arange(steps * 12, dtype=np.float32).reshape(steps, 12), np.ones(12, np.float32)
    outputs = model(SCAN.format("float", "t", "n")).run("recurrence", x=x, first=first)
    for step, row in enumerate(x[::-1]):
        assert (outputs["y"][step] == np.maximum(first, row)).all()
        first = -(first + row)
    assert (outputs["last"] == first).all()


def test_a_loop_without_rounds_fails_no_check_of_its_weights(model):
    loop = model(
        """(float[2,4] x, int64 n, int64 j) => (z) <bool always = {1}> {
        z = Loop<body = step(int64 i, bool c, float[2,4] a) => (next, p) {
            next = Identity(c)  v = Gather(w, j)  p = MatMul(a, v) }>(n, always, x) }""",
        w=np.ones((3, 4, 4), "f"),
    )
    x = np.ones((2, 4), "f")
    assert (loop.run("native", x=x, n=np.int64(0), j=np.int64(9))["z"] == x).all()


def test_a_narrowed_product_takes_the_result_of_a_layer(model):
    weights = np.random.default_rng(0).uniform(-0.3, 0.3, (2, 1, 64, 16)).astype("f")
    model(
        """(float[4,2,16] x) => (z) <int64[1] side = {1}> {
        y = LSTM<hidden_size=16>(x, w, r)  q = Squeeze(y, side)
        z = LSTM<hidden_size=16>(q, w, r) }""",
        w=weights[0],
        r=weights[1],
    ).check("native", "--precision", "bf16")
