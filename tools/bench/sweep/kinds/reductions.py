"""Reductions, scans, norms and small products."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..case import Case, Tensor
from ..draw import Draw, kind, with_extent

# Down a longer column, PyTorch's scan takes seconds.
_LONGEST_SCANNED_COLUMN = 1 << 16


def reduced(x: Tensor, axes: Sequence[int], op: str, name: str) -> Case:
    nodes = f"y=Reduce{op}<keepdims=0>(a,axes)"
    return Case(nodes, [x], lambda t, a: getattr(t, name)(a, axes), {"axes": axes})


@kind("reductions")
def sum_axis(d: Draw) -> Case:
    x = d.tensor(1, 3)
    return reduced(x, [d.axis(x)], "Sum", "sum")


@kind("reductions")
def mean_axes(d: Draw) -> Case:
    x = replace(d.tensor(3), low=-1)
    return reduced(x, d.axes(x, 3), "Mean", "mean")


@kind("reductions")
def extreme_axes(d: Draw) -> Case:
    x = d.tensor(2, dtype=d.any_type())
    return reduced(x, d.axes(x, 3), *d.choice([("Max", "amax"), ("Min", "amin")]))


@kind("reductions")
def log_sum_exp(d: Draw) -> Case:
    x = d.tensor(2, 4)
    return reduced(x, d.axes(x, 2), "LogSumExp", "logsumexp")


@kind("reductions")
def argmax(d: Draw) -> Case:
    x = d.tensor(1, 4)
    axis = d.axis(x)
    return Case(f"y=ArgMax<axis={axis}>(a)", [x], lambda t, a: a.argmax(axis, True), tied_axis=axis)


def scanned(x: Tensor, axis: int) -> Case:
    return Case("y=CumSum(a,axis)", [x], lambda t, a: a.cumsum(axis, dtype=a.dtype), {"axis": axis})


@kind("reductions")
def cumsum(d: Draw) -> Case:
    x = d.tensor(1, 4, d.choice([d.dtype, d.dtype, "i32"]))
    axis = d.axis(x)
    if len(x.shape) > 1 and x.shape[axis] > _LONGEST_SCANNED_COLUMN:
        x = replace(x, shape=with_extent(x.shape, axis, _LONGEST_SCANNED_COLUMN))
    return scanned(x if x.is_float else replace(x, high=4), axis)


def distances(n: int, m: int, width: int, dtype: str) -> Case:
    return Case(
        "p=Sub(a,b) q=Mul(p,p) y=ReduceSum<keepdims=0>(q,axes)",
        [Tensor([n, 1, width], dtype), Tensor([1, m, width], dtype)],
        lambda t, a, b: (a - b).square().sum(2),
        {"axes": [2]},
    )


@kind("reductions")
def squared_distances(d: Draw) -> Case:
    n, m = d.shape(2)
    return distances(n, m, d.choice([2, 3, 4, 8]), d.dtype)


@kind("sorting")
def top_k(d: Draw) -> Case:
    n = d.between(8, 32768)
    k = min(d.choice([2, 8, 50]), n)
    x = Tensor([*d.shape(1, inner=n), n], d.dtype)
    nodes = "y0,y1=TopK(a,k)"
    return Case(nodes, [x], lambda t, a: tuple(a.topk(k)), {"k": [k]}, opset=24, tied_axis=1)


def products(batch: int, m: int, k: int, n: int, dtype: str) -> Case:
    inputs = [Tensor([batch, m, k], dtype), Tensor([batch, k, n], dtype)]
    return Case("y=MatMul(a,b)", inputs, lambda t, a, b: a @ b)


@kind("products")
def tiny_products(d: Draw) -> Case:
    m, k, n = (d.choice([2, 3, 3, 4, 4, 6, 8]) for _ in range(3))
    return products(d.shape(1, inner=m * n)[0], m, k, d.choice([n, n, 1]), d.dtype)


def softmax_along(x: Tensor, axis: int) -> Case:
    return Case(f"y=Softmax<axis={axis}>(a)", [x], lambda t, a: a.softmax(axis))


@kind("norms")
def softmax(d: Draw) -> Case:
    x = d.tensor(2, 4)
    return softmax_along(x, d.axis(x))


@kind("norms")
def log_softmax(d: Draw) -> Case:
    x = d.tensor(2, 4)
    axis = d.axis(x)
    return Case(f"y=LogSoftmax<axis={axis}>(a)", [x], lambda t, a: a.log_softmax(axis))


def _normalised(d: Draw, op: str, name: str) -> Case:
    """Along any one axis, which is moved to the end and back, as models do it."""
    rank = d.randint(2, 4)
    axis = d.choice([d.randrange(rank), rank - 1])
    x = Tensor(d.shape(rank, fixed=[axis]), d.dtype)
    order = [*range(axis), *range(axis + 1, rank), axis]
    back = [order.index(place) for place in range(rank)]

    def function(t: Any, a: Any, b: Any) -> Any:
        norm = getattr(t.nn.functional, name)
        return norm(a.permute(order), b.shape, b, eps=1e-5).permute(back)

    nodes = f"p=Transpose<perm={order}>(a) q={op}(p,b) y=Transpose<perm={back}>(q)"
    inputs = [x, Tensor([x.shape[axis]], d.dtype)]
    return Case(nodes if axis < rank - 1 else f"y={op}(a,b)", inputs, function)


@kind("norms")
def layer_norm(d: Draw) -> Case:
    return _normalised(d, "LayerNormalization", "layer_norm")


@kind("norms")
def rms_norm(d: Draw) -> Case:
    return _normalised(d, "RMSNormalization", "rms_norm")


def _with_channel_vectors(x: Tensor, count: int) -> list[Tensor]:
    return [x, *[Tensor([x.shape[1]], x.dtype, 0.5, 1.5)] * count]


@kind("norms")
def group_norm(d: Draw) -> Case:
    groups = d.choice([2, 8, 32])
    return Case(
        f"y=GroupNormalization<num_groups={groups}>(a,b,c)",
        _with_channel_vectors(d.images(channel_block=groups), 2),
        lambda t, a, b, c: t.nn.functional.group_norm(a, groups, b, c),
    )


@kind("norms")
def instance_norm(d: Draw) -> Case:
    return Case(
        "y=InstanceNormalization(a,b,c)",
        _with_channel_vectors(d.images(), 2),
        lambda t, a, b, c: t.nn.functional.instance_norm(a, weight=b, bias=c),
    )


@kind("norms")
def batch_norm(d: Draw) -> Case:
    return Case(
        "y=BatchNormalization(a,b,c,d,e)",
        _with_channel_vectors(d.images(), 4),
        lambda t, a, b, c, mean, variance: t.nn.functional.batch_norm(a, mean, variance, b, c),
    )
