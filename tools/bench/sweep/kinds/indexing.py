"""Gathers and scatters."""

from collections.abc import Sequence
from typing import Any

from ..case import Case, Tensor
from ..draw import Draw, kind, with_extent


def _gathered(d: Draw, x: Tensor, axis: int) -> Case:
    count = d.extent(x.shape[axis] * d.uniform(0.3, 2))
    inputs = [x, Tensor(d.open([count]), "i64", 0, int(x.shape[axis]))]
    nodes = f"y=Gather<axis={axis}>(a,b)"
    return Case(nodes, inputs, lambda t, a, b: a.index_select(axis, b), is_sparse=True)


@kind("indexing")
def gather_rows(d: Draw) -> Case:
    return _gathered(d, d.tensor(2, 2), 0)


@kind("indexing")
def gather_axis(d: Draw) -> Case:
    x = d.tensor(1, 4, d.any_type())
    return _gathered(d, x, d.axis(x))


@kind("indexing")
def gather_elements(d: Draw) -> Case:
    x = d.tensor(1, 3)
    axis = d.axis(x)
    inputs = [x, Tensor(x.shape, "i64", 0, int(x.shape[axis]))]
    return Case(f"y=GatherElements<axis={axis}>(a,b)", inputs, lambda t, a, b: a.gather(axis, b))


@kind("indexing")
def scatter_rows(d: Draw) -> Case:
    x = d.tensor(2, 3)
    (count,) = d.open([max(int(x.shape[0] * d.uniform(0.1, 0.9)), 1)])
    indices = Tensor([count, 1], "i64", 0, int(x.shape[0]), distinct_axis=0)
    inputs = [x, indices, Tensor([count, *x.shape[1:]], x.dtype)]
    return Case("y=ScatterND(a,b,c)", inputs, lambda t, a, b, c: a.index_copy(0, b[:, 0], c))


@kind("indexing")
def scatter_elements(d: Draw) -> Case:
    x = d.tensor(1, 3)
    axis = d.axis(x)
    shape = with_extent(x.shape, axis, max(int(x.shape[axis] * d.uniform(0.1, 0.9)), 1))
    indices = Tensor(shape, "i64", 0, int(x.shape[axis]), distinct_axis=axis)
    nodes = f"y=ScatterElements<axis={axis}>(a,b,c)"
    inputs = [x, indices, Tensor(shape, x.dtype)]
    return Case(nodes, inputs, lambda t, a, b, c: a.scatter(axis, b, c))


def rows_added(x: Tensor, count: int) -> Case:
    indices = Tensor([count, 1], "i64", 0, int(x.shape[0]))
    return Case(
        'y=ScatterND<reduction="add">(a,b,c)',
        [x, indices, Tensor([count, *x.shape[1:]], x.dtype)],
        lambda t, a, b, c: a.index_add(0, b[:, 0], c),
        is_atomic=True,
        tolerance=_rounding_at_each_update(x.dtype),
    )


def _rounding_at_each_update(dtype: str) -> float:
    return {"f16": 5e-3, "bf16": 4e-2}.get(dtype, 0)


@kind("indexing")
def scatter_add_rows(d: Draw) -> Case:
    count, width = d.shape(2)
    (rows,) = d.open([d.extent(count / d.choice([1, 4, 16]))])
    return rows_added(Tensor([rows, width], d.dtype), count)


@kind("indexing")
def scatter_reduce(d: Draw) -> Case:
    op, name = d.choice([("add", "sum"), ("add", "sum"), ("max", "amax"), ("mul", "prod")])
    dtype = d.choice([d.dtype, d.dtype, "i32"])
    shape: Sequence[int] = d.shape(d.randint(1, 3))
    axis = d.randrange(len(shape))
    extent = d.extent(shape[axis] / d.choice([1, 4, 16]))
    low, high = (1, 3) if dtype == "i32" else (0.8, 1.2)
    x = Tensor(with_extent(shape, axis, extent), dtype, low, high)

    def function(t: Any, a: Any, b: Any, c: Any) -> Any:
        return a.scatter_add(axis, b, c) if op == "add" else a.scatter_reduce(axis, b, c, name)

    return Case(
        f'y=ScatterElements<axis={axis},reduction="{op}">(a,b,c)',
        [x, Tensor(shape, "i64", 0, extent), Tensor(shape, dtype, low, high)],
        function,
        is_atomic=x.is_float,
        tolerance=_rounding_at_each_update(dtype),
    )
