"""Kinds that only move elements, to places that are known ahead."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..case import INPUT_NAMES, Case, Tensor
from ..draw import Draw, kind, with_extent

_END = 2**62


def permuted(x: Tensor, order: Sequence[int]) -> Case:
    return Case(f"y=Transpose<perm={order}>(a)", [x], lambda t, a: a.permute(order), is_view=True)


def joined(parts: Sequence[Tensor], axis: int) -> Case:
    names = ",".join(INPUT_NAMES[: len(parts)])
    return Case(f"y=Concat<axis={axis}>({names})", parts, lambda t, *xs: t.cat(xs, axis))


@kind("moves")
def transpose(d: Draw) -> Case:
    x = d.tensor(2, 3, d.any_type())
    return permuted(x, [1, 0] if len(x.shape) == 2 else [0, 2, 1])


@kind("moves")
def permute(d: Draw) -> Case:
    x = d.tensor(3, 5, d.any_type())
    order = list(range(len(x.shape)))
    while order == sorted(order):
        d.shuffle(order)
    return permuted(x, order)


@kind("moves")
def strided_slice(d: Draw) -> Case:
    x = d.tensor(dtype=d.any_type())
    axes = d.axes(x, 2)
    starts = [max(int(x.shape[axis] * d.uniform(0, 0.4)), 1) for axis in axes]
    steps = [d.choice([1, 1, 2, 3]) for _ in axes]
    cuts = dict(zip(axes, map(slice, starts, [None] * len(axes), steps), strict=True))
    index = tuple(cuts.get(axis, slice(None)) for axis in range(len(x.shape)))
    constants = {"starts": starts, "ends": [_END] * len(axes), "axes": axes, "steps": steps}
    nodes = "y=Slice(a,starts,ends,axes,steps)"
    return Case(nodes, [x], lambda t, a: a[index], constants, is_view=True, is_sparse=True)


@kind("moves")
def flip(d: Draw) -> Case:
    x = d.tensor(dtype=d.any_type())
    axes = d.axes(x, 2)
    constants = {"back": [-1] * len(axes), "ends": [-_END] * len(axes), "axes": axes}
    return Case("y=Slice(a,back,ends,axes,back)", [x], lambda t, a: a.flip(axes), constants)


@kind("moves")
def roll(d: Draw) -> Case:
    rank = d.randint(1, 4)
    axis = d.randrange(rank)
    x = Tensor(d.shape(rank, fixed=[axis]), d.dtype)
    shift = max(int(x.shape[axis] * d.uniform(0, 0.5)), 1)
    return Case(
        f"p=Slice(a,cut,end,axes) q=Slice(a,zero,cut,axes) y=Concat<axis={axis}>(p,q)",
        [x],
        lambda t, a: a.roll(shift, axis),
        {"zero": [0], "cut": [-shift], "end": [_END], "axes": [axis]},
    )


def _padded(d: Draw, x: Tensor, axes: Sequence[int], mode: str, torch_mode: str) -> Case:
    rank = len(x.shape)
    pads = [0] * 2 * rank
    for axis in axes:
        pads[axis], pads[rank + axis] = (min(d.randint(n, 3), x.shape[axis] - 1) for n in (0, 1))
    pairs = [n for axis in reversed(range(axes[0], rank)) for n in pads[axis::rank]]
    return Case(
        f'y=Pad<mode="{mode}">(a,pads)',
        [x],
        lambda t, a: t.nn.functional.pad(a, pairs, torch_mode),
        {"pads": pads},
    )


@kind("moves")
def pad(d: Draw) -> Case:
    x = d.tensor(dtype=d.any_type())
    return _padded(d, x, d.axes(x, 3), "constant", "constant")


@kind("moves")
def pad_border(d: Draw) -> Case:
    modes = d.choice([("reflect", "reflect"), ("edge", "replicate")])
    return _padded(d, d.images(), [2, 3], *modes)


@kind("moves")
def tile(d: Draw) -> Case:
    x = d.tensor(1, 4, d.any_type())
    axes = d.axes(x, 2)
    repeats = [d.randint(2, 4) if axis in axes else 1 for axis in range(len(x.shape))]
    return Case("y=Tile(a,repeats)", [x], lambda t, a: a.repeat(repeats), {"repeats": repeats})


@kind("moves")
def expand(d: Draw) -> Case:
    x = d.tensor(2, 4, d.any_type())
    axis = d.axis(x)
    to = with_extent([1] * len(x.shape), axis, int(x.shape[axis]))
    sizes = with_extent([-1] * len(x.shape), axis, to[axis])
    source = replace(x, shape=with_extent(x.shape, axis, 1))
    return Case("y=Expand(a,to)", [source], lambda t, a: a.expand(sizes), {"to": to}, is_view=True)


def _parts(d: Draw) -> tuple[Tensor, int, list[int]]:
    """A tensor, an axis, and the extents of 2 to 6 parts that make up about that axis."""
    x = d.tensor(dtype=d.any_type())
    axis, count = d.axis(x), d.randint(2, 6)
    shares = [d.uniform(0.1, 1.9) / count for _ in range(count)]
    return x, axis, [d.extent(x.shape[axis] * share, 1) for share in shares]


@kind("moves")
def concat(d: Draw) -> Case:
    x, axis, sizes = _parts(d)
    return joined([replace(x, shape=with_extent(x.shape, axis, n)) for n in sizes], axis)


@kind("splits")
def split(d: Draw) -> Case:
    x, axis, sizes = _parts(d)
    return Case(
        ",".join(f"y{i}" for i in range(len(sizes))) + f"=Split<axis={axis}>(a,sizes)",
        [replace(x, shape=with_extent(x.shape, axis, sum(sizes)))],
        lambda t, a: a.split(sizes, axis),
        {"sizes": sizes},
        is_view=True,
    )


@kind("moves")
def pixel_shuffle(d: Draw) -> Case:
    n = d.randint(2, 4)
    nodes = f'y=DepthToSpace<blocksize={n},mode="CRD">(a)'
    return Case(nodes, [d.images(channel_block=n * n)], lambda t, a: t.pixel_shuffle(a, n))


@kind("moves")
def pixel_unshuffle(d: Draw) -> Case:
    n = d.randint(2, 4)

    def function(t: Any, a: Any) -> Any:
        blocks = a.unflatten(3, (-1, n)).unflatten(2, (-1, n))
        return blocks.permute(0, 3, 5, 1, 2, 4).flatten(1, 3)

    return Case(f"y=SpaceToDepth<blocksize={n}>(a)", [d.images(block=n)], function)


@kind("packing")
def unpack(d: Draw) -> Case:
    shape = d.shape(2, fixed=[1])
    return Case(
        "y=Unpack<bits=4>(a,count)",
        [Tensor(shape, "u8", 0, 256)],
        lambda t, a: t.stack([a & 15, a >> 4], -1).flatten(-2),
        {"count": 2 * shape[1]},
        opset=29,
    )
