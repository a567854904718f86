# RUN: %pytest %s
"""The tcgen05 schedule on the simulator, against the reference evaluator.

Extents leave a tail on every axis. The simulated card has four SMs, so accumulators are reused.
"""

import numpy as np
import pytest
from commands import warpsmith

FACTORS = "float16[200,136] a, float16[136,72] b"
PRODUCT = f"({FACTORS}) => (float16[200,72] y) {{ y = MatMul(a, b) }}"


def check(model, words="", *options, target="sm_100a"):
    model.check(f"tcgen05-{words}".rstrip("-"), *options, target=target)


@pytest.mark.parametrize(
    "words",
    [
        "128x256x64-4stages",
        "128x32x64",
        "64x64x128",
        "128x16x64-swap",
        "128x256x64-pair",
        "128x64x64-pair-swap",
    ],
)
def test_many_tiles(model, words):
    graph = "(float16[900,200] a, float16[200,520] b) => (float16[900,520] y) { y = MatMul(a, b) }"
    check(model(graph), words)


@pytest.mark.parametrize("target", ["sm_100f", "sm_103a", "sm_110a"])
def test_other_targets(model, target):
    check(model(PRODUCT.replace("float16", "bfloat16")), target=target)


@pytest.mark.parametrize("trans_a", [0, 1])
@pytest.mark.parametrize("trans_b", [0, 1])
@pytest.mark.parametrize("words", ["128x256x64-4stages", "128x128x64-pair"])
def test_operand_layouts(model, trans_a, trans_b, words):
    a, b = [136, 200] if trans_a else [200, 136], [152, 136] if trans_b else [136, 152]
    graph = f"""(float16{a} a, float16{b} b) => (float16[200,152] y) {{
        y = Gemm<transA = {trans_a}, transB = {trans_b}>(a, b) }}"""
    check(model(graph), words)


def test_tf32_and_rows_of_odd_length(model):
    graph = "(float[70,72] a, float[41,72] b) => (float[70,41] y) { y = Gemm<transB = 1>(a, b) }"
    check(model(graph), "", "--precision", "tf32")


@pytest.mark.parametrize("words", ["128x32x64", "64x32x64", "128x32x64-swap", "128x128x64-pair"])
def test_side_inputs_and_results_of_several_types(model, words):
    graph = f"""({FACTORS}, float16[72] bias, float16[200,1] scale, float16[200,72] residual)
        => (float16[200,72] y, float[200,72] wide) {{
        p = MatMul(a, b)  biased = Add(p, bias)  scaled = Mul(biased, scale)
        active = Gelu(scaled)  y = Add(active, residual)  wide = Cast<to = 1>(biased) }}"""
    check(model(graph), words)


@pytest.mark.parametrize("words", ["128x256x64-4stages", "128x64x64", "128x256x64-pair"])
def test_gated(model, words):
    graph = f"""({FACTORS}, float16[136,72] up) => (float16[200,72] y) {{
        g = MatMul(a, b)  u = MatMul(a, up)  s = Sigmoid(g)  silu = Mul(g, s)  y = Mul(silu, u)
    }}"""
    check(model(graph).fuses_to("gated"), words)


def test_a_closing_reduction(model):
    graph = f"({FACTORS}) => (float16[200,72] y) {{ p = MatMul(a, b)  y = Softmax(p) }}"
    check(model(graph).fuses_to("fused_region"), "128x128x64")


def compiled(model, *options, **expected):
    return warpsmith("compile", model.path, "--emit", "ptx", *options, **expected)


@pytest.mark.parametrize(
    "graph",
    [
        "(float16[4096,4096] a, float16[4096,4096] b) => (y) { y = MatMul(a, b) }",
        "(float16[1,16,4096,64] x) => (y) { y = Attention(x, x, x) }",
    ],
)
def test_which_targets_and_tiers_get_it(model, graph):
    large = model(graph)
    ptx = compiled(large, "--target", "sm_100a")
    assert "tcgen05.mma" in ptx
    assert "mma.sync" not in ptx
    for options in ("sm_100a --force portable", "sm_100", "sm_120a", "sm_121a"):
        ptx = compiled(large, "--target", *options.split())
        assert "mma.sync" in ptx
        assert "tcgen05" not in ptx


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        (PRODUCT.replace("float16", "float"), "would round f32 factors"),
        (PRODUCT.replace("y = MatMul(a,", "r = Relu(a) y = MatMul(r,"), "from registers"),
    ],
)
def test_refusals_give_their_reason(model, graph, reason):
    assert reason in compiled(model(graph), "--target", "sm_100a", "--force", "tcgen05", status=1)


def test_a_block_takes_its_memory_before_the_next_kernel_may_start(model):
    weights = np.eye(72, dtype="f2")
    graph = f"({FACTORS}) => (p, y) {{ p = MatMul(a, b)  y = MatMul(p, w) }}"
    layers = model(graph, w=weights)
    kernels = compiled(layers, "--target", "sm_100a", "--force", "tcgen05").split(".entry")[1:]
    assert len(kernels) == 2
    for ptx in kernels:
        assert ptx.index("tcgen05.alloc") < ptx.index("griddepcontrol.launch_dependents")
    check(layers)
