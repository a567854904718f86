# RUN: %pytest %s
"""Products whose last wave is cut along the depth, against the reference evaluator."""

import numpy as np
import pytest
from commands import run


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
    built = model("""(float16[3,8,2200] a, float16[2200,32] g, float16[2200,32] u, float16[32] c)
        => (float16[3,8,32] y) {
        p = MatMul(a, g)  s = Sigmoid(p)  q = MatMul(a, u)  r = Mul(s, q)  y = Add(r, c) }""")
    built.fuses_to("gated").check(f"wgmma-{force}-tail")


@pytest.mark.parametrize("rows", [0, 1, 150, 256])
def test_the_cut_follows_a_dynamic_m(model, rows):
    a, b = (np.random.default_rng(0).normal(size=(n, 2200)).astype("f2") for n in (rows, 16))
    built = model(product("m", 16, 2200))
    y = built.run("wgmma-64x16x64-12stages-solo-tail", a=a, b=b)["y"]
    np.testing.assert_allclose(y, a.astype("f4") @ b.astype("f4").T, rtol=2e-3, atol=0.01)


def test_the_order_of_blocks_changes_no_bit(model, monkeypatch):
    """The last tile moves back inside the result, so a whole tile and a cut one overlap."""
    a, b = (np.random.default_rng(0).normal(size=(n, 1104)).astype("f2") for n in (290, 16))
    built, results = model(product(290, 16, 1104)), set()
    for seed in range(3):
        monkeypatch.setenv("WARPSMITH_SIM_SEED", str(seed))
        results.add(built.run("wgmma-64x16x64-solo-tail", a=a, b=b)["y"].tobytes())
    assert len(results) == 1


@pytest.mark.parametrize(
    ("sizes", "is_cut"), [((468, 504, 30592), True), ((4096, 4096, 4096), False)]
)
def test_the_cost_model_cuts_few_long_tiles(model, sizes, is_cut):
    words = "compile", model(product(*sizes)).path, "--target", "sm_90a", "--emit", "tile"
    assert ("-tail" in run("warpsmith", *words).stdout.splitlines()[0]) == is_cut


def test_weights_that_are_fetched_before_the_wait(model):
    weights = np.random.default_rng(0).normal(size=(6560, 320)).astype(np.float16) / 32
    model(
        "(float16[2,6560] x) => (float16[2,320] y) { h = Softmax(x) y = MatMul(h, w) }", w=weights
    ).check("wgmma-64x8x128-solo-tail-swap")
