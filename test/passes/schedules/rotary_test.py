# RUN: %pytest %s
"""Rotary embeddings and cache appends in the epilogue of the projection before them."""

import re

import numpy as np
import pytest
from commands import run

WIDTH = 512
CACHES = "float16[b,2,past,{0}] oldK, float16[b,2,past,{0}] oldV"


def draw(*shape):
    return (np.random.default_rng(shape).normal(size=shape) / 16).astype(np.float16)


def layer(model, rotate, size=64, table=32, cached=False, queries=4, **constants):
    """Some query heads on two key heads. `rotate` is the text that makes `{y}` of `{x}`."""
    weights = {
        "wq": draw(WIDTH, queries * size),
        "bq": draw(queries * size),
        "heads": np.int64([0, 0, -1, size]),
    }
    weights |= zip(["wk", "wv"], draw(2, WIDTH, 2 * size), strict=True)
    weights |= zip(["bk", "bv"], draw(2, 2 * size), strict=True)
    steps = [
        f"{n}0 = MatMul(x, w{n}) {n}1 = Add({n}0, b{n}) {n}2 = Reshape({n}1, heads)"
        f"{n} = Transpose<perm=[0,2,1,3]>({n}2)"
        for n in "qkv"
    ]
    steps += [rotate.format(x=n, y=f"r{n}") for n in "qk"]
    inputs = f"float16[b,seq,{WIDTH}] x, float16[b,seq,{table}] cos, float16[b,seq,{table}] sin"
    if cached:
        head = f"({inputs}, {CACHES.format(size)}) => (float16[] y, float16[] newK, float16[] newV)"
        steps.append("y, newK, newV = Attention(rq, rk, v, , oldK, oldV)")
    else:
        head = f"({inputs}) => (float16[] y)"
        steps.append("y = Attention(rq, rk, v)")
    constants = {name: np.asarray(value) for name, value in constants.items()}
    return model(f"{head} {{ {' '.join(steps)} }}", **weights, **constants)


def operator(attributes=""):
    return f"{{y}} = RotaryEmbedding{attributes}({{x}}, cos, sin)"


def sizes(**extents):
    return [word for name, extent in extents.items() for word in ("--dim", f"{name}={extent}")]


@pytest.mark.parametrize(
    ("force", "target", "seq"),
    [
        ("wgmma", "sm_90a", 70),
        ("wgmma-pingpong", "sm_90a", 150),
        ("wgmma-swap", "sm_90a", 2),
        ("wgmma-split2", "sm_90a", 2),
        ("tma", "sm_120a", 70),
        ("multistage", "sm_80", 70),
        ("generic", "sm_80", 3),
    ],
)
def test_every_schedule(model, force, target, seq):
    layer(model, operator()).fuses_to("gated", "attention").check(
        force, *sizes(b=2, seq=seq), target=target
    )


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize(
    ("attributes", "size", "table"),
    [
        ("", 128, 64),
        ("<interleaved=1>", 64, 32),
        ("<rotary_embedding_dim=32>", 80, 16),
        ("<rotary_embedding_dim=12, interleaved=1>", 32, 6),
    ],
)
def test_forms_of_the_operator(model, attributes, size, table, cached):
    layer(model, operator(attributes), size, table, cached).fuses_to(
        *["rows"] * cached, "gated", "attention"
    ).check("wgmma", *sizes(b=2, seq=37))


SPELLED = """{x}c = Unsqueeze(cos, one) {x}s = Unsqueeze(sin, one) %s
    {x}a = Mul({x}, {x}c) {x}b = Mul({x}t, {x}s) {y} = Add({x}a, {x}b)"""
HALVES = """{x}l, {x}h = Split<axis=3, num_outputs=2>({x})
    {x}n = Neg({x}h) {x}t = Concat<axis=3>({x}n, {x}l)"""
NEIGHBOURS = """{x}e = Slice({x}, zero, end, last, two) {x}o = Slice({x}, one, end, last, two)
    {x}n = Neg({x}o) {x}u = Unsqueeze({x}n, last) {x}w = Unsqueeze({x}e, last)
    {x}p = Concat<axis=4>({x}u, {x}w) {x}t = Reshape({x}p, flat)"""


@pytest.mark.parametrize("turn", [HALVES, NEIGHBOURS])
def test_spelled_out(model, turn):
    constants = {"zero": [0], "one": [1], "two": [2], "end": [64], "last": [-1]}
    layer(model, SPELLED % turn, table=64, flat=[0, 0, 0, 64], **constants).fuses_to(
        "gated", "attention"
    ).check("wgmma", *sizes(b=2, seq=37))


def normed(model, norm="RMSNormalization({x}, {x}g)", rotation="", size=128, table=64, **options):
    gains = dict(zip(["qg", "kg", "shift"], 16 * draw(3, size), strict=True))
    steps = f"{{x}}m = {norm} {{y}} = RotaryEmbedding{rotation}({{x}}m, cos, sin)"
    return layer(model, steps, size, table, **options, **gains)


