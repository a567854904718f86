"""Loops, selections by a mask, and random numbers."""

import functools
from typing import Any

import numpy as np

from ..case import TYPES, Case, Tensor
from ..draw import Draw, kind

# Each step rounds the state, and PyTorch's reference does not.
_STEPWISE_TOLERANCE = 2e-3
# PyTorch's gates of an LSTM, by their places in ONNX.
_TORCH_GATES = [0, 2, 3, 1]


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


def lstm(steps: int, batch: int, width: int, dtype: str, directions: int = 1) -> Case:
    """The weights are constants, so that cuDNN has them in its own layout."""
    generator, stored = np.random.default_rng(0), np.dtype(TYPES[dtype][1])
    shapes = {"w": (4, width, width), "r": (4, width, width), "bias": (2, 4, width)}
    drawn = {
        name: (generator.uniform(-1, 1, (directions, *shape)) * width**-0.5).astype(stored)
        for name, shape in shapes.items()
    }

    @functools.cache
    def module(torch: Any, device: Any, element: Any) -> Any:
        layer = torch.nn.LSTM(width, width, bidirectional=directions == 2).requires_grad_(False)
        for own, w, r, bias in zip(layer.all_weights, *drawn.values(), strict=True):
            for parameter, gates in zip(own, [w, r, *bias], strict=True):
                parameter.copy_(torch.from_numpy(gates[_TORCH_GATES]).flatten(0, 1))
        return layer.to(device, element).eval()

    def layer(torch: Any, a: Any) -> Any:
        y = module(torch, a.device, a.dtype)(a)[0]
        return y.view(steps, batch, directions, width)

    constants = {name: x.reshape(directions, 4 * width, -1) for name, x in drawn.items()}
    constants["bias"] = constants["bias"].reshape(directions, -1)
    direction = "bidirectional" if directions == 2 else "forward"
    nodes = f"""all=LSTM<hidden_size={width},direction="{direction}">(a,w,r,bias)
                y=Transpose<perm=[0,2,1,3]>(all)"""
    x = Tensor([steps, batch, width], dtype)
    return Case(" ".join(nodes.split()), [x], layer, constants, tolerance=_STEPWISE_TOLERANCE)


@kind("random")
def uniform_noise(d: Draw) -> Case:
    """Both sides draw their own numbers, which all round up to 1."""
    nodes = "noise=RandomUniformLike<low=0.25,high=0.75>(a) one=Ceil(noise) y=Mul(a,one)"
    return Case(nodes, [d.tensor()], lambda t, a: a * (t.rand_like(a) / 2 + 0.25).ceil())
