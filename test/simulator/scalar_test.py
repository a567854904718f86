# RUN: %pytest %s
"""One thread's instructions, against values worked out from the PTX ISA and against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from simulated_card import kernel, run

ONE, TINY, NAN, INF = "0f3F800000", "0f30800000", "0f7FC00000", "0f7F800000"
STORES = {
    "%r0": "st.u32 [%out], %r0;",
    "%d0": "st.u64 [%out], %d0;",
    "%h0": "st.u16 [%out], %h0;",
    "%p0": "@%p0 st.u8 [%out], 1;",
}

# The result is register 0 of the last instruction.
CASES = [
    ("sub.s32 %r0, 3, 5;", 0xFFFFFFFE),
    ("add.s16 %h0, 0x7FFF, 1;", 0x8000),
    ("add.s16x2 %r0, 0x0001FFFF, 0x00020001;", 0x00030000),
    ("mul.hi.s32 %r0, -2, 0x40000001;", 0xFFFFFFFF),
    ("mul.hi.u64 %d0, -1, -1;", 2**64 - 2),
    ("mul.hi.s64 %d0, -3, 0x4000000000000000;", 2**64 - 1),
    ("mul.hi.s16 %h0, -32768, 4;", 0xFFFE),
    ("mul.wide.s16 %r0, -2, 300;", 2**32 - 600),
    ("mad.wide.s32 %d0, -2, 0x7FFFFFFF, 1;", 2**64 - 2**32 + 3),
    ("mad.lo.s32 %r0, 7, -3, 100;", 79),
    ("div.s32 %r0, -7, 2;", 2**32 - 3),
    ("div.s32 %r0, 0x80000000, -1;", 0x80000000),
    ("div.u32 %r0, 7, 0;", 0xFFFFFFFF),
    ("rem.s64 %d0, -7, 4;", 2**64 - 3),
    ("abs.s16 %h0, -5;", 5),
    ("min.s16 %h0, 0xFFFF, 1;", 0xFFFF),
    ("max.u32 %r0, -1, 1;", 0xFFFFFFFF),
    ("max.relu.s32 %r0, -1, -5;", 0),
    ("add.cc.u32 %r1, -1, 1; addc.cc.u32 %r1, -1, 0; addc.u32 %r0, 5, 0;", 6),
    ("sub.cc.u64 %d1, 0, 1; subc.u64 %d0, 5, 1;", 3),
    ("mad.lo.cc.u32 %r1, -1, -1, -1; madc.hi.u32 %r0, -1, -1, 0;", 0xFFFFFFFF),
    ("shl.b32 %r0, 1, 32;", 0),
    ("shr.s32 %r0, -8, 40;", 0xFFFFFFFF),
    ("add.u16 %h1, 0xFFFF, 0x8001; shr.u16 %h0, %h1, 15;", 1),
    ("shf.l.wrap.b32 %r0, 0xAB000000, 0x12, 40;", 0x12AB),
    ("shf.r.clamp.b32 %r0, 1, 2, 40;", 2),
    ("bfe.u32 %r0, 0xABCD, 4, 8;", 0xBC),
    ("bfe.s32 %r0, 0xABCD, 4, 8;", 0xFFFFFFBC),
    ("bfe.s32 %r0, 0x80000000, 28, 8;", 0xFFFFFFF8),
    ("bfi.b32 %r0, 0x12, 0xFFFF, 4, 8;", 0xF12F),
    ("bmsk.clamp.b32 %r0, 4, 8;", 0xFF0),
    ("szext.wrap.s32 %r0, 0x1F, 5;", 0xFFFFFFFF),
    ("lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x6A;", 0x6A),
    ("prmt.b32 %r0, 0x33228100, 0x77665544, 0x9472;", 0xFF447722),
    ("popc.b64 %r0, -2;", 63),
    ("clz.b32 %r0, 0;", 32),
    ("bfind.s32 %r0, -5;", 2),
    ("bfind.shiftamt.u32 %r0, 5;", 29),
    ("brev.b32 %r0, 3;", 0xC0000000),
    (
        "mov.b64 {%h1, %h2, %h3, _}, 0x0004000300020001; mov.b32 %r0, {%h3, %h2};",
        0x00020003,
    ),
    ("mov.b64 %d1, 0x200000001; mov.b64 {%r1, %r2}, %d1; mov.b64 %d0, {%r2, %r1};", 0x100000002),
    (f"add.rp.f32 %r0, {ONE}, {TINY};", 0x3F800001),
    (f"sub.rz.f32 %r0, {ONE}, {TINY};", 0x3F7FFFFF),
    ("fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002;", 0x28800000),
    (f"fma.rm.f32 %r0, {ONE}, 0fBF800000, 0fB0800000;", 0xBF800001),
    ("mul.f32 %r0, 0f00800000, 0.5;", 0x00400000),
    ("mul.ftz.f32 %r0, 0f80800000, 0.5;", 0x80000000),
    (f"add.sat.f32 %r0, {NAN}, {ONE};", 0),
    (f"max.f32 %r0, {NAN}, {ONE};", 0x3F800000),
    (f"max.NaN.f32 %r1, {ONE}, {NAN}; testp.notanumber.f32 %p0, %r1;", 1),
    ("min.f32 %r0, 0f00000000, 0f80000000;", 0x80000000),
    (f"max.f32 %r0, {ONE}, 3.0, 2.0;", 0x40400000),
    ("div.rn.f64 %d0, 1.0, 3.0;", 0x3FD5555555555555),
    ("div.approx.f32 %r0, 0f7F000000, 0f7F000000;", 0),
    ("rsqrt.approx.f32 %r0, 4.0;", 0x3F000000),
    ("ex2.approx.ftz.f32 %r0, -130.0;", 0),
    ("lg2.approx.f32 %r0, 8.0;", 0x40400000),
    (f"tanh.approx.f32 %r0, {INF};", 0x3F800000),
    ("copysign.f32 %r0, -1.0, 2.0;", 0xC0000000),
    ("mov.b32 %r1, 0x40003C00; fma.rn.f16x2 %r0, %r1, %r1, %r1;", 0x46004000),
    ("mov.b32 %r1, 0x4000BF80; neg.bf16x2 %r0, %r1;", 0xC0003F80),
    ("mov.b64 %d1, 0x400000003F800000; add.rn.f32x2 %d0, %d1, %d1;", 0x4080000040000000),
    ("mov.b16 %h1, 0x4000; sub.rn.f32.f16 %r0, %h1, 0.5;", 0x3FC00000),
    ("mov.b16 %h1, 0x4040; fma.rn.f32.bf16 %r0, %h1, %h1, -1.0;", 0x41000000),
    ("setp.lt.s16 %p0, -1, 0;", 1),
    ("setp.lo.u32 %p0, -1, 0;", 0),
    (f"setp.ne.f32 %p0, {NAN}, {ONE};", 0),
    (f"setp.ltu.f32 %p0, {NAN}, {ONE};", 1),
    ("setp.gtu.f64 %p0, 2.0, 2.0;", 0),
    ("setp.eq.u32 %p1|%p2, 1, 2; setp.ge.and.u32 %p3, 2, 2, !%p1; and.pred %p0, %p2, %p3;", 1),
    ("set.gt.f32.s32 %r0, 2, 1;", 0x3F800000),
    ("setp.eq.u32 %p1, 1, 2; selp.b64 %d0, 7, 9, %p1;", 9),
    ("mov.b32 %r1, 0x180; cvt.s64.s8 %d0, %r1;", 2**64 - 128),
    ("mov.b32 %r1, 0x18000; cvt.s16.s32 %r0, %r1;", 0xFFFF8000),
    ("cvt.u64.s32 %d0, -1;", 2**64 - 1),
    ("cvt.sat.u8.s32 %r0, 300;", 255),
    ("cvt.rni.s32.f32 %r0, 2.5;", 2),
    ("cvt.rmi.s32.f32 %r0, -2.5;", 2**32 - 3),
    ("cvt.rzi.s32.f32 %r0, 3e9;", 0x7FFFFFFF),
    ("cvt.rzi.u64.f64 %d0, -1.0;", 0),
    (f"cvt.rzi.s32.f32 %r0, {NAN};", 0),
    (f"cvt.rzi.s64.f32 %d0, {NAN};", 2**63),
    ("cvt.rpi.f32.f32 %r0, 0.25;", 0x3F800000),
    ("cvt.rz.f32.u32 %r0, 0xFFFFFFFF;", 0x4F7FFFFF),
    ("cvt.rm.f64.u64 %d0, 0;", 0),
    ("cvt.rn.bf16.s64 %h0, 0x4040000000000001;", 0x5E81),
    ("cvt.rz.f16.f32 %h0, 1e9;", 0x7BFF),
    ("cvt.rm.f16.f32 %h0, 0fB0800000;", 0x8001),
    ("cvt.rn.f16.f64 %h0, 0d3FF0020000000001;", 0x3C01),
    ("cvt.rn.relu.bf16x2.f32 %r0, 2.0, -1.0;", 0x40000000),
    ("cvt.rna.tf32.f32 %r0, 0f3F801000;", 0x3F802000),
    ("cvt.rn.tf32.f32 %r0, 0f3F801000;", 0x3F800000),
    (f"cvt.rn.satfinite.e4m3x2.f32 %h0, -1000.0, {INF};", 0xFE7E),
    ("mov.b16 %h1, 0x4038; cvt.rn.f16x2.e4m3x2 %r0, %h1;", 0x40003C00),
    (
        ".reg .b8 b; cvt.rn.satfinite.e2m1x2.f32 b, 9.0, -0.5; cvt.rn.f16x2.e2m1x2 %r0, b;",
        0x4600B800,
    ),
    ("st.shared.u32 [smem], 0x8000; ld.shared.s8 %d0, [%smem+1];", 2**64 - 128),
    (
        ".local .align 8 .b8 a[8]; st.local.v2.u32 [a], {1, 2};"
        "cvta.local.u64 %d1, a; ld.u64 %d0, [%d1];",
        0x200000001,
    ),
    ("cvta.shared.u64 %d1, smem; isspacep.shared %p0, %d1;", 1),
    (
        "st.shared.u32 [smem], 3; red.shared.max.s32 [smem], -1;"
        "atom.shared.inc.u32 %r0, [smem], 3;",
        3,
    ),
    (
        "st.shared.u32 [smem], 3; atom.shared.cas.b32 %r1, [smem], 3, 8;ld.shared.u32 %r0, [smem];",
        8,
    ),
    (
        f"st.shared.f32 [smem], {ONE}; red.shared.add.f32 [smem], 2.0; ld.shared.u32 %r0, [smem];",
        0x40400000,
    ),
    ("mov.b32 %r1, 1; { .reg .b32 %r1; mov.b32 %r1, 2; } mov.b32 %r2, %r1; mov.b32 %r0, %r2;", 1),
    # Fresh registers and shared memory are poison.
    ("mov.b32 %r0, %r9;", 0xFFFFFFFF),
    ("ld.shared.u32 %r0, [smem];", 0xFFFFFFFF),
]


@pytest.mark.parametrize(("body", "expected"), CASES)
def test_instruction(body, expected):
    result = body.split(";")[-2].split()[1].rstrip(",")
    out = np.zeros(1, np.uint64)
    run(kernel(body + STORES[result], target="sm_120a"), out, target="sm_120a", block=1, shared=8)
    assert hex(out[0]) == hex(expected)


def convert(instruction, values, dtype):
    """Applies an instruction from register `a` to register `b` to every value."""
    results = np.zeros(len(values), dtype)
    size, result_size = values.itemsize, results.itemsize
    body = f"""
        .reg .b{8 * size} a; .reg .b{8 * result_size} b;
        mov.u32 %r0, %ctaid.x; mad.lo.u32 %r0, %r0, 256, %t;
        mad.wide.u32 %d0, %r0, {size}, %in; ld.global.nc.b{8 * size} a, [%d0];
        {instruction} b, a;
        mad.wide.u32 %d0, %r0, {result_size}, %out; st.global.b{8 * result_size} [%d0], b;"""
    run(kernel(body, "in out"), values, results, grid=len(values) // 256, block=256)
    return results


@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
@np.errstate(all="ignore")
def test_every_16_bit_value_and_every_tie(name, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    wide = convert(f"cvt.f32.{name}", every, "f")
    np.testing.assert_array_equal(wide, every.astype("f"))

    ties = wide + (wide - np.roll(wide, 1)) / 2
    values = np.concatenate([wide, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)])
    rounded = convert(f"cvt.rn.{name}.f32", values, dtype)
    np.testing.assert_array_equal(rounded.astype("f"), values.astype(dtype).astype("f"))
