# RUN: %pytest %s
"""TMA's im2col mode, against windows that NumPy cuts out. Axes are in NumPy's order."""

import numpy as np
import pytest
from simulated_card import Card, Fault, TensorMap, kernel, mutate, run

BARRIER = "[smem+8192]"


def gather(start, offsets, size, multicast=False):
    """Each block stores what it receives. With `multicast`, the first loads for both."""
    at, tap = (", ".join(map(str, values[::-1])) for values in (start, offsets))
    suffix, mask = (".multicast::cluster", ", 3") if multicast else ("", "")
    body = f"""
        mbarrier.init.shared.b64 {BARRIER}, 1;
        mbarrier.arrive.expect_tx.shared.b64 _, {BARRIER}, {size};
        barrier.cluster.arrive; barrier.cluster.wait;
        mov.u32 %r0, %ctaid.x; setp.eq.u32 %p1, %r0, 0;
        @%p1 cp.async.bulk.tensor.{len(start)}d.shared::cluster.global.im2col\
.mbarrier::complete_tx::bytes{suffix} [smem], [%from, {{{at}}}], {BARRIER}, {{{tap}}}{mask};
        spin: mbarrier.try_wait.parity.shared.b64 %p0, {BARRIER}, 0; @!%p0 bra spin;
        mad.wide.u32 %raw, %r0, {size}, %raw;
        cp.async.bulk.global.shared::cta.bulk_group [%raw], [smem], {size};
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
        barrier.cluster.arrive; barrier.cluster.wait;"""
    return kernel(body, "raw", maps="from")


def load(tensor, start, offsets, blocks=1):
    raw = np.ones((blocks, *tensor.box), "i")
    ptx = gather(start, offsets, raw[0].nbytes, multicast=blocks > 1)
    run(ptx, tensor, raw, grid=blocks, cluster=blocks, block=1, shared=8200)
    return raw


def counting(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype="i").reshape(shape)


@pytest.mark.parametrize("seed", range(24))
def test_a_load_holds_one_tap_of_successive_windows(seed):
    random, axes, pixels, channels = np.random.default_rng(seed), 1 + seed % 3, 40, 8
    sizes, strides = random.integers(5, 9, axes), random.integers(1, 4, axes)
    before, after, reach = random.integers(0, 4, (3, axes))
    x = counting(3, *sizes, 12)
    windows = tuple(zip(-before, after - reach, strides, strict=True))
    tap, channel = random.integers(0, reach + 1), 4 * random.integers(3)

    padded = np.pad(x, [(0, pixels), *zip(before, after, strict=True), (0, channels)])
    spans = np.lib.stride_tricks.sliding_window_view(padded, reach + 1, range(1, axes + 1))
    taps = spans[(slice(None), *(slice(None, None, s) for s in strides), ..., *tap)]
    first = random.integers(np.prod(taps.shape[1:-1]) * len(x))
    expected = taps.reshape(-1, taps.shape[-1])[first:, channel:][:pixels, :channels]

    image, *position = np.unravel_index(first, taps.shape[:-1])
    start = (image, *(position * strides - before), channel)
    blocks = 1 + seed % 2
    raw = load(TensorMap(x, (pixels, channels), windows=windows), start, tap, blocks)
    np.testing.assert_array_equal(raw, [expected] * blocks)


def test_pixels_are_swizzled_as_rows():
    x = counting(1, 16, 32)
    raw = load(TensorMap(x, (16, 32), 128, [(0, 0, 1)]), (0, 0, 0), [0])
    row, chunk = np.indices((16, 8))
    np.testing.assert_array_equal(raw.reshape(16, 8, 4), x.reshape(16, 8, 4)[row, chunk ^ row % 8])


def test_pixels_may_overlap():
    x = counting(1, 6, 4)
    raw = load(TensorMap(x, (4, 12), windows=[(0, 0, 1)], shape=(1, 4, 12)), (0, 0, 0), [0])
    np.testing.assert_array_equal(raw[0], [x[0, i : i + 3].ravel() for i in range(4)])


@pytest.mark.parametrize(
    ("start", "tap", "report"),
    [
        ((0, 0, -2, 0), (0, 0), "-2 of dimension 1 is outside the im2col corners, -1 to 3"),
        ((0, 3, 0, 0), (0, 0), "3 of dimension 2 is outside the im2col corners, -1 to 2"),
        ((0, 0, 0, 0), (256, 0), "offset 256 of dimension 2 does not fit in 8 bits"),
        ((0, 0, 0, 2), (0, 0), "innermost coordinate 2 is not at a multiple of 16 bytes"),
        ((0, 0, 0, 0), (0,), "operand 4 must have 2 elements"),
    ],
)
def test_bad_load(start, tap, report):
    with pytest.raises(Fault, match=report):
        load(TensorMap(counting(1, 4, 5, 8), (4, 4), windows=[(-1, -1, 1)] * 2), start, tap)


def test_the_instruction_and_the_map_must_agree_on_the_mode():
    x = counting(1, 4, 4)
    with pytest.raises(Fault, match="encoded for tiled mode"):
        load(TensorMap(x, (1, 4, 4)), (0, 0, 0), [0])
    tiled = mutate(gather((0, 0, 0), [0], 64), r"\.im2col(.*), \{0\};", r"\1;")
    with pytest.raises(Fault, match="encoded for im2col mode"):
        run(tiled, TensorMap(x, (4, 4), windows=[(0, 0, 1)]), x, block=1, shared=8200)


@pytest.mark.parametrize(
    ("axes", "box", "window", "report"),
    [
        (0, (4, 4), (0, 0, 1), "rank 2 is not 3 to 5"),
        (1, (1025, 4), (0, 0, 1), "1025 pixels are not 1 to 1024"),
        (1, (4, 260), (0, 0, 1), "260 channels are not 1 to 256"),
        (1, (4, 2), (0, 0, 1), "a box row of 8 bytes is not a multiple of 16"),
        (1, (4, 4), (0, 0, 9), "element stride 9 of dimension 1 is not 1 to 8"),
        (1, (4, 4), (1, -3, 1), "nothing lies between the corners of dimension 1"),
        (1, (4, 4), (0, 32768, 1), "corner 32768 of dimension 1 is not -32768 to 32767"),
        (2, (4, 4), (-129, 0, 1), "corner -129 of dimension 1 is not -128 to 127"),
        (3, (4, 4), (0, 16, 1), "corner 16 of dimension 1 is not -16 to 15"),
    ],
)
def test_map_limit(axes, box, window, report):
    with pytest.raises(Fault, match=report):
        Card().encode(TensorMap(counting(*[4] * (axes + 2)), box, windows=[window] * max(axes, 1)))
