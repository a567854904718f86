# RUN: %pytest %s
"""An attention that also gives its log-sum-exp is one kernel, in every schedule."""

import re

import numpy as np
import pytest
from onnx_text import parse, save
from oracle import opt

import warpsmith

KERNELS = [
    ("sm_86", "float16", "flash-64x64-4x1warps-whole-lazy"),
    ("sm_86", "float", "flash-32x32-2x2warps-whole"),
    ("sm_86", "float16", "flash-16x64-split-2resident"),
    ("sm_90a", "float16", "flashwgmma-128x64-lazy"),
    ("sm_90a", "bfloat16", "flashwgmma-64x64-lazy"),
    ("sm_90a", "float16", "flashwgmma-192x64-ss"),
    ("sm_90a", "bfloat16", "flash-16x64-phased-4resident"),
    ("sm_110a", "bfloat16", "flashtcgen05-256x64-lazy"),
    ("sm_120a", "float16", "flashtma-64x32-exact"),
    ("sm_120a", "float16", "flash-16x64-cluster4"),
]
SCORES = """keys = Expand(k, heads)  values = Expand(v, heads)
    kt = Transpose<perm=[0,1,3,2]>(keys)  s = MatMul(q, kt)  wide = Cast<to=1>(s)
    scaled = Mul(wide, quarter)"""
OPERATOR = "lse = ReduceLogSumExp<keepdims=0>(t, last)  p = Softmax(t)"
SPELLED = """top = ReduceMax(t, last)  d = Sub(t, top)  e = Exp(d)  z = ReduceSum(e, last)
    p = Div(e, z)  g = Log(z)  l = Add(top, g)  lse = Squeeze(l, last)"""


def build(folder, element, spelling, is_masked):
    """Two heads share their keys. Values of 128 make several slabs and pieces of each row."""
    masking = "t = Add(scaled, mask)" if is_masked else "t = Identity(scaled)"
    text = f"""g ({element}[1,2,n,16] q, {element}[1,1,m,16] k, {element}[1,1,m,128] v,
        float[2,n,m] mask) => ({element}[] y, float[] lse)
        <int64[1] last = {{-1}}, int64[3] heads = {{2, 1, 1}}, float quarter = {{0.25}}>
        {{ {SCORES}  {masking}  {spelling}  w = CastLike(p, v)  y = MatMul(w, values) }}"""
    return save(parse(text), folder)


def draw(queries, keys):
    """Every score is exact in bf16. They rise along the keys, so a lazy softmax must start over."""
    random = np.random.default_rng(keys)
    q, k, v = (
        random.integers(-2, 3, shape).astype("f") / 2
        for shape in [(1, 2, queries, 16), (1, 1, keys, 16), (1, 1, keys, 128)]
    )
    q[:, 1, :, 0], k[..., 0] = 1, np.arange(keys) // 100 * 16
    return {"q": q, "k": k, "v": v, "mask": np.zeros((2, queries, keys), "f")}


def run(model, element, inputs):
    narrowed = {"float16": np.float16}.get(element, np.float32)
    return model({x: a if x == "mask" else a.astype(narrowed) for x, a in inputs.items()})


def scores_of(inputs):
    return inputs["q"].astype("d") @ inputs["k"].swapaxes(-1, -2) / 4 + inputs["mask"]


@pytest.mark.parametrize(("target", "element", "force"), KERNELS)
def test_every_schedule(tmp_path, target, element, force):
    # A mask with an element for each score rules out a lazy softmax.
    is_masked = "lazy" not in force
    path = build(tmp_path, element, OPERATOR, is_masked)
    assert re.findall(r"= graph\.(\w+)\(", opt(path, "--graph-simplify", "--graph-fuse")) == [
        "attention"
    ]
    model = warpsmith.load(warpsmith.compile(path, target, flags=["--force", force]), "sim")
    for queries, keys in [(5 if "16x64" in force else 70, 400), (3, 7), (3, 0)]:
        inputs = draw(queries, keys)
        if is_masked and keys:
            inputs["mask"][0, 0], inputs["mask"][0, 1, -1] = -np.inf, np.inf
            inputs["mask"][0, 2, 3], inputs["mask"][1, 0] = np.nan, -(2.0**127)
        results = run(model, element, inputs)
        with np.errstate(all="ignore"):
            scores = scores_of(inputs)
            expected = np.logaddexp.reduce(scores, -1, initial=-np.inf)
            output = np.exp(scores - expected[..., None]) @ inputs["v"]
        np.testing.assert_allclose(results["lse"], expected, 1e-6, 1e-5)
        np.testing.assert_allclose(results["y"][0, 1, 1:], output[0, 1, 1:], 0, 2e-2)


def test_subtracting_an_infinite_maximum_gives_nan(tmp_path):
    path = build(tmp_path, "float16", SPELLED, is_masked=True)
    assert "graph.attention" in opt(path, "--graph-simplify", "--graph-fuse")
    model = warpsmith.load(warpsmith.compile(path, "sm_90a"), "sim")
    inputs = draw(3, 7)
    expected = np.logaddexp.reduce(scores_of(inputs), -1)
    inputs["mask"][0, 0], inputs["mask"][0, 1, 0], expected[0, 0, :2] = -np.inf, np.inf, np.nan
    np.testing.assert_allclose(run(model, "float16", inputs)["lse"], expected, 1e-6, 1e-5)
    assert (run(model, "float16", draw(3, 0))["lse"] == -np.inf).all()
