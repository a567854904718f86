"""Operators that stand for a whole step of a model."""

from typing import Any

from ..case import Case, Tensor
from ..draw import Draw, kind


def _rotate(t: Any, x: Any, cos: Any, sin: Any) -> Any:
    low, high = x.chunk(2, -1)
    return t.cat([low * cos - high * sin, low * sin + high * cos], -1)


def _heads(d: Draw) -> list[int]:
    """The batch, heads, tokens and width."""
    batch, heads, width = d.choice([1, 2, 4]), d.choice([2, 8, 12]), d.choice([32, 64, 80, 128])
    tokens = d.extent(d.elements / (batch * heads * width))
    return d.open([batch, heads, tokens, width], fixed=[1, 3])


@kind("attention")
def rotary(d: Draw) -> Case:
    batch, _, tokens, width = shape = _heads(d)
    angles = Tensor([batch, tokens, width // 2], d.dtype, -1, 1)
    return Case(
        "y=RotaryEmbedding(a,b,c)",
        [Tensor(shape, d.dtype), angles, angles],
        lambda t, a, b, c: _rotate(t, a, b[:, None], c[:, None]),
    )


@kind("ort-attention")
def rotary_by_position(d: Draw) -> Case:
    batch, _, tokens, width = shape = _heads(d)
    table = Tensor([int(tokens), width // 2], d.dtype, -1, 1)
    return Case(
        "y=com.microsoft.RotaryEmbedding(a,b,c,d)",
        [Tensor(shape, d.dtype), Tensor([batch, tokens], "i64", 0, int(tokens)), table, table],
        lambda t, a, b, cos, sin: _rotate(t, a, cos[b][:, None], sin[b][:, None]),
    )


@kind("fused-layers")
def bias_gelu(d: Draw) -> Case:
    shape = d.shape(3, fixed=[2])
    inputs = [Tensor(shape, d.dtype), Tensor(shape[2:], d.dtype)]
    nodes = "y=com.microsoft.BiasGelu(a,b)"
    return Case(nodes, inputs, lambda t, a, b: t.nn.functional.gelu(a + b))


@kind("experts")
def experts(d: Draw) -> Case:
    """A few tokens, each of which goes to one expert."""
    tokens, count, width = *d.open([d.choice([2, 4])]), 4, d.between(16, 4096)
    hidden = d.extent(d.elements / (2 * count * width), 8)

    def function(t: Any, a: Any, scores: Any, up: Any, down: Any) -> Any:
        chosen = scores.argmax(1)
        return (down[chosen] @ (up[chosen] @ a[..., None]).relu())[..., 0]

    weights = [Tensor([count, *s], "f32", -0.1, 0.1) for s in ([hidden, width], [width, hidden])]
    return Case(
        'y=com.microsoft.MoE<k=1,activation_type="relu",normalize_routing_weights=1>(a,b,c,"",d)',
        [Tensor([tokens, width], "f32"), Tensor([tokens, count], "f32"), *weights],
        function,
    )


@kind("losses")
def cross_entropy(d: Draw) -> Case:
    rows, classes = d.shape(2, fixed=[1])
    return Case(
        'y=SoftmaxCrossEntropyLoss<reduction="none">(a,b)',
        [Tensor([rows, classes], d.dtype), Tensor([rows], "i64", 0, classes)],
        lambda t, a, b: t.nn.functional.cross_entropy(a, b, reduction="none"),
    )


@kind("signals")
def fourier(d: Draw) -> Case:
    n = d.choice([16, 64, 256, 400])
    return Case(
        'y=DFT(a,"",axis)',
        [Tensor([*d.shape(1, inner=2 * n), n, 2], "f32")],
        lambda t, a: t.view_as_real(t.fft.fft(t.view_as_complex(a))),
        {"axis": 1},
    )
