# RUN: %pytest %s
"""Block-scaled mma.sync: kernels made with CuTe, and the selectors that those leave at zero."""

import numpy as np
import pytest
from ml_dtypes import float4_e2m1fn, float8_e4m3fn, float8_e5m2, float8_e8m0fnu
from simulated_card import INPUTS, Fault, kernel, run

PTX = (INPUTS / "cute_kernels.ptx").read_text()
RANDOM = np.random.default_rng(0)
FORMATS = {
    "nvfp4": (float4_e2m1fn, float4_e2m1fn, float8_e4m3fn, 16),
    "mxfp4": (float4_e2m1fn, float4_e2m1fn, float8_e8m0fnu, 32),
    "mxfp8": (float8_e4m3fn, float8_e5m2, float8_e8m0fnu, 32),
}


def factor(rows, depth, code, scale, block):
    codes = RANDOM.uniform(-6, 6, (rows, depth)).astype(code)
    scales = (2 ** RANDOM.uniform(-3, 3, (rows, depth // block))).astype(scale)
    return (
        codes.view("B"),
        scales.view("B"),
        codes.astype("d") * scales.astype("d").repeat(block, 1),
    )


@pytest.mark.parametrize("target", ["sm_120a", "sm_121a"])
@pytest.mark.parametrize("name", FORMATS)
def test_cute_product(name, target):
    m, n, k = 32, 24, 192
    left, right, scale, block = FORMATS[name]
    *a, a_values = factor(m, k, left, scale, block)
    *b, b_values = factor(n, k, right, scale, block)
    c = np.zeros((m, n), "f")
    ptx = PTX.replace(".target sm_120a", f".target {target}")
    run(ptx, *a, *b, c, k, name=name, target=target, grid=(m // 16, n // 8), block=32)
    np.testing.assert_allclose(c, a_values @ b_values.T, rtol=1e-6, atol=1e-2)


def scales_that_were_used(a_selectors, b_selectors, target="sm_120a"):
    """All codes are 1, so a sum is 32 times its two scales."""
    exponents = RANDOM.integers(-20, 20, (2, 32, 16))
    a, b = (exponents + 127).astype("B")
    body = f"""
        ld.b32 %r1, [%a_t]; ld.b32 %r2, [%b_t]; mov.b32 %r0, 0x38383838; mov.b32 %r3, 0;
        mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.f32.e4m3.e4m3.f32.ue8m0
            {{%r4, %r5, %r6, %r7}}, {{%r0, %r0, %r0, %r0}}, {{%r0, %r0}}, {{%r3, %r3, %r3, %r3}},
            %r1, {{{a_selectors}}}, %r2, {{{b_selectors}}};
        st.v4.b32 [%c_t], {{%r4, %r5, %r6, %r7}};"""
    sums = np.zeros((32, 4), "f")
    run(kernel(body, "a b c", target=target), a, b, sums, target=target)
    return exponents, np.log2(sums / 32)


def test_selectors():
    (a, b), found = scales_that_were_used("2, 1", "3, 2")
    lane, index = np.indices((32, 4))
    expected = a[lane // 4 * 4 + 2 + index // 2, 2] + b[(lane % 4 * 2 + index % 2) * 4 + 2, 3]
    np.testing.assert_array_equal(found, expected)


def test_a_selector_out_of_range_is_a_fault():
    with pytest.raises(Fault, match=r"selectors \{0, 2\} name no scales"):
        scales_that_were_used("0, 2", "0, 0")


def test_other_targets_lack_it():
    with pytest.raises(Fault, match="block-scaled"):
        scales_that_were_used("0, 0", "0, 0", target="sm_90a")
