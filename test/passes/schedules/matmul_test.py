# RUN: %pytest %s
"""Bare products in every form, against the reference evaluator.

Extents leave a tail on every axis. The simulated card has four SMs, so persistent blocks loop.
"""

import ctypes
import re

import numpy as np
import pytest
from commands import run

import warpsmith
from warpsmith import _native

FAMILIES = ["wgmma", "multistage"]


def product(a, b, y, type="float16"):
    return f"({type}{a} a, {type}{b} b) => ({type}{y} y) {{ y = MatMul(a, b) }}"


@pytest.mark.parametrize(
    "force",
    [
        "wgmma-64x64x64-pingpong",
        "wgmma-128x64x64-coop2",
        "wgmma-192x64x64-coop3",
        "wgmma-128x64x64-coop2-cluster2x1",
        "wgmma-64x64x64-pingpong-cluster1x2",
        "wgmma-64x64x64-swap",
        "tma-pingpong",
        "multistage-64x64x32",
    ],
)
def test_many_tiles(model, force):
    model(product([400, 136], [136, 200], [400, 200])).check(force)


@pytest.mark.parametrize("rows", ["m", 320, 600])
@pytest.mark.parametrize("columns", [24, 800])
def test_the_last_band_takes_a_few_more_rows(model, rows, columns):
    """Tiles are taken in bands of rows. With a dynamic M, their height depends on it."""
    built = model(product(f"[{rows},16]", [16, columns], f"[{rows},{columns}]"))
    for count in [50, 448, 600, 1100] if rows == "m" else [rows]:
        shapes = (count, 16), (16, columns)
        a, b = (np.random.default_rng(0).integers(-4, 4, size=s).astype("f2") for s in shapes)
        y = built.run("wgmma-64x32x64-12stages-solo", a=a, b=b)["y"]
        np.testing.assert_array_equal(y, a.astype("f4") @ b.astype("f4"))


@pytest.mark.parametrize("force", ["192x192x64-4stages-coop3", "192x176x64-4stages-coop3-swap"])
@pytest.mark.parametrize("columns", [200, 201])
def test_slim_staging_makes_room_for_a_stage(model, force, columns):
    model(f"""(float16[400,72] a, float16[{columns},72] b) => (float16[400,{columns}] y) {{
        y = Gemm<transB = 1>(a, b) }}""").check(f"wgmma-{force}")


@pytest.mark.parametrize(
    "force", ["wgmma-split2", "wgmma-coop2-split4", "wgmma-split8-swap", "tma-split2"]
)
def test_depth_split_over_a_cluster(model, force):
    model(product([20, 1032], [1032, 136], [20, 136])).check(force)


@pytest.mark.parametrize(
    ("force", "target", "options"),
    [
        ("wgmma-solo-swap", "sm_90a", ()),
        ("wgmma-split2-swap", "sm_90a", ()),
        ("wgmma-swap", "sm_90a", ("--quantize", "int4")),
        ("tma-solo", "sm_120a", ()),
    ],
)
def test_weights_fill_the_ring_before_the_wait(model, force, target, options):
    weights = np.random.default_rng(0).normal(size=(2048, 1024)).astype(np.float16) / 32
    built = model(
        "(float16[2,2048] x) => (float16[2,1024] y) { h = Softmax(x) y = MatMul(h, w) }", w=weights
    )
    words = "compile", built.path, "--emit", "tile", "--target", target, "--force", force, *options
    roles = run("warpsmith", *words).stdout.split("tile.role ")[1:]
    assert ["grid_dep wait" in role for role in roles] == [True, True, False]
    built.check(force, *options, target=target)


@pytest.mark.parametrize(("tokens", "rows"), [(128, 1), (96, 64)])
def test_a_gate_for_each_sequence_is_loaded_once_for_each_column(model, tokens, rows):
    """With 96 tokens in a sequence, some slabs of 64 rows hold two."""
    built = model(f"""(float16[3,{tokens},64] a, float16[64,64] b, float16[3,1,64] gate)
        => (float16[3,{tokens},64] y) {{ p = MatMul(a, b) y = Mul(p, gate) }}""")
    force = "wgmma-64x64x64-12stages-solo"
    words = "compile", built.path, "--emit", "tile", "--target", "sm_90a", "--force", force
    assert re.findall(r"tile.gather.*frag<(\d+)x64", run("warpsmith", *words).stdout) == [str(rows)]
    built.check(force)


def test_depth_split_with_tickets(model):
    """Two products share one arena of counters, and the last split of each is empty."""
    model("""(float16[20,520] a, float16[520,72] b, float16[520,40] c)
        => (float16[20,72] y, float16[20,40] z) { y = MatMul(a, b)  z = MatMul(a, c) }""").check(
        "multistage-32x32x32-split8", target="sm_80"
    )


def test_tma_with_mma_sync_where_there_is_no_wgmma(model):
    model(product([70, 72], [72, 136], [70, 136], "bfloat16")).check("tma", target="sm_120a")


