# RUN: %pytest %s
"""cp.async, mbarriers and bulk copies, and what happens when a wait is left out."""

import numpy as np
import pytest
from simulated_card import Fault, TensorMap, kernel, mutate, run

THREAD_COPY = """
    mad.lo.u32 %r0, %t, 16, %smem; and.b32 %r5, %t, 12;
    cp.async.cg.shared.global [%r0], [%in_t], 16, %r5; cp.async.commit_group;
    cp.async.ca.shared.global [%r0+512], [%in_t], 4; cp.async.commit_group;
    cp.async.wait_group 1;
    ld.shared.v4.u32 {%r1, %r2, %r3, %r4}, [%r0];
    st.global.v4.u32 [%out_t], {%r1, %r2, %r3, %r4};"""


def thread_copy(body):
    source, out = np.arange(1, 129, dtype="i").reshape(32, 4), np.ones((32, 4), "i")
    run(kernel(body, "in out"), source, out, shared=1040)
    np.testing.assert_array_equal(out, source * (np.arange(4) < np.arange(32)[:, None] // 4 % 4))


def test_cp_async_fills_the_rest_with_zeros():
    thread_copy(THREAD_COPY)


def test_cp_async_signals_an_mbarrier():
    wait = """mbarrier.init.shared.b64 [smem+1024], 32;
        cp.async.mbarrier.arrive.noinc.shared.b64 [smem+1024];
        spin: mbarrier.test_wait.parity.shared.b64 %p0, [smem+1024], 0; @!%p0 bra spin;"""
    thread_copy(mutate(THREAD_COPY, "cp.async.wait_group 1;", wait))


def test_cp_async_without_enough_waiting():
    report = "line 14 `ld.shared.*lane 0: read of shared 0x400 .* the copy issued at PTX line 11"
    with pytest.raises(Fault, match=report):
        thread_copy(mutate(THREAD_COPY, "wait_group 1", "wait_group 2"))


BARRIER, SIGNAL = "[smem+4096]", "mbarrier::complete_tx::bytes"
WAIT = f"spin: mbarrier.try_wait.parity.shared.b64 %p0, {BARRIER}, 0; @!%p0 bra spin;"


def round_trip(corner, size):
    """Loads a box, and stores shared memory both through a map and as it lies."""
    at, dimensions = ", ".join(map(str, corner[::-1])), f"{len(corner)}d"
    inside = ", ".join(str(max(c, 0)) for c in corner[::-1])
    body = f"""
        mbarrier.init.shared.b64 {BARRIER}, 1; prefetch.tensormap [%from];
        mbarrier.arrive.expect_tx.shared.b64 _, {BARRIER}, {size};
        cp.async.bulk.tensor.{dimensions}.shared::cta.global.tile.{SIGNAL} [smem],
            [%from, {{{at}}}], {BARRIER};
        {WAIT}
        cp.async.bulk.tensor.{dimensions}.global.shared::cta.tile.bulk_group [%to, {{{inside}}}],
            [smem];
        cp.async.bulk.global.shared::cta.bulk_group [%raw], [smem], {size};
        cp.async.bulk.commit_group;
        cp.async.bulk.wait_group.read 0;
        st.shared.u32 [smem], 0;"""
    return kernel(body, "raw", maps="from to")


def copy_box(ptx, tensor, box, swizzle=0):
    copy, raw = np.zeros_like(tensor), np.zeros(box, tensor.dtype)
    run(
        ptx,
        TensorMap(tensor, box, swizzle),
        TensorMap(copy, box, swizzle),
        raw,
        block=1,
        shared=4104,
    )
    return copy, raw


@pytest.mark.parametrize("rank", range(1, 6))
def test_tensor_copies_clip_and_fill(rank):
    shape, box, corner = (2, 3, 2, 5, 12)[-rank:], (2, 2, 1, 4, 8)[-rank:], (1, 0, 1, 3, 8)[-rank:]
    tensor = np.arange(1, np.prod(shape) + 1, dtype="i").reshape(shape)
    copy, raw = copy_box(round_trip(corner, 4 * np.prod(box)), tensor, box)
    window = tuple(slice(start, start + size) for start, size in zip(corner, box, strict=True))
    np.testing.assert_array_equal(raw, np.pad(tensor, (0, 8))[window])
    np.testing.assert_array_equal(copy[window], tensor[window])
    assert copy.sum() == tensor[window].sum()


def test_a_load_may_start_before_the_tensor():
    tensor = np.arange(1, 17, dtype="i").reshape(2, 8)
    _, raw = copy_box(round_trip((-1, -4), 64), tensor, (2, 8))
    np.testing.assert_array_equal(raw, [[0] * 8, [0, 0, 0, 0, 1, 2, 3, 4]])


@pytest.mark.parametrize("swizzle", [32, 64, 128])
def test_swizzle(swizzle):
    tensor = np.arange(512, dtype="i").reshape(-1, swizzle // 4)
    copy, raw = copy_box(round_trip((0, 0), 2048), tensor, tensor.shape, swizzle)
    line, chunk = np.indices((16, 8))
    np.testing.assert_array_equal(
        raw.reshape(16, 8, 4)[..., 0], 4 * (8 * line + (chunk ^ line % (swizzle // 16)))
    )
    np.testing.assert_array_equal(copy, tensor)


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ("spin:.*", "", "asynchronous read .* races with the copy issued at PTX line 12"),
        ("read 0", "read 1", "write .* races with the asynchronous read issued at PTX line 17"),
        (r"cp.async.bulk.wait_group.*\n.*", "", "exits while the bulk store .* may still read"),
        ("spin:.*", "ret;", "exits before the copy issued at PTX line 12"),
        (
            "], 64;",
            "], 80;",
            r"deadlock\n.*mbarrier at shared 0x1400 \(phase 0: 0 of 1 arrivals and 16 bytes",
        ),
        ("], 1;", "], 2;", "deadlock\n.*1 of 2 arrivals and 0 bytes pending"),
        ("(mbarrier.arrive.*)", r"\1\1", "too many arrivals"),
        ("mbarrier.init[^;]*;", "", "no mbarrier has been initialised at shared 0x1400"),
        (
            "bra spin;",
            "bra spin; st.shared.u32 [smem+8], 1;",
            "write at PTX line 14 with no fence.proxy.async",
        ),
        (r"u32 \[smem\]", f"u32 {BARRIER}", "overlaps the mbarrier initialised at PTX line 10"),
        (r"bytes \[smem\]", "bytes [smem+64]", "not aligned to 128 bytes"),
        (r"%from, \{0", "%from, {1", "innermost coordinate 1 is not at a multiple of 16 bytes"),
        (r"%to, \{0", "%to, {-4", "a tensor store cannot start at coordinate -4"),
        (r"\[%raw\]", "[%raw+16]", "64-byte global write .* out of bounds: offset 16"),
    ],
)
def test_planted_fault(old, new, report):
    with pytest.raises(Fault, match=report):
        copy_box(mutate(round_trip((0, 0), 64), old, new), np.ones((2, 8), "i"), (2, 8))


def test_a_proxy_fence_publishes_ordinary_writes():
    fenced = "bra spin; st.shared.u32 [smem+8], 7; fence.proxy.async.shared::cta;"
    copy, _ = copy_box(
        mutate(round_trip((0, 0), 64), "bra spin;", fenced), np.ones((2, 8), "i"), (2, 8)
    )
    assert copy[0, 2] == 7


def test_multicast_and_a_copy_between_blocks():
    body = f"""
        mov.u32 %r0, %cluster_ctarank; setp.eq.u32 %p1, %r0, 1;
        mbarrier.init.shared.b64 {BARRIER}, 1;
        mbarrier.arrive.expect_tx.shared.b64 _, {BARRIER}, 16;
        barrier.cluster.arrive; barrier.cluster.wait;
        mov.b16 %h0, 3;
        @%p1 cp.async.bulk.shared::cluster.global.{SIGNAL}.multicast::cluster
            [smem], [%in], 16, {BARRIER}, %h0;
        {WAIT}
        mapa.shared::cluster.u32 %r1, %smem, 2;
        @%p1 cp.async.bulk.shared::cluster.shared::cta.{SIGNAL} [%r1], [smem], 16, [%r1+4096];
        ld.shared.u32 %r2, [smem+12]; mad.wide.u32 %d0, %r0, 4, %out; st.u32 [%d0], %r2;
        barrier.cluster.arrive; barrier.cluster.wait;"""
    out = np.zeros(3, "i")
    run(
        kernel(body, "in out"),
        np.arange(4, dtype="i"),
        out,
        grid=3,
        block=1,
        cluster=3,
        shared=4104,
    )
    np.testing.assert_array_equal(out, 3)


def test_a_failed_test_need_not_be_repeated():
    body = f"""mbarrier.init.shared.b64 {BARRIER}, 2; mbarrier.arrive.shared.b64 %d0, {BARRIER};
        mbarrier.test_wait.shared.b64 %p0, {BARRIER}, %d0; @!%p0 st.u32 [%out], 1;
        mbarrier.arrive.shared.b64 _, {BARRIER};
        mbarrier.test_wait.shared.b64 %p0, {BARRIER}, %d0; @%p0 st.u32 [%out+4], 1;"""
    out = np.zeros(2, "i")
    run(kernel(body), out, block=1, shared=4104)
    assert out.all()
