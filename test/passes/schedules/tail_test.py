# RUN: %pytest %s
"""Products whose last wave is cut along the depth, against the reference evaluator."""

import numpy as np
import pytest


def product(rows, columns, depth):
    return f"""(float16[{rows},{depth}] a, float16[{columns},{depth}] b)
        => (float16[{rows},{columns}] y) {{ y = Gemm<transB = 1>(a, b) }}"""


@pytest.mark.parametrize(
    ("sms", "force", "rows", "columns"),
    [
        pytest.param(4, "64x32x64-solo", 50, 30, id="four parts"),
        pytest.param(13, "64x8x64-solo-swap", 5, 64, id="more parts than are loaded at once"),
        pytest.param(4, "64x32x64-solo", 150, 32, id="one helper for three tiles"),
        pytest.param(7, "64x32x64-solo", 300, 32, id="helpers with unequal turns"),
        pytest.param(5, "128x48x64-coop2", 128, 80, id="two parts and a rest"),
        pytest.param(4, "64x32x64-solo", 300, 32, id="a whole wave first"),
        pytest.param(4, "64x32x64-solo", 128, 64, id="nothing to cut"),
        pytest.param(4, "192x16x64-coop3-swap", 20, 150, id="swapped"),
    ],
)
def test_cuts(model, monkeypatch, sms, force, rows, columns):
    monkeypatch.setenv("WARPSMITH_SIM_SMS", str(sms))
    model(product(rows, columns, 3400)).check(f"wgmma-{force}-tail")


@pytest.mark.parametrize("force", ["128x64x64-coop2", "128x8x64-solo-swap"])
def test_a_gated_product_with_an_epilogue(model, force):
    model("""(float16[3,8,2200] a, float16[2200,32] g, float16[2200,32] u, float16[32] bias)
        => (float16[3,8,32] y) {
        p = MatMul(a, g)  s = Sigmoid(p)  q = MatMul(a, u)  r = Mul(s, q)  y = Add(r, bias) }"""
    ).fuses_to("gated").check(f"wgmma-{force}-tail")


@pytest.mark.parametrize("rows", [0, 1, 150, 256])
def test_the_cut_follows_a_dynamic_m(model, rows):
    a, b = (np.random.default_rng(0).normal(size=(n, 2200)).astype("f2") for n in (rows, 16))
    built = model(product("m", 16, 2200))
    y = built.run("wgmma-64x16x64-12stages-solo-tail", a=a, b=b)["y"]
    np.testing.assert_allclose(y, a.astype("f4") @ b.astype("f4").T, rtol=2e-3, atol=0.01)
