# RUN: %pytest %s
"""`--quantize` keeps the range of weights and activations, and says which products it leaves."""

import ml_dtypes
import numpy as np
import pytest
from commands import warpsmith
from onnx_text import parse, save

TYPES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16, "float": np.float32}
# The relative error of a product of normal values, with some room.
PAIRS = {"fp8": 0.07, "fp8-e5m2": 0.13, "mxfp8": 0.07, "mxfp4": 0.27, "nvfp4": 0.23}
LIMITS = {"int8": 0.02, "int4": 0.17} | PAIRS | {f"{name}-weights": e for name, e in PAIRS.items()}
TARGETS = ["sm_86", "sm_90a", "sm_120a"]
ROWS, DEPTH, COLUMNS = 64, 128, 64


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def multiply(folder, form, dtype, x, w):
    """Yields each target's result, beside that of float64."""
    x, w = x.astype(TYPES[dtype]), w.astype(TYPES[dtype])
    text = f"m ({dtype}[{len(x)},{len(w)}] x) => ({dtype}[?,?] y) {{ y = MatMul(x, w) }}"
    model = save(parse(text, weights={"w": w}), folder)
    np.save(folder / "x.npy", x.astype(np.float32))
    bundle, out = folder / "model.ws", folder / "out"
    warpsmith("compile", model, "--quantize", form, "--target", ",".join(TARGETS), "-o", bundle)
    for target in TARGETS:
        warpsmith("run", bundle, "--device", f"sim:{target}", "--inputs", folder, "--outputs", out)
        with np.errstate(invalid="ignore"):
            yield np.load(out / "y.npy").astype(float), x.astype(float) @ w.astype(float)


def error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.mark.parametrize("form", LIMITS)
@pytest.mark.parametrize(
    ("dtype", "tiny", "huge"),
    [("float16", 3e-6, 5e3), ("bfloat16", 1e-33, 1e30), ("float", 1e-33, 1e30)],
)
def test_each_row_and_channel_keeps_its_own_range(tmp_path, form, dtype, tiny, huge):
    # Quarters of the rows and of the columns are tiny, ordinary, huge and zero.
    sizes = np.array([tiny, 0.1, huge, 0])
    x = normal(ROWS, DEPTH) * sizes.repeat(ROWS // 4)[:, None]
    w = normal(DEPTH, COLUMNS) * sizes.repeat(COLUMNS // 4)
    for got, want in multiply(tmp_path, form, dtype, x, w):
        got, want = (each.reshape(4, ROWS // 4, 4, -1).swapaxes(1, 2) for each in (got, want))
        for at in [(0, 1), (1, 0), (1, 1), (0, 2), (2, 0), (1, 2), (2, 1)]:
            assert error(got[at], want[at]) < LIMITS[form], at
        assert not got[3].any()
        assert not got[:, 3].any()


@pytest.mark.parametrize("form", LIMITS)
def test_the_largest_f16_does_not_round_to_infinity(tmp_path, form):
    x, w = normal(ROWS, DEPTH) * 1e-3, normal(DEPTH, COLUMNS) * 1e-3
    x[:, 0], w[0] = 65504, 0.5
    # In another block, and beside activations that keep the sums small.
    x[:, -2:], w[-2, ::2], w[-1, ::2] = 0, 65504, -65504
    for got, want in multiply(tmp_path, form, "float16", x, w):
        assert np.isfinite(got).all()
        assert error(got[:, 1::2], want[:, 1::2]) < LIMITS[form]


@pytest.mark.parametrize("form", [*PAIRS, "int4", "nvfp4-weights"])
@pytest.mark.parametrize("dtype", ["float16", "float"])
def test_what_is_not_finite_spoils_its_own_row_only(tmp_path, form, dtype):
    x = normal(ROWS, DEPTH)
    x[0, 5], x[1, 70], x[2, 127] = np.inf, -np.inf, np.nan
    for got, want in multiply(tmp_path, form, dtype, x, normal(DEPTH, COLUMNS) * 1e-3):
        assert not np.isfinite(got[:3]).any()
        assert error(got[3:], want[3:]) < LIMITS[form]


@pytest.mark.parametrize(("form", "depth"), [("mxfp4", 32), ("nvfp4", 16), ("mxfp8", 32)])
def test_a_single_block_keeps_its_range(tmp_path, form, depth):
    x = np.sign(normal(ROWS, depth)) * 65504
    for got, want in multiply(tmp_path, form, "float16", x, normal(depth, COLUMNS) * 1e-3):
        assert error(got, want) < LIMITS[form]


def test_says_which_products_are_left(tmp_path):
    text = """m (float[8,8] x, float[2,8,8] z) => (float[?,?] a, float[?,?] b, float[?,?,?] c) {
      [squared] a = MatMul(x, x)
      [flipped] b = MatMul(w, x)
      [batched] c = MatMul(z, ws)
    }"""
    weights = {"w": np.float32(normal(8, 8)), "ws": np.float32(normal(2, 8, 8))}
    model = save(parse(text, weights=weights), tmp_path)
    said = warpsmith("compile", model, "--quantize", "int8", "--emit", "graph")
    assert "warning: --quantize int8 found no weights to quantise" in said
    assert "whose right factor is computed at run time: squared" in said
    assert "whose weights are the left factor: flipped" in said
    assert "whose weights are not one matrix of a fixed shape: batched" in said
