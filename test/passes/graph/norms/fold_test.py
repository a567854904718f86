# RUN: %pytest %s
"""Which spellings and uses of a norm fold, and that folding changes no result."""

import numpy as np
import pytest
from onnx_text import parse, save
from oracle import evaluate, opt

WIDTH = 320
RMS = "n = RMSNormalization(x, gain)"
LAYER = "n = LayerNormalization(x, gain, shift)"
PROJECT = "y = MatMul(n, up)"
UNIT = """f = Cast<to=1>(x) s = Mul(f, f) m = ReduceMean(s, last) e = Add(m, epsilon)
    r = Sqrt(e) i = Reciprocal(r) u = Mul(f, i)"""

# What follows the product `x`, and whether the norm folds.
CASES = {
    "rms": (f"{RMS} {PROJECT}", True),
    "layer": (f"{LAYER} p = MatMul(n, up) y = Add(p, bias)", True),
    "with casts": (f"{UNIT} c = Cast<to=10>(u) n = Mul(gain, c) {PROJECT}", True),
    "a scale after the shift": (
        f"l = LayerNormalization(x, gain, shift) n = Mul(l, gain) {PROJECT}",
        True,
    ),
    "two consumers": (
        f"{LAYER} p = MatMul(n, up) q = MatMul(n, wide) t = Tanh(p) s = Tanh(q) "
        "y = Concat<axis=2>(t, s)",
        True,
    ),
    "added later": (
        f"{LAYER} p = MatMul(n, up) q = MatMul(p, down) b = Add(q, offsets) y = Add(b, n)",
        True,
    ),
    "multiplied later": (
        f"{LAYER} p = MatMul(n, up) q = MatMul(p, down) b = Add(q, offsets) y = Mul(b, n)",
        True,
    ),
    "rms before given weights": (f"{RMS} y = MatMul(n, given)", True),
    "layer before given weights": (f"{LAYER} y = MatMul(n, given)", False),
    "weights that are shared": (f"{LAYER} p = MatMul(n, square) y = MatMul(p, square)", False),
    "added to its own product": (f"{LAYER} p = MatMul(n, square) y = Add(p, n)", False),
    "only some rows": (f"{RMS} s = Slice(n, one, two, one) y = MatMul(s, up)", False),
    "transposed": (f"{RMS} t = Transpose<perm=[0,2,1]>(n) y = MatMul(t, n)", False),
    "an activation": (f"{RMS} t = Tanh(n) y = MatMul(t, up)", False),
    "another's statistics": (
        f"{UNIT} c = Cast<to=10>(i) t = Tanh(x) n = Mul(t, c) {PROJECT}",
        False,
    ),
    "fewer columns than sums": (f"{RMS} y = MatMul(n, narrow)", False),
    "an infinite gain": (f"n = RMSNormalization(x, infinite) {PROJECT}", False),
}


@pytest.mark.parametrize("name", CASES)
def test_folding_changes_no_result(tmp_path, name):
    steps, folds = CASES[name]
    random = np.random.default_rng(0)
    shapes = {"first": (16, WIDTH), "gain": WIDTH, "shift": WIDTH, "offsets": WIDTH, "bias": 32}
    shapes |= {"up": (WIDTH, 32), "wide": (WIDTH, 48), "narrow": (WIDTH, 8), "down": (32, WIDTH)}
    shapes |= {"square": (WIDTH, WIDTH), "infinite": WIDTH}
    weights = {key: (random.normal(size=s) / 4).astype(np.float16) for key, s in shapes.items()}
    weights["infinite"][3] = np.inf
    model = parse(
        f"""model (float16[b,seq,16] a, float16[{WIDTH},32] given) => (float16[] y)
        <int64[1] last = {{-1}}, int64[1] one = {{1}}, int64[1] two = {{2}},
         float epsilon = {{0.00001}}> {{ x = MatMul(a, first) {steps} }}""",
        weights=weights,
    )
    path = save(model, tmp_path)
    passes = "--graph-simplify", "--graph-fuse"
    assert ("graph.statistic" in opt(path, *passes)) == folds

    inputs = [random.normal(size=shape).astype(np.float16) for shape in [(2, 5, 16), (WIDTH, 32)]]
    [expected], [actual] = (evaluate(path, inputs, tmp_path, *own) for own in ((), passes))
    peak = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, atol=2e-3 * peak)
