# RUN: %pytest %s
"""Inputs on which a fused attention could part from its primitives, each with a known result.
attention_property_test.py draws more."""

import numpy as np
import pytest
from onnx_text import parse, save

import warpsmith

pytestmark = pytest.mark.parametrize("target", ["sm_86", "sm_90a", "sm_120a"])

SOFTMAX = "kt = Transpose<perm=[0,1,3,2]>(k)  s = MatMul(q, kt)  t = Add(s, mask)  p = Softmax(t)"


@pytest.fixture
def attend(tmp_path, target):
    def attend(body, q, k, v, mask=None, **options):
        """The mask is a constant. `options` go to the compiler."""
        element = {"float16": "float16", "float32": "float"}[q.dtype.name]
        inputs = {"q": q, "k": k, "v": v}
        shapes = options.pop("shapes", None) or [list(x.shape) for x in inputs.values()]
        declared = ", ".join(f"{element}{s} {x}" for x, s in zip(inputs, shapes, strict=True))
        weights = {"zero": np.zeros((), q.dtype)} | ({} if mask is None else {"mask": mask})
        model = parse(f"g ({declared}) => ({element}[] y) {{ {body} }}", weights=weights)
        bundle = warpsmith.compile(save(model, tmp_path), target, **options)
        return warpsmith.load(bundle, "sim")(inputs)["y"]

    return attend


def numbered(keys, size, type):
    """Each row of V holds its own number."""
    return np.broadcast_to(np.arange(keys)[:, None], (1, 1, keys, size)).astype(type)


@pytest.mark.parametrize(("keys", "size"), [(3, 8), (3, 264), (1, 8)])
def test_a_nan_query_is_not_a_dead_row(attend, keys, size):
    """Only the first of these sizes is fused."""
    q, k = np.zeros((1, 1, 3, size), "f"), np.ones((1, 1, keys, size), "f")
    q[0, 0, 0, 0] = np.nan
    live = np.broadcast_to(np.array([[True], [False], [True]]), (3, keys))
    y = attend("y = Attention(q, k, v, mask)", q, k, numbered(keys, size, "f") + 1, live)
    np.testing.assert_allclose(y[0, 0, :, 0], [np.nan, 0, (keys + 1) / 2], 1e-6)


@pytest.mark.parametrize("type", [np.float16, np.float32])
def test_a_nan_guard_clears_weights_and_not_values(attend, type):
    q, k, v = np.zeros((1, 1, 4, 8), type), np.ones((1, 1, 3, 8), type), numbered(3, 8, type)
    q[0, 0, :3, 0] = np.nan, np.inf, -np.inf
    v[0, 0, 1, 5] = np.nan
    body = f"{SOFTMAX}  bad = IsNaN(p)  w = Where(bad, zero, p)  y = MatMul(w, v)"
    y = attend(body, q, k, v, np.zeros((4, 3), type))
    np.testing.assert_allclose(y[0, 0, :, 0], [0, 0, 0, 1], 1e-6)
    assert np.isnan(y[..., 5]).all()


@pytest.mark.parametrize(("type", "fill"), [(np.float16, -65504), (np.float32, -50000)])
@pytest.mark.parametrize("length", [4, 300])
def test_a_score_outweighs_a_finite_causal_mask(attend, type, fill, length):
    """In the second head the last key wins everywhere. The first averages up to the diagonal."""
    q, k = np.zeros((2, 1, 2, length, 8), type)
    q[..., 0], k[0, 1, -1, 0] = 4, 20000
    mask = np.triu(np.full((length, length), fill, type), 1)
    y = attend(f"{SOFTMAX}  y = MatMul(p, v)", q, k, numbered(length, 8, type).repeat(2, 1), mask)
    np.testing.assert_allclose(y[0, 0, :, 0], np.arange(length) / 2, 1e-3)
    np.testing.assert_allclose(y[0, 1, :, 0], length - 1, 1e-3)


def test_a_score_outweighs_finite_padding(attend):
    """The first sequence is whole. Of the two that are padded, the last has a key that wins."""
    q, k = np.zeros((2, 3, 2, 300, 8), np.float16)
    q[..., 0], k[2, :, -1, 0] = 4, 20000
    lengths = np.array([300, 100, 100]).reshape(3, 1, 1, 1)
    mask = np.where(np.arange(300) < lengths, 0, -65504).astype(np.float16)
    y = attend(f"{SOFTMAX}  y = MatMul(p, v)", q, k, 0 * k + numbered(300, 8, np.float16), mask)
    assert (y == np.array([149.5, 49.5, 299]).reshape(3, 1, 1, 1)).all()


def test_a_nan_under_a_finite_mask_reaches_every_query(attend):
    q, k = np.zeros((2, 1, 2, 300, 8), np.float16)
    v = numbered(300, 8, np.float16).repeat(2, 1)
    k[0, 0, -1, 0] = v[0, 1, -1, 0] = np.nan
    mask = np.triu(np.full((300, 300), -65504, np.float16), 1)
    y = attend(f"{SOFTMAX}  y = MatMul(p, v)", q, k, v, mask)
    assert np.isnan(y[0, 0]).all()
    assert np.isnan(y[0, 1, :, 0]).all()
    np.testing.assert_allclose(y[0, 1, :, 1], np.arange(300) / 2, 1e-3)


@pytest.mark.parametrize(
    ("type", "size"), [(np.float16, 1e4), (np.float32, 1e5), (np.float32, 1e18)]
)
def test_huge_scores_pick_one_key(attend, type, size):
    q, k = (np.random.default_rng(0).uniform(-1, 1, (2, 1, 1, 150, 64)) * size).astype(type)
    y = attend("y = Attention(q, k, v)", q, k, numbered(150, 8, type))
    best = (q.astype("d") @ k.astype("d").swapaxes(-1, -2)).argmax(-1)
    np.testing.assert_allclose(y[..., 0], best, 1e-6)


def test_scaled_factors_whose_plain_product_overflows(attend):
    q, k = np.full((2, 1, 1, 3, 8), 2.0**63, "f")
    k[0, 0, 1] *= 1.5
    body = """c = Constant<value_float=0.25>()  a = Mul(q, c)  b = Mul(k, c)
        bt = Transpose<perm=[0,1,3,2]>(b)  s = MatMul(a, bt)  p = Softmax(s)  y = MatMul(p, v)"""
    np.testing.assert_allclose(attend(body, q, k, numbered(3, 8, "f") ** 2), 1, 1e-6)


def test_heads_of_160_with_a_dynamic_length(attend):
    q, k = np.zeros((38, 16, 2, 160), np.float16), np.zeros((38, 4, 2, 160), np.float16)
    shapes = "[38,16,s,160]", "[38,4,s,160]", "[38,4,s,160]"
    v = k + numbered(2, 160, np.float16)
    y = attend("y = Attention<is_causal=1>(q, k, v)", q, k, v, shapes=shapes)
    assert (y == np.array([[0], [0.5]])).all()
