# RUN: %pytest %s
"""tcgen05 in PTX written from the ISA: products, scales, the shapes of moves, and misuse."""

import numpy as np
import pytest
from ml_dtypes import float4_e2m1fn, float8_e4m3fn, float8_e8m0fnu
from simulated_card import Fault, TensorMap, kernel, mutate, run

TARGET = "sm_100a"
COLUMNS = 32
# A swizzle of 128 bytes, the constant 1, and 1024 bytes between eights of rows.
MATRIX = 2 << 61 | 1 << 46 | 64 << 32
REGISTERS = ", ".join(f"%r{100 + index}" for index in range(COLUMNS))
PRODUCT = "tcgen05.mma.cta_group::1.kind::{kind} [%r1], %d1, %d2, %r4, %p3;"


def in_tensor_memory(body, **parameters):
    """%r1 is the allocation, %r2 this warp's lanes of it, and %r100 on are stored in `out`."""
    stores = " ".join(f"st.global.b32 [%d0+{4 * i}], %r{100 + i};" for i in range(COLUMNS))
    text = f"""
        setp.lt.u32 %p0, %t, 32;
        @%p0 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%smem+32800], {2 * COLUMNS};
        @%p0 tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;
        setp.eq.u32 %p1, %t, 0;
        @%p1 mbarrier.init.shared.b64 [%smem+32768], 1;
        @%p1 mbarrier.init.shared.b64 [%smem+32776], 1;
        bar.sync 0;
        ld.shared.b32 %r1, [%smem+32800];
        and.b32 %r2, %t, 96; shl.b32 %r2, %r2, 16; add.u32 %r2, %r2, %r1;
        {body}
        tcgen05.wait::ld.sync.aligned;
        mad.wide.u32 %d0, %t, {4 * COLUMNS}, %out; {stores}
        tcgen05.fence::before_thread_sync;
        bar.sync 0;
        tcgen05.fence::after_thread_sync;
        @%p0 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r1, {2 * COLUMNS};"""
    return kernel(text, target=TARGET, **parameters)


def instruction(rows=128, types=(0, 0), flags=0):
    return 1 << 4 | types[0] << 7 | types[1] << 10 | COLUMNS // 8 << 17 | rows // 16 << 24 | flags


def product(kind="f16", shape=None, matrix=MATRIX, rows=128, **parameters):
    """One thread copies 128 bytes of each row of A and B, and multiplies them in four steps."""
    copy = "cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes"
    step = f"""{PRODUCT.format(kind=kind)}
        add.u64 %d1, %d1, 2; add.u64 %d2, %d2, 2; setp.eq.u32 %p3, %t, 0;"""
    return in_tensor_memory(
        f"""@!%p1 bra ISSUED;
        mbarrier.arrive.expect_tx.shared.b64 _, [%smem+32768], {128 * (rows + COLUMNS)};
        {copy} [%smem], [%a, {{0, 0}}], [%smem+32768];
        {copy} [%smem+16384], [%b, {{0, 0}}], [%smem+32768];
        COPYING: mbarrier.try_wait.parity.shared.b64 %p2, [%smem+32768], 0; @!%p2 bra COPYING;
        shr.u32 %r3, %smem, 4; cvt.u64.u32 %d1, %r3; add.u64 %d1, %d1, {matrix};
        add.u64 %d2, %d1, 1024;
        mov.b32 %r4, {shape or instruction(rows)}; setp.ne.u32 %p3, %t, 0;
        {step * 4}
        tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%smem+32776];
        ISSUED: mbarrier.try_wait.parity.shared.b64 %p2, [%smem+32776], 0; @!%p2 bra ISSUED;
        tcgen05.fence::after_thread_sync;
        tcgen05.ld.sync.aligned.32x32b.x32.b32 {{{REGISTERS}}}, [%r2];""",
        maps="a b",
        **parameters,
    )


def launch(ptx, *maps, target=TARGET):
    out = np.zeros((128, COLUMNS), "f")
    run(ptx, *maps, out, target=target, block=128, shared=33000)
    return out


# The bits of 0, 1, 2 and -1.
BITS = {
    "f16": np.array([0, 0x3C00, 0x4000, 0xBC00], "u2"),
    "bf16": np.array([0, 0x3F80, 0x4000, 0xBF80], "u2"),
    "tf32": np.array([0, 1, 2, -1], "f").view("u4") | 0x1FFF,
    "e4m3": np.array([0, 0x38, 0x40, 0xB8], "u1"),
    "e5m2": np.array([0, 0x3C, 0x40, 0xBC], "u1"),
}


