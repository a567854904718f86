# RUN: %pytest %s
"""Group norms and global pools of channels-last images. Dynamic images count as large, so small
inputs reach the kernels that sum pieces."""

import re

import numpy as np
import pytest

SHAPES = "<int64[3] groups = {0, 8, -1}, int64[2] pixels = {1, 2}>"
NORMS = {
    "group": "z = GroupNormalization<num_groups = 8>(t, gain, bias)",
    "instance": "z = InstanceNormalization(t, gain, bias)",
    "reshaped": """shape = Shape(t)  g = Reshape(t, groups)
        i = InstanceNormalization(g, gain8, gain8)  z = Reshape(i, shape)""",
    "spelt": """shape = Shape(t)  g = Reshape(t, groups)
        mean = ReduceMean<keepdims = 1>(g, last)  d = Sub(g, mean)  dd = Mul(d, d)
        variance = ReduceMean<keepdims = 1>(dd, last)  deviation = Sqrt(variance)
        i = Div(d, deviation)  z = Reshape(i, shape)""",
}
PRODUCT = "c = MatMul(x, w)"


def normalized(model, maker=PRODUCT, norm="group", size="p", kind="float16", channels=80, more=""):
    """`maker` gives the images `c`, which have 80 channels."""
    graph = f"""({kind}[n,{size},32] x, {kind}[32,{channels}] w, {kind}[80] gain, {kind}[80] bias,
                 {kind}[8] gain8 {more}) => ({kind}[] y)
        <int64[3] groups = {{0, 8, -1}}, int64[1] last = {{2}}> {{
        {maker}  t = Transpose<perm = [0, 2, 1]>(c)  {NORMS[norm]}
        s = Sigmoid(z)  silu = Mul(z, s)  y = Transpose<perm = [0, 2, 1]>(silu) }}"""
    return model(graph)


def moments(built):
    return re.findall(r"moment (\d)", built._run("compile", "--emit", "fused"))


@pytest.mark.parametrize(
    ("target", "force"),
    [
        ("sm_90a", "wgmma-128x128x64-pingpong"),
        ("sm_90a", "wgmma-128x48x64-coop2-cluster2x1"),
        ("sm_90a", "wgmma-swap"),
        ("sm_90a", "generic"),
        ("sm_120a", "tma"),
        ("sm_86", "multistage-2x4warps"),
    ],
)
def test_each_product_sums_pieces_with_a_tail(model, target, force):
    built = normalized(model)
    assert moments(built) == ["1", "2"]
    built.check(force, "--at", "n=2,p=150", target=target)
