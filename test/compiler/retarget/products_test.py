# RUN: %pytest %s
"""Products with epilogues, and their descriptions as those of candidates."""

import re
import shutil
from pathlib import Path

import commands
import numpy as np
import pytest
from kernels import (
    BUNDLE,
    INPUTS,
    PRODUCT,
    described,
    distance,
    formula_in,
    nvcc,
    refusal,
    retarget,
    run_bundle,
)

NONE, SILU, CLAMPED_LEAKY, GELU, RESIDUAL, ERF, OVERFLOW, SHORT_OF_ONE = 0, 1, 2, 4, 8, 16, 32, 64
UNDERFLOW, OFFSET = 128, 256
EXTRA_SHAPES = {SILU: [12], RESIDUAL: [20, 12]}
EPILOGUES = {
    NONE: lambda x, _: x,
    SILU: lambda x, bias: (x + bias) / (1 + np.exp(-x - bias)),
    CLAMPED_LEAKY: lambda x, _: np.minimum(np.maximum(x, 0.01 * x), 20),
    GELU: lambda x, _: 0.5 * x * (1 + np.tanh(0.79788456 * (x + 0.044715 * x**3))),
    RESIDUAL: lambda x, other: x + other,
}
MODEL = Path(__file__).parents[1] / "pipeline" / "Inputs" / "product.mlir"


def launch_of(epilogue, element="f16"):
    def change(description):
        if shape := EXTRA_SHAPES.get(epilogue):
            description["tensors"].append({"name": "extra", "role": "input", "shape": shape})
            description["parameters"][2]["value"] = "extra"
        for tensor in description["tensors"]:
            tensor["type"] = element
        description["dims"]["epilogue"] = epilogue

    return described(PRODUCT, change)


def draw(epilogue, deviation, dtype=np.float16):
    """Every element is exact in both types."""
    random = np.random.default_rng(0)
    shapes = {"a": [20, 40], "b": [40, 12], "extra": EXTRA_SHAPES.get(epilogue)}
    drawn = {x: random.normal(0, deviation, shape) for x, shape in shapes.items() if shape}
    return {x: (np.round(4 * array) / 4).astype(dtype) for x, array in drawn.items()}


def check_bundle(epilogue, dtype, limit):
    inputs = draw(epilogue, 2, dtype)
    wanted = EPILOGUES[epilogue](inputs["a"].astype("d") @ inputs["b"], inputs.get("extra"))
    assert distance(run_bundle(inputs), {"y": wanted}) < limit


@pytest.mark.parametrize("form", ["product_ptx", "product_cubin"])
@pytest.mark.parametrize("epilogue", EPILOGUES)
def test_epilogues(request, form, epilogue):
    done = retarget(request.getfixturevalue(form), launch_of(epilogue), *BUNDLE)
    assert "sum(d: a[i0, d] * b[d, i1])" in formula_in(done)
    assert "1 kernel in 1 launch" in done.stderr
    check_bundle(epilogue, np.float16, 2e-3)


@pytest.mark.parametrize(
    ("shapes", "dims", "formula"),
    [
        ([[1, 40], [40, 12], [12]], {"m": 1}, "y[i0] = sum(d: a[0, d] * b[d, i0])"),
        ([[20, 40], [40], [20]], {"n": 1}, "y[i0] = sum(d: a[i0, d] * b[d])"),
        ([[40], [40], [1]], {"m": 1, "n": 1}, "y[0] = sum(d: a[d] * b[d])"),
        (
            [[4, 5, 40], [40, 2, 6], [4, 5, 2, 6]],
            {},
            "y[i0, i1, i2, i3] = sum(d: a[i0, i1, d] * b[d, i2, i3])",
        ),
    ],
)
def test_other_ranks(product_ptx, shapes, dims, formula):
    def change(description):
        description["dims"] |= dims
        for tensor, shape in zip(description["tensors"], shapes, strict=True):
            tensor["shape"] = shape

    assert formula_in(retarget(product_ptx, described(PRODUCT, change), *BUNDLE)) == formula


def test_a_square(product_ptx):
    def change(description):
        del description["tensors"][1]
        description["tensors"][1]["strides"] = [1, "m"]
        description["parameters"][1]["value"] = "a"

    done = retarget(product_ptx, described(PRODUCT, change), *BUNDLE, m=20, n=20, k=20)
    assert formula_in(done) == "y[i0, i1] = sum(d: a[i1, d] * a[d, i0])"


