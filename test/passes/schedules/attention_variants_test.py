# RUN: %pytest %s
"""Sinks and latent attention as transformers writes them, against ONNX's reference in float64."""

import numpy as np
import onnx.reference
import pytest
from commands import warpsmith as command
from onnx_text import parse, save

import warpsmith

SINKS = """
g ({0}[2,3,n,16] q, {0}[2,3,16,70] k, {0}[2,3,70,16] v, {0}[n,70] mask, {0}[1,3,1,1] sinks)
    => ({0}[] y) {{
    s = MatMul(q, k)  masked = Add(s, mask)  last = Constant<value_ints=[-1]>()
    rows = Shape<end=3>(q)  one = Constant<value_ints=[1]>()  column = Concat<axis=0>(rows, one)
    each = Expand(sinks, column)  all = Concat<axis=3>(masked, each)
    top = ReduceMax(all, last)  lowered = Sub(all, top)  p = Softmax(lowered)
    zero = Constant<value_ints=[0]>()  kept = Slice(p, zero, last, last)  y = MatMul(kept, v)
}}"""
LATENT = """
g ({0}[b,3,n,40] q, {0}[b,t,{1}] latent, {0}[b,1,t,8] rotated, {0}[{1},144] w) => ({0}[] y) {{
    wide = MatMul(latent, w)  shape = Constant<value_ints=[0, 0, 3, 48]>()
    split = Reshape(wide, shape)  heads = Transpose<perm=[0,2,1,3]>(split)
    sizes = Constant<value_ints=[32, 16]>()  own, v = Split<axis=3>(heads, sizes)
    three = Constant<value_ints=[1, 3, 1, 1]>()  shared = Expand(rotated, three)
    k = Concat<axis=3>(own, shared)  y = Attention(q, k, v)
}}"""


def draw(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float16)


def check(folder, graph, inputs, target, *dims):
    """Gives the model's attention op."""
    wide = onnx.reference.ReferenceEvaluator(parse(graph("double")))
    (expected,) = wide.run(None, {name: x.astype(float) for name, x in inputs.items()})
    path, flags = save(parse(graph("float16")), folder), [f"--dim={dim}" for dim in dims]
    actual = warpsmith.load(warpsmith.compile(path, target, flags=flags), "sim")(inputs)["y"]
    assert np.linalg.norm(actual - expected) < 2e-3 * np.linalg.norm(expected)
    lines = command("compile", path, "--emit", "fused", *flags).splitlines()
    (attention,) = (line for line in lines if "graph.attention" in line)
    return attention


@pytest.mark.parametrize(("target", "queries"), [("sm_86", 3), ("sm_90a", 130)])
def test_sinks(tmp_path, target, queries):
    """In the first two rows the sink is all there is."""
    mask = np.zeros((queries, 70), np.float16)
    mask[0], mask[1], mask[2, 9:] = -np.inf, -65504, -np.inf
    inputs = {"q": draw(2, 3, queries, 16), "k": draw(2, 3, 16, 70), "v": draw(2, 3, 70, 16)}
    inputs |= {"mask": mask, "sinks": np.float16([-20, 3, 12]).reshape(1, 3, 1, 1)}
    check(tmp_path, SINKS.format, inputs, target, f"n={queries}")


@pytest.mark.parametrize(
    ("target", "width", "most", "depth"),
    [("sm_90a", 512, 4, 512), ("sm_86", 512, 4, 512), ("sm_86", 64, 4, 64), ("sm_86", 64, 99, 40)],
)
def test_only_few_queries_attend_to_the_latent(tmp_path, target, width, most, depth):
    inputs = {"q": draw(2, 3, 2, 40), "latent": draw(2, 75, width), "rotated": draw(2, 1, 75, 8)}
    inputs["w"] = draw(width, 144) / width**0.5
    dims = f"n=1..{most}", "b=1..2", "t=1..100"
    attention = check(tmp_path, lambda type: LATENT.format(type, width), inputs, target, *dims)
    assert f"depth {depth} " in attention
