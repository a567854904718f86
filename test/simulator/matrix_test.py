# RUN: %pytest %s
"""Tensor-core instructions, with layouts written out element by element as the PTX ISA has them."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from simulated_card import Fault, kernel, mutate, run

TYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "e4m3": ml_dtypes.float8_e4m3fn,
}
BYTES = {"s8": np.int8, "u8": np.uint8}
RANDOM = np.random.default_rng(0)


def integers(shape, dtype):
    return RANDOM.integers(-8, 9, shape).astype(dtype)


def factor(shape, name):
    if name in BYTES:
        return RANDOM.integers(0, 256, shape).astype(BYTES[name])
    return integers(shape, TYPES[name])


def registers(first, count):
    return "{" + ", ".join(f"%r{first + i}" for i in range(count)) + "}"


def a_fragments(a):
    """By thread, register and element. Each warp has 16 rows."""
    packed = 4 // a.itemsize
    thread, register, element = np.indices((2 * len(a), 4, packed))
    row = thread // 32 * 16 + thread % 32 // 4 + register % 2 * 8
    return a[row, (register // 2 * 4 + thread % 4) * packed + element]


def accumulator_fragments(c):
    thread, i = np.indices((2 * len(c), c.shape[1] // 2))
    return c[
        thread // 32 * 16 + thread % 32 // 4 + i // 2 % 2 * 8, i // 4 * 8 + thread % 4 * 2 + i % 2
    ]


PAIRS = [*zip(TYPES, TYPES, strict=True), *itertools.product(BYTES, BYTES)]


@pytest.mark.parametrize(("name", "other"), PAIRS)
def test_mma_sync(name, other):
    packed = 4 // np.dtype((TYPES | BYTES)[name]).itemsize
    k = 8 * packed
    a, b, c, sums = factor((16, k), name), factor((k, 8), other), integers((16, 8), "f"), "f32"
    if name in BYTES:
        # At both ends of the range, so that about half of the sums wrap.
        c, sums = c.astype("i") + np.int32(2**31 - 1), "s32"
    expected = a.astype(c.dtype) @ b.astype(c.dtype) + c
    if name == "tf32":
        a.view("I")[...] |= 0x1FFF
    lane, register, element = np.indices((32, 4, packed))
    b_fragments = b[(register % 2 * 4 + lane % 4) * packed + element, lane // 4]
    body = f"""
        ld.v4.b32 {registers(0, 4)}, [%a_t]; ld.v2.b32 {registers(4, 2)}, [%b_t];
        ld.v4.b32 {registers(6, 4)}, [%c_t];
        mma.sync.aligned.m16n8k{k}.row.col.{sums}.{name}.{other}.{sums} {registers(10, 4)},
            {registers(0, 4)}, {registers(4, 2)}, {registers(6, 4)};
        st.v4.b32 [%c_t], {registers(10, 4)};"""
    result = accumulator_fragments(c)
    run(kernel(body, "a b c"), a_fragments(a), b_fragments, result)
    np.testing.assert_array_equal(result, accumulator_fragments(expected))


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("trans", ["", ".trans"])
def test_ldmatrix_and_stmatrix(count, trans):
    rows = np.arange(256, dtype="H").reshape(32, 8)
    loaded, stored = np.zeros((32, 4, 2), "H"), np.zeros_like(rows)
    form, fragment = f"sync.aligned.m8n8.x{count}{trans}.shared.b16", registers(4, count)
    body = f"""
        mad.lo.u32 %r8, %t, 16, %smem; xor.b32 %r9, %r8, 16;
        ld.v4.b32 {registers(0, 4)}, [%rows_t]; st.shared.v4.b32 [%r9], {registers(0, 4)};
        ldmatrix.{form} {fragment}, [%r9]; st.v4.b32 [%loaded_t], {registers(4, 4)};
        stmatrix.{form} [%r8+512], {fragment};
        ld.shared.v4.b32 {registers(0, 4)}, [%r8+512]; st.v4.b32 [%stored_t], {registers(0, 4)};"""
    run(kernel(body, "rows loaded stored"), rows, loaded, stored, shared=1024)
    lane, matrix, element = np.indices((32, count, 2))
    row, column = (lane // 4, lane % 4 * 2 + element)[:: -1 if trans else 1]
    np.testing.assert_array_equal(loaded[:, :count], rows[8 * matrix + row, column])
    np.testing.assert_array_equal(stored[: 8 * count], rows[: 8 * count])


N, IMAGE_BYTES, B_START, LEADING, STRIDE = 24, 65536, 32768, 8192, 1024


def place(image, start, matrix, swizzle, mn_major):
    """Writes a [mn, k] matrix into shared memory in a canonical layout."""
    size = matrix.itemsize
    mn, k = np.indices(matrix.shape)
    chunk, span = 16 // size, swizzle // size
    if mn_major and swizzle:
        offset = mn % span * size + mn // span * LEADING + k % 8 * swizzle + k // 8 * STRIDE
    elif mn_major:
        offset = mn % chunk * size + mn // chunk * STRIDE + k % 8 * 16 + k // 8 * LEADING
    elif swizzle:
        offset = mn % 8 * swizzle + mn // 8 * STRIDE + k * size
    else:
        offset = mn % 8 * 16 + mn // 8 * STRIDE + k % chunk * size + k // chunk * LEADING
    if swizzle:
        offset ^= offset // 128 % (swizzle // 16) * 16
    image.view(matrix.dtype)[(start + offset) // size] = matrix


def wgmma_is_right(
    name="bf16", swizzle=128, mn_major=False, a_in_registers=False, edit=None, other=None
):
    """Two products in a row: the first ignores the accumulators, the second adds to them."""
    k, other = 32 // np.dtype((TYPES | BYTES)[name]).itemsize, other or name
    a, b = factor((64, k), name), factor((N, k), other)
    sums, dtype, signs = ("s32", "i", "") if name in BYTES else ("f32", "f", ", 1, 1")
    image = np.zeros(IMAGE_BYTES, np.uint8)
    place(image, 0, a, swizzle, mn_major)
    place(image, B_START, b, swizzle, mn_major)

    transposes = f", {int(mn_major)}" * (2 - a_in_registers) * (k == 16)
    multiply = f"wgmma.mma_async.sync.aligned.m64n{N}k{k}.{sums}.{name}.{other}"
    multiply += f" {registers(20, N // 2)}, {registers(0, 4) if a_in_registers else '%d0'}, %d1"
    body = f"""
        setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [smem+{IMAGE_BYTES}], 1;
        @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [smem+{IMAGE_BYTES}], {IMAGE_BYTES};
        @%p0 cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes
            [smem], [%image], {IMAGE_BYTES}, [smem+{IMAGE_BYTES}];
        bar.sync 0;
        spin: mbarrier.try_wait.parity.shared.b64 %p1, [smem+{IMAGE_BYTES}], 0; @!%p1 bra spin;
        ld.v4.b32 {registers(0, 4)}, [%a_t];
        shr.u32 %r4, %smem, 4; add.u32 %r4, %r4, {LEADING << 12};
        mov.b32 %r5, {STRIDE >> 4 | [0, 128, 64, 32].index(swizzle) << 30};
        mov.b64 %d0, {{%r4, %r5}}; add.u64 %d1, %d0, {B_START >> 4};
        wgmma.fence.sync.aligned; setp.eq.u32 %p2, 0, 1;
        {multiply}, %p2{signs}{transposes};
        {multiply}, 1{signs}{transposes};
        wgmma.commit_group.sync.aligned; mov.b32 %r19, %r20;
        wgmma.wait_group.sync.aligned 0;
        mov.b32 %r20, %r19; @%p0 st.shared.u32 [smem+{B_START}], 0;
        mad.wide.u32 %d2, %t, {2 * N}, %out;
        {"".join(f"st.b32 [%d2+{4 * i}], %r{20 + i};" for i in range(N // 2))}"""
    ptx = kernel(mutate(body, *edit) if edit else body, "image a out")
    out = np.zeros((128, N // 2), dtype)
    run(ptx, image, a_fragments(a), out, block=128, shared=IMAGE_BYTES + 8)
    return np.array_equal(out, accumulator_fragments(2 * a.astype("f") @ b.astype("f").T))


@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
@pytest.mark.parametrize("a_in_registers", [False, True])
@pytest.mark.parametrize(("name", "mn_major"), [*((name, False) for name in TYPES), ("f16", True)])
def test_wgmma(name, swizzle, mn_major, a_in_registers):
    assert wgmma_is_right(name, swizzle, mn_major, a_in_registers)


@pytest.mark.parametrize("a_in_registers", [False, True])
@pytest.mark.parametrize(("name", "other"), list(itertools.product(BYTES, BYTES)))
def test_wgmma_of_integers(name, other, a_in_registers):
    assert wgmma_is_right(name, a_in_registers=a_in_registers, other=other)


def test_swapped_descriptor_offsets_give_wrong_numbers():
    swap = (
        f"%r4, {LEADING << 12};\n.*;",
        f"%r4, {STRIDE << 12}; mov.b32 %r5, {LEADING >> 4 | 1 << 30};",
    )
    assert not wgmma_is_right(mn_major=True, edit=swap)


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ("spin:.*", "", "wgmma.*races with the copy issued at PTX line 12"),
        (r"wgmma.wait.*\n(.*?;).*", r"\1", "%r20 is read before a wgmma.wait_group"),
        (
            "(wgmma.wait.*)\n(.*)",
            r"\2 \1",
            "races with the asynchronous read issued at PTX line 22",
        ),
        ("%d0, 2048", "%d0, 4000", "asynchronous read at shared .* is out of bounds"),
        ("%d0, 2048", "%d0, %a_t", "the descriptor of B differs between lanes"),
    ],
)
def test_planted_fault(old, new, report):
    with pytest.raises(Fault, match=report):
        wgmma_is_right(edit=(old, new))
