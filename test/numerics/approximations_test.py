# RUN: %pytest %s
"""An approximation may cost last bits, never range or sign."""

import ml_dtypes
import numpy as np
import pytest
from simulated import FLOATS, TARGETS, Simulated

BF16 = ml_dtypes.bfloat16
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def spread(dtype, step=7):
    """Values of every exponent, both infinities and NaNs."""
    bits = np.arange(0, 1 << 16, step, dtype=np.uint16).view(dtype)
    limits = ml_dtypes.finfo(dtype)
    return np.append(bits, np.array([np.inf, -np.inf, limits.max, -88, -90, 88], dtype))


def assert_last_bits(actual, exact, dtype):
    limits = ml_dtypes.finfo(dtype)
    rounded = exact.astype(dtype).astype(np.float64)
    np.testing.assert_allclose(
        actual.astype(np.float64), rounded, 2 * float(limits.eps), float(limits.smallest_subnormal)
    )


@pytest.mark.parametrize("dtype", [np.float16, BF16])
def test_functions_over_the_whole_type(tmp_path, dtype):
    graph = f"""({FLOATS[dtype][0]}[n] x) => (bool[] e, bool[] r, bool[] s, bool[] t, bool[] g) {{
      e = Exp(x)
      r = Reciprocal(x)
      s = Sqrt(x)
      t = Tanh(x)
      g = Sigmoid(x)
    }}""".replace("bool", FLOATS[dtype][0])
    model = Simulated(tmp_path, graph)
    assert "ex2.approx" in model.emit("ptx")
    x = spread(dtype)
    out, wide = model(x=x), x.astype(np.float64)
    exact = {"e": np.exp(wide), "r": 1 / wide, "s": np.sqrt(wide), "t": np.tanh(wide)}
    # As in f32, the exponential overflows just under -88.7.
    exact["g"] = 1 / (1 + np.exp(-wide).astype(np.float32).astype(np.float64))
    for name, values in exact.items():
        assert_last_bits(out[name], values, dtype)


@pytest.mark.parametrize("target", TARGETS)
def test_quotients_of_any_two_sizes(tmp_path, target):
    graph = "(bfloat16[n, 1] a, bfloat16[m] b) => (bfloat16[] y) { y = Div(a, b) }"
    a, b = spread(BF16, 509)[:, None], spread(BF16, 257)
    y = Simulated(tmp_path, graph, target=target)(a=a, b=b)["y"]
    assert_last_bits(y, a.astype(np.float64) / b.astype(np.float64), BF16)


@pytest.mark.parametrize("divisor", [3e38, 1e-39])
def test_a_constant_divisor_without_a_reciprocal(tmp_path, divisor):
    graph = "(float[2] x) => (float16[] y) { q = Div(x, c)\ny = Cast<to=10>(q) }"
    c = np.float32(divisor)
    y = Simulated(tmp_path, graph, weights={"c": c})(x=np.float32([c, 0]))["y"]
    assert y.tolist() == [1, 0]


def test_a_quotient_of_huge_terms(tmp_path):
    graph = """(float[3] x) => (float16[] y) <float one = {1}> {
      e = Exp(x)
      d = Add(e, one)
      q = Div(e, d)
      y = Cast<to=10>(q)
    }"""
    assert Simulated(tmp_path, graph)(x=np.float32([87.5, 88.7, 0]))["y"].tolist() == [1, 1, 0.5]


def test_a_softmax_keeps_its_smallest_shares(tmp_path):
    x = np.array([[0, -88, -91, -1, -np.inf, -60, -2, -120]], BF16)
    y = Simulated(tmp_path, "(bfloat16[1, 8] x) => (bfloat16[] y) { y = Softmax(x) }")(x=x)["y"]
    powers = np.exp(x.astype(np.float64))
    assert_last_bits(y, powers / powers.sum(), BF16)
    assert y[0, 2] > 0


@pytest.mark.parametrize("to", [1, 10])
def test_equal_products_cancel(tmp_path, to):
    graph = f"""(float[64] a, float[64] b) => ({"float" if to == 1 else "float16"}[] y) {{
      aa = Mul(a, a)
      bb = Mul(b, b)
      d = Sub(aa, bb)
      r = Sqrt(d)
      y = Cast<to={to}>(r)
    }}"""
    a = np.random.default_rng(0).normal(size=64).astype(np.float32)
    assert not Simulated(tmp_path, graph)(a=a, b=a)["y"].any()


def test_equal_numbers_are_their_own_mean(tmp_path):
    graph = "(float16[n, 7] x) => (float16[] y) { y = LayerNormalization<epsilon=1e-20>(x, g) }"
    x = np.repeat(np.linspace(1, 900, 200, dtype=np.float16)[:, None], 7, 1)
    assert not Simulated(tmp_path, graph, weights={"g": np.ones(7, np.float16)})(x=x)["y"].any()


def test_what_an_f32_sum_leaves_is_accurate_before_a_cast(tmp_path):
    graph = """(float[64] x) => (float16[] y) <float one = {1}> {
      t = Erf(x)
      d = Sub(one, t)
      y = Cast<to=10>(d)
    }"""
    x = np.full(64, 2.5, np.float32)
    np.testing.assert_allclose(Simulated(tmp_path, graph)(x=x)["y"], 4.0695e-4, 2e-3)


def test_a_scale_stays_in_front_of_a_product_that_would_overflow(tmp_path):
    graph = """(float[2, 8] x) => (float[] y) <float c = {0.001953125}> {
      small = Mul(x, c)
      y = MatMul(small, w)
    }"""
    model = Simulated(tmp_path, graph, weights={"w": np.ones((8, 8), np.float32)})
    assert (model(x=np.full((2, 8), 2.0**127, np.float32))["y"] == 2.0**121).all()


def test_rewrites_keep_range_and_sign(tmp_path):
    graph = """(float[2] x) => (float[] p, float[] r) <float minus = {-2}, float zero = {0}> {
      p = Pow(x, minus)
      s = Add(x, zero)
      r = Reciprocal(s)
    }"""
    out = Simulated(tmp_path, graph)(x=np.float32([1e20, -0.0]))
    np.testing.assert_allclose(out["p"][0], 1e-40, 1e-3)
    assert out["r"][1] == np.inf
