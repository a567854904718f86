# RUN: %pytest %s
"""A tensor that decides something has one value, whatever fuses."""

import numpy as np
import pytest
from commands import warpsmith
from simulated import TARGETS, Simulated

THIRD = {"third": np.float16(1 / 3), "last": np.array([-1])}


def rows(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float16)


@pytest.mark.parametrize("target", TARGETS)
def test_argmax_of_a_computed_row_that_takes_several_kernels(tmp_path, target):
    graph = """(float16[1, 131072] x) => (int64[] y) {
      scaled = Mul(x, third)
      y = ArgMax<axis=1>(scaled)
    }"""
    x = rows(1, 131072)
    x[0, 500] = 10
    assert Simulated(tmp_path, graph, target=target, weights=THIRD)(x=x)["y"] == 500


# The transposes put the comparison in another kernel than the maximum.
@pytest.mark.parametrize(
    ("work", "expected"),
    [
        ("y = Equal(a, top)", lambda a, top: a == top),
        ("d = Sub(a, top)\ny = Less(d, zero)", lambda a, top: a < top),
        ("q = Div(a, top)\nf = Floor(q)\ny = Greater(f, zero)", lambda a, top: a / top >= 1),
        ("d = Sub(top, a)\nr = Sqrt(d)\ny = IsNaN(r)", lambda a, top: np.zeros(a.shape, bool)),
    ],
)
def test_a_row_meets_its_own_maximum(tmp_path, work, expected):
    graph = f"""(float16[8, 40] x) => (bool[] y) {{
      scaled = Mul(x, third)
      tops = ReduceMax(scaled, last)
      top = Transpose(tops)
      a = Transpose(scaled)
      {work}
    }}"""
    x = rows(8, 40)
    a = (x * THIRD["third"]).T
    y = Simulated(tmp_path, graph, weights=THIRD | {"zero": np.float16(0)})(x=x)["y"]
    np.testing.assert_array_equal(y, expected(a, a.max(0)))


def test_an_overflow_is_infinite_for_the_device_and_for_the_reference(tmp_path):
    graph = "(float16[2] x) => (bool[] y) { p = Mul(x, x)\ny = IsInf(p) }"
    model = Simulated(tmp_path, graph)
    assert model(x=np.float16([300, 200]))["y"].tolist() == [True, False]
    assert "PASS" in warpsmith("check", model.path, "--inputs", tmp_path / "inputs")


def test_a_product_that_is_stored_and_compared(tmp_path):
    graph = """(float16[16, 32] x) => (float16[] p, bool[] y) {
      p = MatMul(x, w)
      y = GreaterOrEqual(p, one)
    }"""
    x, w = np.zeros((16, 32), np.float16), np.ones((32, 8), np.float16)
    x[:, :2] = 1, -(2.0**-13)
    out = Simulated(tmp_path, graph, weights={"w": w, "one": np.float16(1)})(x=x)
    assert (out["p"] == 1).all()
    assert out["y"].all()


def test_a_decision_does_not_depend_on_what_fuses(tmp_path):
    graph = """(float16[64, 64] x, int64[64] order) => (int32[] y) {{
      p = MatMul(x, w)
      moved = {}
      scaled = Mul(moved, third)
      y = Cast<to=6>(scaled)
    }}"""
    weights, inputs = THIRD | {"w": rows(64, 64) * 16}, {"x": rows(64, 64), "order": np.arange(64)}
    fused, stored = (
        Simulated(tmp_path / move[:6], graph.format(move), weights=weights)(**inputs)["y"]
        for move in ["Identity(p)", "Gather(p, order)"]
    )
    np.testing.assert_array_equal(fused, stored)


def test_an_overflow_further_back_is_seen(tmp_path):
    graph = "(float16[2] x) => (bool[] y) { p = Mul(x, x)\nq = Mul(p, third)\ny = IsInf(q) }"
    y = Simulated(tmp_path, graph, weights=THIRD)(x=np.float16([300, 200]))["y"]
    assert y.tolist() == [True, False]


def test_a_leaky_relu_decides_nothing(tmp_path):
    graph = "(float16[2] x) => (float16[] y) { p = Mul(x, third)\ny = LeakyRelu(p) }"
    assert "graph.decides" not in Simulated(tmp_path, graph, weights=THIRD).emit("fused")
