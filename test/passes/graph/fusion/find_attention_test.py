# RUN: %pytest %s
"""Each spelling of attention becomes the expected op-kinds, and keeps its meaning."""

import re

import numpy as np
import pytest
from onnx_text import parse, save
from oracle import assert_close, evaluate, opt

PASSES = ("--graph-simplify", "--graph-fuse")
SIZES = [{"b": 3, "n": 70, "m": 75}, {"b": 1, "n": 5, "m": 2}, {"b": 1, "n": 2, "m": 0}]
MANY_QUERIES = {"b": 2, "n": 257, "m": 70}

INPUTS = {
    "q": ("float", "b,4,n,8"),
    "k": ("float", "b,4,m,8"),
    "v": ("float", "b,4,m,4"),
    "own": ("float", "b,4,n,8"),
    "k2": ("float", "b,2,m,8"),
    "v2": ("float", "b,2,m,4"),
    "k1": ("float", "m,8"),
    "odd": ("float", "b,4,m,3"),
    "bias": ("float", "b,4,n,m"),
    "live": ("bool", "b,1,n,m"),
    "real": ("bool", "b,1,1,m"),
    "lengths": ("int64", "b"),
}
CONSTANTS = """<int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {2}, int64[1] one = {1},
    int64[1] last = {-1}, float zero = {0}, float half = {0.5}, float fill = {-65504},
    float minus = {-1}, int64[3] merged = {0, 0, 32}>"""
PRELUDE = """never = Div(minus, zero)  kt = Transpose<perm=[0,1,3,2]>(k)  s = MatMul(q, kt)
    qs = Shape(q)  ks = Shape(k)  nq = Gather(qs, i2)  nk = Gather(ks, i2)
    queries = Range(i0, nq, i1)  i = Unsqueeze(queries, one)  j = Range(i0, nk, i1)
    causal = LessOrEqual(j, i)"""
FINISH = "p = Softmax(t) y = MatMul(p, v)"

