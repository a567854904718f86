# RUN: %pytest %s
"""Products with work before and after them, against the reference evaluator."""

import numpy as np
import pytest

FACTORS = "float16[70,264] a, float16[264,72] b"


@pytest.mark.parametrize(
    "force", ["wgmma-pingpong", "wgmma-swap", "wgmma-split2", "multistage-split2", "generic"]
)
def test_side_inputs_of_every_shape_and_results_of_several_types(model, force):
    model(f"""({FACTORS}, float16[72] bias, float16[70,1] scale, float16[70,72] residual,
               float16 limit) => (float16[70,72] y, float[70,72] wide, bool[70,72] above) {{
        p = MatMul(a, b)  biased = Add(p, bias)  scaled = Mul(biased, scale)
        active = Gelu(scaled)  y = Add(active, residual)
        wide = Cast<to = 1>(biased)  above = Greater(residual, limit)
    }}""").check(force)


def test_a_transposed_result(model):
    model(f"""({FACTORS}) => (float16[72,70] y) {{
        p = MatMul(a, b)  t = Transpose(p)  y = Relu(t) }}""").fuses_to("fused_region").check(
        "wgmma"
    )


@pytest.mark.parametrize(
    "force",
    ["wgmma-coop2-cluster2x1", "wgmma-swap", "wgmma-split2", "tma", "multistage", "generic"],
)
def test_gated(model, force):
    model(f"""({FACTORS}, float16[264,72] up) => (float16[70,72] y) {{
        g = MatMul(a, b)  u = MatMul(a, up)  s = Sigmoid(g)  silu = Mul(g, s)  y = Mul(silu, u)
    }}""").fuses_to("gated").check(force)


@pytest.mark.parametrize("force", ["wgmma", "multistage-split2", "generic"])
def test_a_prologue_that_turns_the_padding_of_k_into_nan(model, force):
    model(f"""({FACTORS}, float16[264] scale) => (float16[70,72] y) {{
        size = Abs(a)  sign = Div(a, size)  scaled = Mul(sign, scale)  y = MatMul(scaled, b)
    }}""").fuses_to("fused_region", "prologue").check(force)


@pytest.mark.parametrize("force", ["wgmma", "multistage-2x2warps"])
@pytest.mark.parametrize(
    "closing", ["Softmax(p)", "RMSNormalization(p, w)", "LayerNormalization(p, w, w)"]
)
def test_a_closing_reduction_ignores_the_padding_of_n(model, force, closing):
    model(f"""({FACTORS}, float16[72] w) => (float16[70,72] y) {{
        p = MatMul(a, b)  y = {closing} }}""").fuses_to("fused_region").check(force)


def test_a_result_with_one_element_a_row(model):
    model(f"""({FACTORS}) => (float16[70,1] y) <int64[1] last = {{1}}> {{
        p = MatMul(a, b)  y = ReduceMax(p, last) }}""").fuses_to("fused_region").check("wgmma")


@pytest.mark.parametrize("force", ["wgmma", "multistage"])
def test_long_functions_are_called_and_not_copied(model, force):
    """A copy of each for every register took minutes to compile."""
    waves = model("""(float16[128,64] a, float16[64,128] b, float16[128] e) => (float16[] y) {
        p = MatMul(a, b) s = Sin(p) c = Cos(s) y = Pow(c, e)
    }""").fuses_to("fused_region")
    waves.check(f"{force}-128x128x64")
    (ptx,) = waves.compile(f"{force}-128x128x64").glob("*/*.ptx")
    assert ptx.read_text().count("\n") < 8000


def test_a_long_swapped_epilogue_starts_after_the_release(model):
    graph = "(float16[200, 128] x) => (float16[] y) { p = MatMul(x, w)\ny = Gelu(p) }"
    product = model(graph, w=np.linspace(-0.1, 0.1, 128 * 128, dtype=np.float16).reshape(128, 128))
    assert "pmevent" in next(product.compile("wgmma-pingpong-swap").glob("*/*.ptx")).read_text()
    product.check("wgmma-pingpong-swap")
