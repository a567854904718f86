"""Loops, selections by a mask, and random numbers."""

from typing import Any

from ..case import Case, Tensor
from ..draw import Draw, kind

# Each step rounds the state, and PyTorch's reference does not.
_STEPWISE_TOLERANCE = 2e-3


@kind("selection")
def masked_update(d: Draw) -> Case:
    """As `y[mask] = -y[mask]` is exported."""
    x = Tensor(d.shape(2), d.dtype)
    nodes = """found=NonZero(b) at=Transpose(found) rows=GatherND(a,at) new=Neg(rows)
               y=ScatterND(a,at,new)"""
    mask = Tensor(x.shape[:1], "bool", 0, 2)
    return Case(" ".join(nodes.split()), [x, mask], lambda t, a, b: t.where(b[:, None], -a, a))


@kind("control")
def running_peak(d: Draw) -> Case:
    steps = d.between(4, 32)
    shape = d.shape(1, inner=steps)
    body = "step (peak,x) => (next,seen) { next=Max(peak,x) seen=Identity(next) }"
    nodes = f"last,y=Scan<num_scan_inputs=1,body={body}>(b,a)"

    def scan(torch: Any, a: Any, b: Any) -> Any:
        return torch.maximum(a.cummax(0).values, b)

    return Case(nodes, [Tensor([steps, *shape], d.dtype), Tensor(shape, d.dtype)], scan)


@kind("recurrent")
def tanh_layer(d: Draw) -> Case:
    steps, width = d.between(4, 64), d.between(8, 512)
    (batch,) = d.shape(1, inner=steps * width)
    reach = width**-0.5
    weights = Tensor([1, width, width], "f32", -reach, reach)

    def layer(torch: Any, a: Any, b: Any, c: Any) -> Any:
        start = a.new_zeros(1, batch, width)
        flags = dict.fromkeys(("has_biases", "train", "bidirectional", "batch_first"), False)
        return torch.rnn_tanh(a, start, [b[0], c[0]], num_layers=1, dropout=0, **flags)[0][:, None]

    inputs = [Tensor([steps, batch, width], "f32"), weights, weights]
    return Case(f"y=RNN<hidden_size={width}>(a,b,c)", inputs, layer, tolerance=_STEPWISE_TOLERANCE)


@kind("random")
def uniform_noise(d: Draw) -> Case:
    """Both sides draw their own numbers, which all round up to 1."""
    nodes = "noise=RandomUniformLike<low=0.25,high=0.75>(a) one=Ceil(noise) y=Mul(a,one)"
    return Case(nodes, [d.tensor()], lambda t, a: a * (t.rand_like(a) / 2 + 0.25).ceil())
