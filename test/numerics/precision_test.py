# RUN: %pytest %s
"""`--precision` takes effect or says why not, and never loses range without a fault."""

import numpy as np
import pytest
from simulated import TARGETS, Simulated

F16 = "--precision", "f16"
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(5, 32)).astype(np.float32)
W = (RANDOM.normal(size=(32, 32)) / 6).astype(np.float32)
TWO_LAYERS = """(float[5, 32] x) => (float[] y) {
  p = MatMul(x, first)
  ["hidden"] h = Add(p, bias)
  y = MatMul(h, second)
}"""


def assert_close(actual, expected):
    """Row by row, as their sizes may differ."""
    expected = expected.astype(np.float64)
    errors = np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    assert errors.max() < 2e-3


def multiplies_f16(model):
    return ".f16.f16" in model.emit("ptx")


@pytest.mark.parametrize("target", TARGETS)
def test_an_overflow_is_a_fault(tmp_path, target):
    weights = {"first": W, "bias": X[0], "second": W}
    model = Simulated(tmp_path, TWO_LAYERS, *F16, target=target, weights=weights)
    assert_close(model(x=X)["y"], (X @ W + X[0]) @ W)
    message = model.fault(x=X * 1e6)
    assert "node 'hidden' holds" in message
    assert "overflows under --precision f16" in message


@pytest.mark.parametrize(("gain", "checks"), [(1, 0), (3e3, 1)])
def test_a_norm_and_the_weights_after_it_prove_the_range(tmp_path, gain, checks):
    graph = """(float[5, 32] x) => (float[] y) {
      n = LayerNormalization(x, gain)
      p = MatMul(n, w)
      h = Gelu(p)
      y = MatMul(h, w)
    }"""
    w = np.abs(W) * 8 * np.sign(X[0])[:, None]
    model = Simulated(tmp_path, graph, *F16, weights={"gain": np.full(32, gain, "f"), "w": w})
    assert model.emit("fused").count("graph.check") == checks
    if checks:
        assert "overflows under --precision f16" in model.fault(x=X)


def test_the_largest_f32_overflows_bf16(tmp_path):
    graph = "(float[5, 32] x) => (float[] y) { y = MatMul(x, w) }"
    model = Simulated(tmp_path, graph, "--precision", "bf16", weights={"w": W * 1e-3})
    message = model.fault(x=np.full_like(X, np.finfo(np.float32).max))
    assert "overflows under --precision bf16" in message


def test_infinities_and_nans_are_no_faults(tmp_path):
    model = Simulated(tmp_path, TWO_LAYERS, *F16, weights={"first": W, "bias": X[0], "second": W})
    x = X.copy()
    x[0, 0], x[1, 1] = np.inf, np.nan
    assert np.isfinite(model(x=x)["y"]).all(1).tolist() == [False, False, True, True, True]


def test_a_models_own_f16_may_overflow(tmp_path):
    graph = """(float[5, 32] x, float16[2] h) => (float[] y, float16[] z) {
      y = MatMul(x, w)
      z = Add(h, h)
    }"""
    out = Simulated(tmp_path, graph, *F16, weights={"w": W})(x=X, h=np.float16([6e4, 1]))
    assert out["z"].tolist() == [np.inf, 2]


def test_rows_of_any_size(tmp_path):
    graph = "(float[5, 32] x) => (float[] y) { p = MatMul(x, w)\nh = Relu(p)\ny = MatMul(h, w) }"
    model = Simulated(tmp_path, graph, *F16, weights={"w": W})
    x = X * np.float32([[1e-30], [1e-7], [1], [1e6], [1e30]])
    assert multiplies_f16(model)
    assert_close(model(x=x)["y"], np.maximum(x.astype(np.float64) @ W, 0) @ W)


def test_two_inputs_of_any_size(tmp_path):
    graph = "(float[5, 32] a, float[32, 32] b) => (float[] y) { y = MatMul(a, b) }"
    y = Simulated(tmp_path, graph, *F16)(a=X * 1e9, b=W * 1e-12)["y"]
    assert_close(y, X @ W * 1e-3)


@pytest.mark.parametrize(("gain", "scale"), [(1e4, 1e-4), (1, 1e-9)])
def test_only_the_factor_is_narrowed(tmp_path, gain, scale):
    graph = """(float[5, 32] x) => (float[] y) {
      n = LayerNormalization(x, gain)
      p = MatMul(n, first)
      h = Mul(p, scale)
      y = MatMul(h, second)
    }"""
    weights = {"gain": np.full(32, gain, np.float32), "scale": np.float32(scale)}
    y = Simulated(tmp_path, graph, *F16, weights=weights | {"first": W * 20, "second": W})(x=X)["y"]
    unit = (X - X.mean(1, keepdims=True)) / X.std(1, keepdims=True)
    assert_close(y, unit * gain @ (W * 20) * scale @ W)


