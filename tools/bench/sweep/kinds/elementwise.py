"""Kinds in which each result follows from the operands at its own position."""

from dataclasses import replace

import numpy as np

from ..case import TYPES, Case, Tensor
from ..draw import Draw, kind


def _partner(d: Draw, x: Tensor) -> Tensor:
    """An operand that is broadcast along some of the axes."""
    return replace(x, shape=[n if d.flip() else 1 for n in x.shape])


@kind("arithmetic")
def broadcast(d: Draw) -> Case:
    x = d.tensor(2)
    op, name = d.choice([("Add", "add"), ("Mul", "mul"), ("Div", "div"), ("Max", "maximum")])
    inputs = [x, replace(_partner(d, x), low=0.5)]
    return Case(f"y={op}(a,b)", inputs, lambda t, a, b: getattr(t, name)(a, b))


@kind("arithmetic")
def multiply_add(d: Draw) -> Case:
    x = d.tensor(dtype=d.choice([d.dtype, d.dtype, "i32"]))
    inputs = [x, _partner(d, x), x]
    return Case("p=Mul(a,b) y=Add(p,c)", inputs, lambda t, a, b, c: t.addcmul(c, a, b))


@kind("arithmetic")
def unary(d: Draw) -> Case:
    op = d.choice(["Exp", "Log", "Sqrt", "Tanh", "Erf", "Sin", "Floor"])
    name = op.lower()
    return Case(f"y={op}(a)", [replace(d.tensor(), low=0.1)], lambda t, a: getattr(t, name)(a))


@kind("activations")
def activation(d: Draw) -> Case:
    op = d.choice(["Relu", "Gelu", "Sigmoid", "HardSwish", "Mish", "Softplus", "Elu"])
    name = op.lower()
    return Case(f"y={op}(a)", [d.tensor()], lambda t, a: getattr(t.nn.functional, name)(a))


@kind("logic")
def compare(d: Draw) -> Case:
    x = d.tensor(dtype=d.any_type())
    return Case("y=Less(a,b)", [x, _partner(d, x)], lambda t, a, b: a < b)


@kind("logic")
def where(d: Draw) -> Case:
    x = d.tensor()
    mask = Tensor(_partner(d, x).shape, "bool", 0, 2)
    return Case("y=Where(c,a,b)", [x, x, mask], lambda t, a, b, c: t.where(c, a, b))


@kind("logic")
def cast(d: Draw) -> Case:
    x = d.tensor(dtype=d.any_type())
    code, name = TYPES[d.choice([to for to in ("f16", "bf16", "f32") if to != x.dtype])]
    return Case(f"y=Cast<to={code}>(a)", [x], lambda t, a: a.to(getattr(t, name)))


@kind("constants")
def trilu(d: Draw) -> Case:
    upper, k = d.flip(), d.randint(-1, 1)
    return Case(
        f"y=Trilu<upper={upper:d}>(a,k)",
        [d.tensor(2, 4)],
        lambda t, a: a.triu(k) if upper else a.tril(k),
        {"k": k},
    )


@kind("constants")
def one_hot(d: Draw) -> Case:
    depth = d.between(3, 1000)
    return Case(
        "y=OneHot(a,depth,values)",
        [Tensor(d.shape(d.randint(1, 2), inner=depth), "i64", 0, depth)],
        lambda t, a: (a[..., None] == t.arange(depth, device=a.device)).float(),
        {"depth": depth, "values": [0.0, 1.0]},
    )


def _per_axis(d: Draw, dtype: str) -> tuple[list[int], int, Tensor, list[int]]:
    """A shape, an axis, scales along it, and the view in which they broadcast."""
    rank = d.randint(2, 4)
    axis = d.randrange(rank)
    shape = d.shape(rank, fixed=[axis])
    return shape, axis, Tensor([shape[axis]], dtype, 0.01, 0.05), [-1] + [1] * (rank - axis - 1)


@kind("quantisation")
def quantise(d: Draw) -> Case:
    shape, axis, scales, view = _per_axis(d, d.dtype)
    return Case(
        f"y=QuantizeLinear<axis={axis},output_dtype=3,precision=1>(a,b)",
        [Tensor(shape, d.dtype), scales],
        lambda t, a, b: (a.float() / b.view(view)).round().clamp(-128, 127).to(t.int8),
    )


@kind("quantisation")
def dequantise(d: Draw) -> Case:
    shape, axis, scales, view = _per_axis(d, d.dtype)
    inputs = [Tensor(shape, "i8", -128, 128), scales]
    return Case(f"y=DequantizeLinear<axis={axis}>(a,b)", inputs, lambda t, a, b: a * b.view(view))


@kind("codes")
def add_codes(d: Draw) -> Case:
    x = d.tensor(dtype="u8")
    return Case(
        "y=com.microsoft.QLinearAdd(a,one,zero,b,one,zero,three,zero)",
        [x, x],
        lambda t, a, b: ((a.float() + b) / 3).round().to(t.uint8),
        {"zero": np.uint8(0), "one": 1.0, "three": 3.0},
    )


@kind("expanded")
def hann_window(d: Draw) -> Case:
    n = d.between(16, 4096)
    return Case(
        "w=HannWindow(n) y=Mul(a,w)",
        [Tensor([*d.shape(1, inner=n), n], "f32")],
        lambda t, a: a * t.hann_window(n, device=a.device),
        {"n": n},
    )