@pytest.mark.parametrize("form", ["ptx", "cubin"])
def test_one_of_several_kernels(form):
    other = "__global__ void other(long long *p) { *p = clock64(); }"
    Path("two.cu").write_text(other + (INPUTS / "product.cu").read_text())
    kernel = nvcc("two.cu", Path(f"two.{form}"), "--use_fast_math")
    assert '"entry" must name one of its 2 kernels' in refusal(kernel, PRODUCT)
    launch = described(PRODUCT, lambda d: d.update(entry="product"))
    assert formula_in(retarget(kernel, launch)) == "y[i0, i1] = sum(d: a[i0, d] * b[d, i1])"


def test_bf16():
    ptx = nvcc(INPUTS / "product.cu", Path("bf16.ptx"), "--use_fast_math", "-DBF16")
    assert "extra[i1]" in formula_in(retarget(ptx, launch_of(SILU, "bf16"), *BUNDLE))
    check_bundle(SILU, np.float32, 1e-2)


def test_a_test_for_overflow_is_kept(product_ptx):
    assert "inf" in formula_in(retarget(product_ptx, launch_of(OVERFLOW), *BUNDLE))
    inputs = draw(OVERFLOW, 8)
    product = inputs["a"].astype("d") @ inputs["b"]
    assert distance(run_bundle(inputs), {"y": np.where(product > 340.28, 0, product)}) < 2e-3


@pytest.mark.parametrize(
    ("epilogue", "cause"),
    [
        (ERF, r"PTX line \d+ `"),
        (SHORT_OF_ONE, r"y\[0, 0\]: a sum lacks term 39"),
        (UNDERFLOW, "`mul.* scales data down to where it is flushed"),
    ],
)
def test_refused(product_ptx, epilogue, cause):
    assert re.search(cause, refusal(product_ptx, launch_of(epilogue)))


def test_a_kernel_that_rounds_otherwise_gets_no_bundle(product_ptx):
    # Its sums start at 1e7, so each mma rounds them to integers.
    done = retarget(product_ptx, launch_of(OFFSET), *BUNDLE, status=1)
    assert "differs from the original on ordinary inputs: in 'y'" in done.stderr
    assert not Path("new.ws").exists()


def enter(product_ptx, command, change, status=0):
    shutil.copy(product_ptx, "launch.ptx")
    described(PRODUCT, change)
    options = "--target=sm_80", "--dim=m=1..40", "--dim=n=12", "--dim=k=24"
    return commands.warpsmith(*command, MODEL, *options, "--candidate=launch.ptx", status=status)


def test_a_candidate_takes_the_same_description(product_ptx):
    said = enter(product_ptx, ["compile", "--explain"], lambda d: d.update(multiples={"m": 4}))
    assert re.search(r"if a multiple of 4\n +won: custom-launch .* it passed the oracle", said)
    assert "PASS" in enter(product_ptx, ["check", "--device=sim", "--force=custom"], lambda _: None)


def test_a_candidate_with_a_wrong_description_fails_the_oracle(product_ptx):
    said = enter(product_ptx, ["compile", "--explain"], lambda d: d.update(grid=[1]))
    assert re.search("custom-launch is not used .* failed the oracle", said)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"replaces": ""}, 'a candidate needs "replaces"'),
        ({"entry": "other"}, "the PTX has no entry 'other'"),
        ({"grid": ["m", "n"]}, "grid[1] must be 1"),
        ({"grid": ["m / 16"]}, "grid[0] must be integer arithmetic"),
        ({"grid": ["floordiv(m, 0)"]}, "grid[0] must be integer arithmetic"),
        ({"dims": {"epilogue": "epilogue"}}, "is defined in terms of itself"),
        ({"block": [48]}, "block[0] must be a fixed number of whole warps"),
        ({"shared_bytes": "k"}, "shared_bytes must be a fixed number"),
        ({"multiples": {"m": 0}}, "'multiples' takes m, n and k"),
        ({"parameters": [{"fields": []}]}, "parameters[0] is a structure"),
        ({"parameters": [{"type": "f32", "value": 1}]}, "must be a pointer or an integer"),
        ({"parameters": []}, "a candidate needs parameters"),
        ({"parameters": [{"type": "i32", "value": 1}]}, "but the description passes [4]"),
    ],
)
def test_what_a_candidate_cannot_take(product_ptx, change, cause):
    said = enter(product_ptx, ["compile", "--explain"], lambda d: d.update(change), status=1)
    assert "launch.json" in said
    assert cause in said