def test_tiny_weights_stay_wide_with_a_note(tmp_path):
    graph = '(float[5, 32] x) => (float[] y) { ["small"] y = MatMul(x, w) }'
    model = Simulated(tmp_path, graph, *F16, weights={"w": W * 1e-8})
    assert "node 'small' stays f32: its factors may be too small for f16" in model.notes
    assert_close(model(x=X)["y"], X @ W * 1e-8)


def test_a_product_that_a_constant_amplifies_stays_wide(tmp_path):
    graph = "(float[5, 32] x) => (float[] y) { p = MatMul(x, w)\ny = Mul(p, gain) }"
    gain = np.float32([1e8, 1] * 16)
    model = Simulated(tmp_path, graph, *F16, weights={"w": W / gain, "gain": gain})
    assert "stays f32" in model.notes
    assert_close(model(x=X)["y"], X @ W)


@pytest.mark.parametrize(
    ("nodes", "x", "factor"),
    [
        ("h = Exp(x)", X - 25, np.exp),
        ("h = Sigmoid(x)", X - 25, lambda x: 1 / (1 + np.exp(-x))),
        ("h = Concat<axis=0>(w, x)", X * 1e-8, lambda x: np.concatenate([W, x])),
    ],
)
def test_a_factor_that_can_be_tiny_keeps_its_range(tmp_path, nodes, x, factor):
    graph = f"(float[5, 32] x) => (float[] y) {{ {nodes}\ny = MatMul(h, w) }}"
    y = Simulated(tmp_path, graph, *F16, weights={"w": W})(x=x)["y"]
    assert_close(y, factor(x.astype(np.float64)) @ W)


def test_a_gate_after_a_norm_needs_no_scaling(tmp_path):
    graph = """(float[5, 32] x) => (float[] y) {
      n = LayerNormalization(x, gain)
      gate = Sigmoid(n)
      h = Mul(n, gate)
      y = MatMul(h, w)
    }"""
    model = Simulated(tmp_path, graph, *F16, weights={"gain": np.ones(32, "f"), "w": W})
    assert "bitcast" not in model.emit("fused")


def test_a_factors_other_readers_see_all_its_bits(tmp_path):
    graph = """(float[5, 32] x) => (float[] y, float[] logs) {
      p = Softmax(x)
      y = MatMul(p, w)
      logs = Log(p)
    }"""
    x = X.astype(np.float64) * 8
    logs = Simulated(tmp_path, graph, *F16, weights={"w": W})(x=X * 8)["logs"]
    np.testing.assert_allclose(logs, x - np.log(np.exp(x).sum(1, keepdims=True)), atol=1e-4)


def test_a_table_of_angles_is_not_narrowed(tmp_path):
    graph = """(int64[2] at) => (float[] y) {
      angles = Gather(table, at)
      h = Sin(angles)
      y = MatMul(h, w)
    }"""
    table = np.outer(np.arange(512), np.linspace(0.1, 1, 32)).astype(np.float32)
    y = Simulated(tmp_path, graph, *F16, weights={"table": table, "w": W})(at=[333, 501])["y"]
    assert_close(y, np.sin(table[[333, 501]]) @ W)


def test_what_decides_is_not_narrowed(tmp_path):
    graph = """(int64[5] at, float[5, 32] x) => (int64[] ids, float[] f, float[] y) {
      rows = Gather(table, at)
      ids = Cast<to=7>(rows)
      sum = Add(rows, x)
      f = Floor(sum)
      y = MatMul(sum, w)
    }"""
    table = np.arange(32000, dtype=np.float32).reshape(1000, 32)
    model = Simulated(tmp_path, graph, "--precision", "bf16", weights={"table": table, "w": W})
    out = model(at=np.arange(995, 1000), x=X)
    np.testing.assert_array_equal(out["ids"], table[995:])
    np.testing.assert_array_equal(out["f"], np.floor(table[995:] + X))


def test_pixels_are_activations(tmp_path):
    graph = "(uint8[5, 32] x) => (float[] y) { f = Cast<to=1>(x)\ny = MatMul(f, w) }"
    model, x = Simulated(tmp_path, graph, *F16, weights={"w": W}), RANDOM.integers(0, 256, (5, 32))
    assert multiplies_f16(model)
    assert_close(model(x=x.astype(np.uint8))["y"], x @ W)


@pytest.mark.parametrize(
    ("graph", "note"),
    [
        ("(float[4] x) => (float[] y) { y = Relu(x) }", "the model has no f32 product"),
        (
            "(int64[5, 32] x) => (float[] y) { f = Cast<to=1>(x)\ny = MatMul(f, w) }",
            "it multiplies positions or counts",
        ),
    ],
)
def test_it_says_why_it_has_no_effect(tmp_path, graph, note):
    assert note in Simulated(tmp_path, graph, *F16, weights={"w": W}).notes