@pytest.mark.parametrize("force", FAMILIES)
@pytest.mark.parametrize("trans_a", [0, 1])
@pytest.mark.parametrize("trans_b", [0, 1])
def test_operand_layouts(model, force, trans_a, trans_b):
    a, b = [136, 72] if trans_a else [72, 136], [88, 136] if trans_b else [136, 88]
    model(f"""(float16{a} a, float16{b} b) => (float16[72,88] y) {{
        y = Gemm<transA = {trans_a}, transB = {trans_b}>(a, b) }}""").fuses_to("matmul").check(
        force
    )


@pytest.mark.parametrize("force", FAMILIES)
def test_each_factor_is_broadcast_along_a_batch_axis(model, force):
    model(product([3, 1, 20, 40], [2, 40, 24], [3, 2, 20, 24])).fuses_to("matmul").check(force)


def test_more_batches_than_a_grid_has_rows(model):
    # With at most 256 sums each, the products would become a reduction.
    batch = 65540
    model(product([batch, 17, 2], [batch, 2, 16], [batch, 17, 16])).fuses_to("matmul").check(
        "multistage"
    )


@pytest.mark.parametrize("depth, width", [(37, 51), (38, 50), (36, 52)])
def test_pitches_that_tma_cannot_take_stay_on_tensor_cores(model, depth, width):
    model(product([35, depth], [depth, width], [35, width])).check("multistage")


def test_wgmma_stores_rows_of_odd_length(model):
    model("""(float16[70,72] a, float16[51,72] b) => (float16[70,51] y) {
        y = Gemm<transB = 1>(a, b) }""").check("wgmma")


@pytest.mark.parametrize("rows", [1, 70])
def test_buckets_of_a_dynamic_m(model, rows):
    a, b = (np.random.default_rng(0).normal(size=s).astype("f2") for s in [(rows, 64), (64, 40)])
    model(product("[m,64]", [64, 40], "[m,40]")).check("native", "--dim", "m=1..128", a=a, b=b)


@pytest.mark.parametrize("force", ["multistage", "tma"])
def test_f32_keeps_its_accuracy(model, force):
    model(product([20, 520], [520, 24], [20, 24], "float")).check(force)


@pytest.mark.parametrize("force", FAMILIES)
def test_tf32(model, force):
    model("""(float[70,72] a, float[40,72] b) => (float[70,40] y) {
        y = Gemm<transB = 1>(a, b) }""").check(force, "--precision", "tf32")


@pytest.mark.parametrize("options", [(), ("--precision", "tf32")])
def test_infinities_in_f32_factors(model, options):
    """Splitting a factor in two must not make inf - inf, nor rounding it make the largest inf."""
    a, b = np.ones((16, 16), "f4"), np.full((16, 16), 0.5, "f4")
    a[0, 0], a[1, 1], a[2, 2], a[3, 3] = np.inf, -np.inf, np.nan, np.finfo("f4").max
    b[5, 5] = np.inf
    model(product([16, 16], [16, 16], [16, 16], "float")).check("multistage", *options, a=a, b=b)


@pytest.mark.parametrize("type", ["int32", "int64", "double", "float16"])
def test_the_generic_tier_takes_any_type(model, type):
    model(product([2, 67, 5], [2, 5, 70], [2, 67, 70], type)).check("generic", target="sm_80")


def test_tensors_at_addresses_that_tma_cannot_take(model):
    """A caller's slices are aligned only to their elements."""
    a, b, y = np.random.default_rng(0).integers(-3, 4, (3, 24, 24)).astype("f2")
    with warpsmith.load(model(product(*[[24, 24]] * 3)).compile("wgmma"), "sim") as loaded:
        api, handle, memory = loaded._api, loaded._handle, ctypes.c_void_p()
        api.ws_device_alloc(handle, 1 << 16, ctypes.byref(memory))
        shape, f16 = (ctypes.c_int64 * 2)(24, 24), _native.type_codes()["f16"]
        tensors = (_native.Tensor * 3)(
            *((memory.value + at, f16, 2, shape) for at in (2, 2054, 4104))
        )
        for tensor, array in zip(tensors, (a, b, y), strict=True):
            api.ws_copy_to_device(handle, tensor.data, array.ctypes.data, array.nbytes)
        api.ws_run(
            handle, tensors, 2, ctypes.byref(tensors[2]), 1, memory.value + 8192, 1 << 15, None
        )
        api.ws_copy_to_host(handle, y.ctypes.data, tensors[2].data, y.nbytes)
    np.testing.assert_array_equal(y, a @ b)


@pytest.mark.parametrize("force", ["wgmma-128x64x64-coop2", "multistage-128x64x32"])
def test_rows_past_the_end_load_no_gate(model, force):
    """All rows of a slab share a gate, and the last tile has slabs without any row."""
    model(
        """(float16[3,64,32] a, float16[32,64] b, float16[3,1,64] gate) => (float16[3,64,64] y) {
            p = MatMul(a, b)  y = Mul(p, gate) }"""
    ).check(force)
