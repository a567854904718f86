# RUN: %pytest %s
"""Threads together: divergence, shuffles, votes, barriers and clusters."""

import numpy as np
import pytest
from simulated_card import Fault, kernel, mutate, run

LANE = np.arange(32)


def results(body, block=32, blocks=1, **launch):
    """The value of %r0 in each thread."""
    out = np.zeros((blocks * block, 4), np.int32)
    store = (
        f"mov.u32 %r9, %ctaid.x; mad.wide.u32 %d9, %r9, {16 * block}, %out_t; st.u32 [%d9], %r0;"
    )
    run(kernel(body + store), out, grid=blocks, block=block, shared=1024, **launch)
    return out[:, 0]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", LANE ^ 5),
        ("shfl.sync.idx.b32 %r0, %t, 3, 0x181F, -1;", LANE // 8 * 8 + 3),
        ("shfl.sync.up.b32 %r0, %t, 2, 0x1000, -1;", np.where(LANE % 16 < 2, LANE, LANE - 2)),
        (
            "shfl.sync.down.b32 %r0|%p0, %t, 4, 31, -1; @!%p0 mov.b32 %r0, 0;",
            (LANE + 4) * (LANE < 28),
        ),
        ("setp.lt.u32 %p0, %t, 5; vote.sync.ballot.b32 %r0, %p0, -1;", 31),
        ("setp.lt.u32 %p0, %t, 5; vote.sync.all.pred %p1, %p0, -1; selp.b32 %r0, 7, 8, %p1;", 8),
        ("sub.s32 %r1, 3, %t; redux.sync.min.s32 %r0, %r1, -1;", -28),
        ("redux.sync.add.u32 %r0, %t, -1;", 496),
        ("elect.sync _|%p0, -1; selp.b32 %r0, 1, 0, %p0;", LANE == 0),
        ("setp.lt.u32 %p0, %t, 5; bar.red.popc.u32 %r0, 0, !%p0;", 27),
        ("mov.u32 %r0, %lanemask_lt;", 2**LANE - 1),
    ],
)
def test_collective(body, expected):
    np.testing.assert_array_equal(results(body), expected)


def test_lanes_leave_a_loop_one_by_one_and_meet_again():
    body = """
        mov.b32 %r1, 0; mov.b32 %r2, 0;
    loop:
        setp.eq.u32 %p0, %r1, %t; @%p0 bra cold;
        add.u32 %r1, %r1, 1; add.u32 %r2, %r2, %r1; bra loop;
    join:
        shfl.sync.bfly.b32 %r0, %r2, 31, 31, -1; bra done;
    cold:
        neg.s32 %r2, %r2; bra join;
    done:"""
    np.testing.assert_array_equal(results(body), -np.cumsum(LANE)[::-1])


def test_indexed_branch():
    body = """and.b32 %r1, %t, 1; mov.b32 %r0, 0;
    table: .branchtargets even, odd;
        brx.idx %r1, table;
    odd: add.u32 %r0, %r0, 10;
    even: add.u32 %r0, %r0, 1;"""
    np.testing.assert_array_equal(results(body), 1 + LANE % 2 * 10)


def test_a_lane_may_spin_on_another():
    body = """
        st.shared.u32 [smem], 0; setp.eq.u32 %p0, %t, 0; @%p0 bra set;
    spin:
        ld.volatile.shared.u32 %r0, [smem]; setp.eq.u32 %p1, %r0, 0; @%p1 bra spin;
    set:
        mov.b32 %r0, 9; st.volatile.shared.u32 [smem], 9;"""
    np.testing.assert_array_equal(results(body), 9)


HAND_OVER = """
    setp.lt.u32 %p0, %t, 32; and.b32 %r1, %t, 31; mad.lo.u32 %r1, %r1, 4, %smem; mov.b32 %r0, 0;
    @%p0 st.shared.u32 [%r1], %t;
    @%p0 bar.arrive 1, 96;
    @!%p0 bar.sync 1, 96;
    @!%p0 ld.shared.u32 %r0, [%r1];"""


def test_named_barrier():
    np.testing.assert_array_equal(results(HAND_OVER, 96), [*LANE * 0, *LANE, *LANE])


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        (
            "1, 96",
            "1, 64",
            r"deadlock(.|\n)*waits for barrier 1 \(32 of 64 threads .* line 13 `@!%p0 bar",
        ),
        (
            "arrive 1, 96",
            "arrive 1, 64",
            "barrier 1 is given a count of (64|96), while other warps",
        ),
        ("1, 96", "1, 100", "cannot wait for 100 threads"),
        ("1, 96", "16, 96", "there is no barrier 16"),
        ("%t, 32", "%t, 16", "the whole warp must execute this"),
    ],
)
def test_wrong_barrier(old, new, report):
    with pytest.raises(Fault, match=report):
        results(mutate(HAND_OVER, old, new), 96)


def test_the_seed_decides_the_order_of_warps(monkeypatch):
    def order(seed):
        monkeypatch.setenv("WARPSMITH_SIM_SEED", str(seed))
        return tuple(results("atom.shared.add.u32 %r0, [smem], 1;", 256))

    assert order(1) == order(1)
    assert len({order(seed) for seed in range(4)}) == 4


READ_NEIGHBOUR = """
    mov.u32 %r1, %cluster_ctarank; mov.u32 %r2, %ctaid.x; st.shared.u32 [smem], %r2;
    barrier.cluster.arrive; barrier.cluster.wait;
    add.u32 %r1, %r1, 1; and.b32 %r1, %r1, 3; mapa.shared::cluster.u32 %r3, %smem, %r1;
    ld.shared::cluster.u32 %r0, [%r3];
    barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;"""


def test_cluster_reads_its_neighbours():
    np.testing.assert_array_equal(
        results(READ_NEIGHBOUR, 64, 8, cluster=4)[::64], [1, 2, 3, 0, 5, 6, 7, 4]
    )


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        (
            r"barrier.cluster.\w+.aligned;",
            "",
            r"shared memory of block \(., 0, 0\), which has exited",
        ),
        ("%r1, 3;", "%r1, 7;", "out of bounds of the cluster's shared memory"),
        ("ld.shared::cluster", "ld.shared", "out of bounds of the block's shared memory"),
        ("barrier.cluster.arrive;", "", "without having arrived"),
    ],
)
def test_wrong_cluster_access(old, new, report):
    with pytest.raises(Fault, match=report):
        results(mutate(READ_NEIGHBOUR, old, new), 64, 4, cluster=4)


def test_setmaxnreg_keeps_to_the_budget():
    body = """setp.lt.u32 %p0, %t, 128; mov.b32 %r0, 1;
        @%p0 setmaxnreg.dec.sync.aligned.u32 40; @!%p0 setmaxnreg.inc.sync.aligned.u32 232;"""
    assert results(body, 384).all()
    with pytest.raises(Fault, match="waits for 72 more registers a thread .*began with 168"):
        results(mutate(body, "232", "240"), 384)