# The body, the op-kinds that it becomes, and what the attention's text holds. Look-alikes have
# no op-kinds listed.
CASES = {
    "operator": ("y = Attention<scale=0.5>(q, k, v)", "attention", r"scale 5.0+e-01 zero_dead"),
    "scales": (
        "a = Mul(q, half) c = Mul(half, k) ct = Transpose<perm=[0,1,3,2]>(c) u = MatMul(a, ct)"
        f"t = Div(u, half) {FINISH}",
        "attention",
        r"scale 5.0+e-01 : [^{]*(?<!score ){",
    ),
    "negative_scale": (f"t = Mul(s, minus) {FINISH}", "attention", "score {"),
    "spelled_softmax": (
        "top = ReduceMax(s, last) d = Sub(s, top) e = Exp(d) z = ReduceSum(e, last) p = Div(e, z)"
        "y = MatMul(p, v)",
        "attention",
        "",
    ),
    "grouped": ("y = Attention(q, k2, v2)", "attention", r"over \[2\*b, 2, n, 4\]"),
    "one_key_head": (
        "c = Transpose(k1) u = MatMul(q, c) t = Add(u, bias) p = Softmax(t) y = MatMul(p, k1)",
        "attention",
        r"over \[4\*b\*n, 8\]",
    ),
    "unaligned": ("y = Attention(q, k, odd)", "rows attention", r"v <2\[.*\] by \[4, 1\]>"),
    "joined_heads": (
        "o = Attention(q, own, own) t = Transpose<perm=[0,2,1,3]>(o) y = Reshape(t, merged)",
        "attention",
        r"store \S+ to 0\[32\*n\*i0 \+ 8\*i1 \+ 32\*i2 \+ i3\]",
    ),
    "causal": ("y = Attention<is_causal=1>(q, k, v)", "attention", r"where \[i1 - i2\] zero"),
    "window": (
        "far = Sub(i, i2) old = Less(j, far) a = Where(causal, s, never) t = Where(old, never, a)"
        + f" {FINISH}",
        "attention",
        r"where \[.*, .*\] :",
    ),
    "finite_causal": (
        f"a = Where(causal, zero, fill) t = Add(s, a) {FINISH}",
        "rows rows rows attention",
        r"e\+00 spans <.*> moderate <.*> :",
    ),
    # The first query has no key, and so averages over all of them.
    "finite_dead_row": (
        f"c = Less(j, i) t = Where(c, s, fill) {FINISH}",
        "rows rows rows attention",
        r"e\+00 spans",
    ),
    "finite_padding": (
        f"c = And(causal, real) a = Where(c, zero, fill) t = Add(a, s) {FINISH}",
        "rows rows rows attention",
        r"e\+00 spans",
    ),
    "finite_padding_alone": (
        f"a = Where(real, zero, fill) t = Add(a, s) {FINISH}",
        "rows rows attention",
        r"spans <\d\[6\*i0\]> moderate",
    ),
    "infinite_causal": (
        f"a = Where(causal, zero, never) t = Add(s, a) {FINISH}",
        "attention",
        r"where \[i1 - i2\] :",
    ),
    # A fill that the score region could magnify is computed as written.
    "finite_after_growth": (
        f"u = Mul(s, s) t = Where(causal, u, fill) {FINISH}",
        "rows rows attention",
        r"spans <[^>]*> :",
    ),
    "nan_guard": (
        "t = Where(live, s, never) p = Softmax(t) bad = IsNaN(p) w = Where(bad, zero, p)"
        "y = MatMul(w, v)",
        "rows rows attention",
        r"spans <[^>]*> zero_nan_rows :",
    ),
    "other_guard": ("p = Softmax(s) w = Where(live, zero, p) y = MatMul(w, v)", "", ""),
    "causal_padding": (
        "c = And(causal, real) y = Attention(q, k, v, c)",
        "rows attention",
        r"where \[i2 - i3\] spans <\d\[4\*i0\]>",
    ),
    "shared_spans": (
        "a = Attention(q, k, k, live) y = Attention(a, k, v, live)",
        "rows rows attention attention",
        r"spans <.*floordiv\(i2, 64\)",
    ),
    "softcap": ("y = Attention<softcap=2.0>(q, k, v, real)", "rows attention", "math.tanh"),
    "bias": ("y = Attention(q, k, v, bias)", "attention", "graph.load 3"),
    "valid": ('y = Attention(q, k2, v2, "", "", "", lengths)', "attention", r"valid <3\[i0\]>"),
    "log_sum_exp": (
        "l = ReduceLogSumExp(s, last) p = Softmax(s) o = MatMul(p, v) y = Add(o, l)",
        "attention",
        r"bb0\(%\w+: f32, %\w+: f32\)",
    ),
    "spelled_log_sum_exp": (
        "t = Where(live, s, never) top = ReduceMax(t, last) d = Sub(t, top) e = Exp(d)"
        "z = ReduceSum(e, last) p = Div(e, z) o = MatMul(p, v) g = Log(z) l = Add(top, g)"
        "y = Mul(o, l)",
        "rows rows attention",
        r"bb0\(%\w+: f32, %\w+: f32\)",
    ),
    "values_need_log_sum_exp": (
        "l = ReduceLogSumExp(s, last) a = ReduceMax(l) w = Mul(v, a) p = Softmax(s)"
        "y = MatMul(p, w)",
        "",
        "",
    ),
    "log_sum_exp_of_other_scores": (
        "t = Mul(s, half) l = ReduceLogSumExp(t, last) p = Softmax(s) o = MatMul(p, v)"
        "y = Add(o, l)",
        "",
        "",
    ),
    "other_axis": ("p = Softmax<axis=2>(s) y = MatMul(p, v)", "", ""),
    "weights_reused": (
        "p = Softmax(s) o = MatMul(p, v) top = ReduceMin(p, last) y = Add(o, top)",
        "",
        "",
    ),
}


def draw(name, sizes, random):
    kind, shape = INPUTS[name]
    shape = [sizes[extent] if extent in sizes else int(extent) for extent in shape.split(",")]
    if kind == "float":
        return random.standard_normal(shape, np.float32)
    if kind == "int64":
        return random.integers(0, sizes["m"] + 1, shape)
    # A run of keys, which may be empty, with a few holes.
    ends = random.integers(0, sizes["m"] + 1, [2, *shape[:-1], 1]) // [[[[[3]]]], [[[[1]]]]]
    keys = np.arange(sizes["m"])
    return (ends[0] <= keys) & (keys < ends[1]) & (random.random(shape) < 0.98)


@pytest.mark.parametrize("name", CASES)
def test_spelling(name, tmp_path):
    body, kinds, pattern = CASES[name]
    inputs = ", ".join(f"{kind}[{shape}] {x}" for x, (kind, shape) in INPUTS.items())
    path = save(
        parse(f"g ({inputs}) => (float[] y) {CONSTANTS} {{{PRELUDE} {body}}}", 24), tmp_path
    )

    fused = opt(path, *PASSES)
    found = re.findall(r"= graph\.(\w+)\(", fused)
    if kinds:
        assert found == kinds.split()
        assert re.search(pattern, fused[fused.index("graph.attention") :])
    else:
        assert "attention" not in found

    random = np.random.default_rng(0)
    for sizes in [*SIZES, MANY_QUERIES] if "moderate" in fused else SIZES:
        values = [draw(x, sizes, random) for x in INPUTS]
        expected = evaluate(path, values, tmp_path)
        assert_close(evaluate(path, values, tmp_path, *PASSES), expected, 1e-6)