def multiply(ptx, types=("f16", "f16"), rows=128):
    """What each lane holds, and the exact product."""
    random = np.random.default_rng(0)
    depth = 128 // BITS[types[0]].itemsize
    picks = [random.integers(4, size=(count, depth)) for count in (rows, COLUMNS)]
    maps = [TensorMap(BITS[t][p], p.shape, 128) for t, p in zip(types, picks, strict=True)]
    a, b = (np.array([0, 1, 2, -1])[p] for p in picks)
    return launch(ptx, *maps), a @ b.T


@pytest.mark.parametrize(
    ("kind", "types", "codes"),
    [
        ("f16", ("f16", "f16"), (0, 0)),
        ("f16", ("bf16", "bf16"), (1, 1)),
        ("tf32", ("tf32", "tf32"), (2, 2)),
        ("f8f6f4", ("e4m3", "e5m2"), (0, 1)),
        ("f8f6f4", ("e5m2", "e4m3"), (1, 0)),
    ],
)
def test_kinds(kind, types, codes):
    np.testing.assert_array_equal(*multiply(product(kind, instruction(types=codes)), types))


def test_each_block_of_a_pair_has_its_rows_of_a_and_half_of_b():
    meet = "barrier.cluster.arrive; barrier.cluster.wait;"
    ptx = product(shape=instruction(rows=256)).replace("cta_group::1", "cta_group::2")
    for old, new in {
        r"@!%p1 bra ISSUED;": f"""mov.u32 %r5, %cluster_ctarank; mul.lo.u32 %r6, %r5, 128;
            mul.lo.u32 %r7, %r5, 16; mad.wide.u32 %out, %r5, {512 * COLUMNS}, %out;
            @!%p1 bra COPYING;""",
        str(128 * (128 + COLUMNS)): str(128 * (128 + COLUMNS // 2)),
        r"%a, \{0, 0": "%a, {0, %r6",
        r"%b, \{0, 0": "%b, {0, %r7",
        r"bra COPYING;\s+shr": f"""bra COPYING; {meet}
            or.b32 %r5, %r5, %t; setp.ne.u32 %p4, %r5, 0; @%p4 bra ISSUED; shr""",
        r"(shared::cluster)(.b64 .*);": r"\1.multicast::cluster\2, 3;",
    }.items():
        ptx = mutate(ptx, old, new)
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, (rows, 64)).astype("f2") for rows in (256, COLUMNS))
    maps = TensorMap(a, (128, 64), 128), TensorMap(b, (COLUMNS // 2, 64), 128)
    out = np.zeros((256, COLUMNS), "f")
    run(ptx, *maps, out, target=TARGET, grid=2, cluster=2, block=128, shared=33000)
    np.testing.assert_array_equal(out, a @ b.T)


def test_a_negated_factor():
    lanes, expected = multiply(product(shape=instruction(flags=1 << 13)))
    np.testing.assert_array_equal(lanes, -expected)


def test_64_rows_take_half_of_each_quarter():
    lanes, expected = multiply(product(rows=64), rows=64)
    halves = lanes.reshape(4, 2, 16, COLUMNS)
    np.testing.assert_array_equal(halves[:, 0].reshape(64, COLUMNS), expected)
    assert np.isnan(halves[:, 1]).all()


def test_fresh_memory_spoils_a_sum_that_is_not_started_afresh():
    lanes, _ = multiply(mutate(product(), r"setp.ne.u32 %p3", "setp.eq.u32 %p3"))
    assert np.isnan(lanes).all()


@pytest.mark.parametrize(
    ("shape", "places"),
    [
        ("16x64b.x4", [(9, 0), (9, 2), (9, 4), (9, 6)]),
        ("16x128b.x2", [(1, 1), (9, 1), (1, 5), (9, 5)]),
        ("16x256b.x1", [(1, 2), (1, 3), (9, 2), (9, 3)]),
    ],
)
def test_what_thread_5_loads(shape, places):
    fill = " ".join(f"mad.lo.u32 %r{100 + i}, %t, 100, {i};" for i in range(COLUMNS))
    words = launch(
        in_tensor_memory(f"""{fill}
        tcgen05.st.sync.aligned.32x32b.x32.b32 [%r2], {{{REGISTERS}}};
        tcgen05.wait::st.sync.aligned;
        tcgen05.ld.sync.aligned.{shape}.b32 {{%r100, %r101, %r102, %r103}}, [%r2];""")
    ).view("i")
    assert [divmod(word, 100) for word in words[5, :4]] == places
    assert [divmod(word - 6400, 100) for word in words[69, :4]] == places


@pytest.mark.parametrize(
    ("form", "report"),
    [
        ({"matrix": MATRIX ^ 1 << 46}, "lacks the constant 1"),
        ({"matrix": MATRIX | 1 << 55}, "sets a reserved bit"),
        ({"matrix": MATRIX | 1 << 61}, "names no swizzle"),
        ({"matrix": MATRIX + 8}, "starts inside the swizzle's pattern"),
        ({"matrix": MATRIX | 1 << 49}, "does not know tcgen05 products with a base offset"),
        ({"shape": instruction(rows=96)}, "neither 64 nor 128"),
        ({"shape": instruction() | 32 << 17}, "N outside 8 to 256"),
        ({"shape": instruction() | 8 << 17}, "outside the allocated tensor memory"),
        ({"shape": instruction(flags=1 << 23)}, "leaves clear"),
        ({"shape": instruction(flags=1 << 5)}, "sums of a type"),
        ({"shape": instruction(types=(2, 2))}, "factors of types"),
    ],
)
def test_malformed_descriptors(form, report):
    with pytest.raises(Fault, match=report):
        multiply(product(**form))


MISTAKES = {
    "no wait for the product": (r"ISSUED: .*", "ISSUED: bar.sync 0;", "races with the prod"),
    "no wait for the copy": (r"COPYING: .*", "", "races with the copy"),
    "no commit": (r"tcgen05.commit.*", "", "deadlock"),
    "no wait for the load": (r"tcgen05.wait::ld.*", "", "races with the load"),
    "another warp's lanes": (r"%t, 96", "%t, 32", "reaches lanes .* of tensor memory, not"),
    "address taken to be 0": (r"ld.shared.b32 %r1.*", "mov.b32 %r1, 0;", "outside the allocated"),
    "leak": (r".*dealloc.*", "", "exits without freeing"),
    "wrong size freed": (r"(dealloc.*), 64", r"\1, 32", "no allocation .* has 32 columns"),
    "odd size": (r"(\.alloc.*), 64;", r"\1, 48;", "not 48"),
    "no permit": (r"(.*\.alloc.*)\n(.*)", r"\2\n\1", "given up its permit"),
    "one thread allocates": (r"@%p0 (tcgen05.alloc)", r"setp.eq.u32 %p1, %t, 0; @%p1 \1", "whole"),
    "no fence before": (r"tcgen05.fence::before.*", "", "no tcgen05.fence::before_thread_sync"),
    "a pair of one": (r"cta_group::1", "cta_group::2", "has no block of rank 1"),
    "groups of both sizes": (r"commit.cta_group::1", "commit.cta_group::2", "mixes cta_group"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistakes(mistake):
    old, new, report = MISTAKES[mistake]
    with pytest.raises(Fault, match=report):
        multiply(mutate(product(), old, new))


def from_tensor_memory():
    """Each thread stores its row of A in the 32 columns after the sums."""
    loads = " ".join(f"ld.global.b32 %r{100 + i}, [%d3+{4 * i}];" for i in range(COLUMNS))
    store = f"""mad.wide.u32 %d3, %t, 128, %more; {loads} add.u32 %r8, %r1, {COLUMNS - 8};
        tcgen05.st.sync.aligned.32x32b.x32.b32 [%r2+{COLUMNS}], {{{REGISTERS}}};
        tcgen05.wait::st.sync.aligned;
        tcgen05.fence::before_thread_sync; bar.sync 0; tcgen05.fence::after_thread_sync;"""
    ptx = mutate(product(pointers="more out"), r"@!%p1 bra ISSUED;", rf"{store} \g<0>")
    return mutate(ptx, r"(tcgen05.mma.*)%d1", r"add.u32 %r8, %r8, 8; \1[%r8]")


def multiply_from_tensor_memory(ptx):
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, (rows, 64)).astype("f2") for rows in (128, COLUMNS))
    return launch(ptx, TensorMap(0 * a, a.shape, 128), TensorMap(b, b.shape, 128), a), a @ b.T


def test_a_in_tensor_memory():
    np.testing.assert_array_equal(*multiply_from_tensor_memory(from_tensor_memory()))


def test_a_stays_until_its_product_has_finished():
    store = f"bar.sync 0; tcgen05.st.sync.aligned.32x32b.x1.b32 [%r2+{COLUMNS}], {{%t}};"
    ptx = mutate(from_tensor_memory(), r"ISSUED: .*", f"ISSUED: {store}")
    with pytest.raises(Fault, match="races with the product .* still reads it"):
        multiply_from_tensor_memory(ptx)


# The kind, the types of the codes and the scales, and the scales in a row of one instruction.
SCALED = {
    "mxfp8": ("mxf8f6f4.block_scale", float8_e4m3fn, float8_e8m0fnu, 1),
    "mxfp4": ("mxf4.block_scale.scale_vec::2X", float4_e2m1fn, float8_e8m0fnu, 2),
    "nvfp4": ("mxf4nvf4.block_scale.block16", float4_e2m1fn, float8_e4m3fn, 4),
}


def scaled_product(name, flags=0):
    """tcgen05.cp brings 512 bytes for each four scales of A's rows, and then those of B's."""
    kind, code, scale, blocks = SCALED[name]
    types = (1, 1) if code is float4_e2m1fn else (0, 0)
    shape = instruction(types=types) ^ 1 << 4 | (scale is float8_e8m0fnu) << 23 | flags
    # No swizzle, 128 bytes between eights of rows, and a start 20480 bytes in.
    source = 1 << 46 | 8 << 32 | 1280
    copies = f"""shr.u32 %r3, %smem, 4; cvt.u64.u32 %d3, %r3; add.u64 %d3, %d3, {source};
        cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes
            [%smem+20480], [%more], {1024 * blocks}, [%smem+32768];"""
    ptx = product(kind, shape, pointers="more out")
    ptx = mutate(
        ptx, r"(expect_tx.*, )(\d+);", lambda m: f"{m[1]}{int(m[2]) + 1024 * blocks}; {copies}"
    )
    moves = "".join(
        f"""tcgen05.cp.cta_group::1.32x128b.warpx4 [%r1+{COLUMNS + 4 * index}], %d3;
        add.u64 %d3, %d3, 32;\n"""
        for index in range(2 * blocks)
    )
    ptx = mutate(ptx, r"mov.b32 %r4", rf"{moves} \g<0>")
    steps = iter(range(4))

    def with_scales(match):
        word, byte = divmod(next(steps) * blocks, 4)
        of_a, of_b = (f"[%r1+{COLUMNS + 4 * (word + side * blocks)}]" for side in range(2))
        return f"xor.b32 %r5, %r4, {byte << 4 | byte << 29}; {match[1]}%r5, {of_a}, {of_b}"

    return mutate(ptx, r"(tcgen05.mma.*)%r4", with_scales)


def multiply_scaled(name, ptx, sign=1):
    _, code, scale, blocks = SCALED[name]
    random, maps, tiles, values = np.random.default_rng(0), [], [], []
    for rows in (128, COLUMNS):
        codes = random.uniform(-6, 6, (rows, 256 if code is float4_e2m1fn else 128)).astype(code)
        scales = (sign * 2 ** random.uniform(-2, 2, (128, 4 * blocks))).astype(scale)
        held = codes.view("B")
        held = held[:, ::2] | held[:, 1::2] << 4 if code is float4_e2m1fn else held
        maps.append(TensorMap(held, held.shape, 128))
        tiles.append(scales.view("B").reshape(4, 32, blocks, 4).transpose(2, 1, 0, 3))
        spread = scales[:rows].astype("d").repeat(codes.shape[1] // scales.shape[1], 1)
        values.append(codes.astype("d") * spread)
    return launch(ptx, *maps, np.array(tiles)), values[0] @ values[1].T


@pytest.mark.parametrize("name", SCALED)
def test_block_scales(name):
    np.testing.assert_allclose(*multiply_scaled(name, scaled_product(name)), rtol=1e-6, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "flags", "report"),
    [
        ("mxfp4", 1 << 4, "not aligned in their word"),
        ("nvfp4", 2 << 29, "not aligned in their word"),
        ("mxfp4", 4 << 7, "factors of types"),
        ("mxfp8", 1 << 26, "leaves clear"),
    ],
)
def test_malformed_descriptors_of_scaled_products(name, flags, report):
    with pytest.raises(Fault, match=report):
        multiply_scaled(name, scaled_product(name, flags))


def test_scales_have_no_sign():
    with pytest.raises(Fault, match="has no sign"):
        multiply_scaled("nvfp4", scaled_product("nvfp4"), sign=-1)


def test_a_copy_may_overtake_an_earlier_product():
    again = f"tcgen05.cp.cta_group::1.32x128b.warpx4 [%r1+{COLUMNS}], %d3; tcgen05.commit"
    with pytest.raises(Fault, match="copying to tensor memory races with"):
        multiply_scaled("mxfp8", mutate(scaled_product("mxfp8"), "tcgen05.commit", again))


def test_each_quarter_needs_the_same_scales():
    spoil = f"""tcgen05.st.sync.aligned.32x32b.x1.b32 [%r2+{COLUMNS + 4}], {{%t}};
        tcgen05.wait::st.sync.aligned;
        tcgen05.fence::before_thread_sync; bar.sync 0; tcgen05.fence::after_thread_sync;"""
    ptx = mutate(scaled_product("mxfp8"), r"tcgen05.cp.*\+36\].*", "")
    with pytest.raises(Fault, match="differ between lanes"):
        multiply_scaled("mxfp8", mutate(ptx, r"@!%p1 bra ISSUED;", rf"{spoil} \g<0>"))


def test_a_desktop_blackwell_has_none():
    with pytest.raises(Fault, match="tcgen05 does not exist on sm_120a"):
        launch(in_tensor_memory("").replace(TARGET, "sm_120a"), target="sm_120a")