@pytest.mark.parametrize(
    ("force", "target", "seq"),
    [
        ("wgmma-128x128x64-pingpong", "sm_90a", 150),
        ("wgmma-128x256x64-coop2-cluster1x2", "sm_90a", 70),
        ("wgmma-swap", "sm_90a", 2),
        ("tcgen05", "sm_100a", 70),
        ("tma", "sm_120a", 70),
        ("multistage", "sm_80", 70),
        ("generic", "sm_80", 3),
    ],
)
def test_norms_of_heads_in_every_schedule(model, force, target, seq):
    normed(model).fuses_to("gated", "attention").check(force, *sizes(b=2, seq=seq), target=target)


@pytest.mark.parametrize("rotation", ["", "<interleaved=1>"])
def test_layer_norms_of_heads_before_a_cache(model, rotation):
    norm = "LayerNormalization({x}, {x}g, shift)"
    normed(model, norm, rotation, size=64, table=32, cached=True).fuses_to(
        "rows", "gated", "attention"
    ).check("wgmma", *sizes(b=2, seq=37))


def test_a_head_that_is_only_partly_rotated_keeps_its_norm_apart(model):
    normed(model, rotation="<rotary_embedding_dim=32>", table=16).fuses_to(
        "fused_region", "rows", "rows", "rows", "attention"
    ).check("wgmma", *sizes(b=2, seq=5))


@pytest.mark.parametrize("tile", ["128x128x64-pingpong", "64x160x64", "64x192x64-cluster1x2"])
def test_tma_stores_runs_of_columns(model, tile):
    """Some of the tiles reach past N, and all past M."""
    built, options = layer(model, operator()), sizes(b=2, seq=75)
    code = built.compile(f"wgmma-{tile}", *options).glob("sm_90a/gated*.ptx")
    assert "st.global" not in next(code).read_text()
    built.check(f"wgmma-{tile}", *options)


@pytest.mark.parametrize(("repeats", "loads"), [(True, 2), (False, 4)])
def test_a_table_whose_halves_are_equal_is_read_once(model, repeats, loads):
    tables = 16 * draw(2, 9, 64)
    if repeats:
        tables[..., 32:] = tables[..., :32]
    rotate = f"{HALVES} {{x}}a = Mul({{x}}, c) {{x}}b = Mul({{x}}t, s) {{y}} = Add({{x}}a, {{x}}b)"
    built, options = layer(model, rotate, c=tables[0], s=tables[1]), sizes(b=1, seq=9)
    fused = run("warpsmith", "compile", built.path, "--emit", "fused", *options).stdout
    assert len(re.findall(r"graph.load \d\[64\*i0", fused)) == loads
    built.check("wgmma", *options)


def test_positions_pick_rows_of_the_tables(model):
    """Also with each head's Q, K and V side by side in one matrix."""
    model(
        f"""(float16[2,37,{WIDTH}] x, int64[2,37] positions) => (float16[] y) {{
        all = MatMul(x, w) split = Reshape(all, heads) byHead = Transpose<perm=[0,2,1,3]>(split)
        q, k, v = Split<axis=3, num_outputs=3>(byHead)
        rq = RotaryEmbedding(q, cos, sin, positions) rk = RotaryEmbedding(k, cos, sin, positions)
        y = Attention(rq, rk, v)
    }}""",
        w=draw(WIDTH, 576),
        heads=np.int64([0, 0, 3, 192]),
        cos=16 * draw(50, 32),
        sin=16 * draw(51, 32)[1:],
    ).fuses_to("gated", "attention").check("wgmma")


def test_appending_needs_no_pairs(model):
    layer(model, "{y} = Identity({x})", cached=True).fuses_to(
        "rows", "fused_region", "attention"
    ).check("wgmma", *sizes(b=2, seq=5))


@pytest.mark.parametrize("format", ["int4", "fp8-weights", "mxfp4-weights"])
def test_codes_take_their_scales_along(model, format):
    options = ["--quantize", format, *sizes(b=2, seq=5)]
    layer(model, operator()).fuses_to("gated", "attention", options=options).check(
        "wgmma", *options
    )


def test_a_shift_is_no_rotation(model):
    """Each element needs the next one, so no two columns serve two elements."""
    shift = """{x}l = Slice({x}, zero, one, last) {x}h = Slice({x}, one, end, last)
        {x}t = Concat<axis=3>({x}h, {x}l)"""
    layer(model, SPELLED % shift, table=64, zero=[0], one=[1], end=[64], last=[-1]).fuses_to(
        "fused_region", "rows", "attention"
    ).check("wgmma", *sizes(b=2, seq=5))


@pytest.mark.parametrize(
    ("shape", "order"), [([1, 4, 6, 64], [0, 2, 1, 3]), ([1, 6, 4, 64], [0, 1, 2, 3])]
)
def test_one_row_of_the_projection_holds_several_tokens(model, shape, order):
    model(
        f"""(float16[1,64] x, float16[1,4,32] cos, float16[1,4,32] sin) => (float16[] y) {{
        all = MatMul(x, w) split = Reshape(all, shape) byHead = Transpose<perm={order}>(split)
        q, k, v = Split<axis=1, num_outputs=3>(byHead)
        rq = RotaryEmbedding(q, cos, sin) rk = RotaryEmbedding(k, cos, sin)
        y = Attention(rq, rk, v)
    }}""",
        w=draw(64, 1536),
        shape=np.int64(shape),
    ).check("wgmma")


def test_norms_of_as_many_query_heads_as_key_heads(model):
    normed(model, queries=2).fuses_to("gated", "attention").check("wgmma", *sizes(b=2, seq=37))
