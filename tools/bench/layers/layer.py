"""A convolution with channels-last input and output, as a row of the sweep."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..sweep.case import TYPES, Case, Open, Tensor

_TF32_TOLERANCE = 2e-3
Axes = tuple[int, ...]


def _spell(values: Axes) -> str:
    return "x".join(map(str, values))


@dataclass(frozen=True)
class Layer:
    """It has no bias, which PyTorch would add in a second kernel."""

    kind: str
    channels: int
    filters: int
    sizes: Axes
    taps: Axes
    stride: int = 1
    dilation: int = 1
    groups: int = 1
    is_transposed: bool = False
    is_padded: bool = True
    batch: int = 1
    dtype: str = "f16"  # or bf16, or tf32
    index: int = 0
    group = "conv-layers"

    @property
    def name(self) -> str:
        """It says all that there is to say of the layer."""
        marks = {"s": self.stride, "d": self.dilation, "g": self.groups}
        window = "".join(f"{mark}{value}" for mark, value in marks.items() if value > 1)
        shape = _spell((self.batch, *self.sizes, self.channels))
        verb = "up" if self.is_transposed else "to"
        tail = f"k{_spell(self.taps)}{window}{'-valid' * (not self.is_padded)}"
        return f"{self.index:02}-{self.kind}-{self.dtype}-{shape}-{verb}{self.filters}-{tail}"

    @property
    def stored(self) -> str:
        return "f32" if self.dtype == "tf32" else self.dtype

    def _spans(self) -> list[int]:
        return [(taps - 1) * self.dilation + 1 for taps in self.taps]

    def pads(self) -> list[int]:
        """On both sides of each axis, so that the stride alone changes the size."""
        overlap = 1 - self.stride if self.is_transposed else 0
        return [(span + overlap) // 2 * self.is_padded for span in self._spans()]

    def output_sizes(self) -> list[int]:
        axes = zip(self.sizes, self._spans(), self.pads(), strict=True)
        if self.is_transposed:
            return [size * self.stride for size in self.sizes]
        return [(size + 2 * pad - span) // self.stride + 1 for size, span, pad in axes]

    def _output_padding(self) -> list[int]:
        axes = zip(self._spans(), self.pads(), strict=True)
        return [self.stride + 2 * pad - span for span, pad in axes]

    def weight_shape(self) -> Axes:
        outer, inner = self.filters, self.channels
        if self.is_transposed:
            outer, inner = inner, outer
        return outer, inner // self.groups, *self.taps

    def flops(self) -> int:
        positions = self.sizes if self.is_transposed else self.output_sizes()
        return 2 * self.batch * math.prod(positions) * math.prod(self.weight_shape())

    def bytes_read(self) -> int:
        """Of the input, which is what the benchmark rotates among copies."""
        return Tensor([self.batch, *self.sizes, self.channels], self.stored).size

    def bytes_moved(self) -> int:
        others = self.weight_shape(), [self.batch, *self.output_sizes(), self.filters]
        return self.bytes_read() + sum(Tensor(shape, self.stored).size for shape in others)

    def weights(self) -> np.ndarray:
        shape, random = self.weight_shape(), np.random.default_rng(self.index)
        values = (random.random(shape, np.float32) - 0.5) * (4 / math.sqrt(math.prod(shape[1:])))
        return values.astype(helper.tensor_dtype_to_np_dtype(TYPES[self.stored][0]))

    def _nodes(self) -> str:
        rank = len(self.sizes)
        attributes = f"strides={[self.stride] * rank}, dilations={[self.dilation] * rank}"
        attributes += f", pads={self.pads() * 2}, group={self.groups}"
        if self.is_transposed:
            attributes += f", output_padding={self._output_padding()}"
        return (
            f"x = Transpose<perm={[0, rank + 1, *range(1, rank + 1)]}>(a) "
            f"z = Conv{'Transpose' * self.is_transposed}<{attributes}>(x, b) "
            f"y = Transpose<perm={[0, *range(2, rank + 2), 1]}>(z)"
        )

    def _torch_function(self) -> Any:
        # PyTorch's one-dimensional convolution would copy a channels-last input.
        is_flat = len(self.sizes) == 1

        def axes(values: list[int], filler: int) -> list[int]:
            return [filler] * is_flat + values

        rank = len(self.sizes)
        stride, dilation = axes([self.stride] * rank, 1), axes([self.dilation] * rank, 1)
        extra = axes(self._output_padding() if self.is_transposed else [0] * rank, 0)
        window = stride, axes(self.pads(), 0), dilation, self.is_transposed, extra, self.groups

        @functools.cache
        def weights(torch: Any, device: Any, dtype: Any) -> Any:
            values = torch.from_numpy(self.weights().astype(np.float32)).to(device, dtype)
            layout = torch.channels_last_3d if rank == 3 else torch.channels_last
            return (values.unsqueeze(2) if is_flat else values).to(memory_format=layout)

        def convolve(torch: Any, a: Any) -> Any:
            x = (a.unsqueeze(1) if is_flat else a).movedim(-1, 1)
            y = torch.convolution(x, weights(torch, a.device, a.dtype), None, *window)
            return (y.squeeze(2) if is_flat else y).movedim(1, -1)

        return convolve

    def case(self) -> "LayerCase":
        x = Tensor([self.batch, *self.sizes, self.channels], self.stored)
        tolerance = _TF32_TOLERANCE if self.dtype == "tf32" else 0
        return LayerCase(
            self._nodes(), [x], self._torch_function(), tolerance=tolerance, layer=self
        )


@dataclass(frozen=True)
class LayerCase(Case):
    """Its weights are drawn only when they are needed."""

    layer: Layer = field(kw_only=True)

    def model(self) -> onnx.ModelProto:
        x = self.inputs[0]
        placeholder = Tensor(self.layer.weight_shape(), x.dtype)
        model = Case(self.nodes, [x, placeholder], self.function).model()
        model.graph.input.pop()
        model.graph.initializer.append(numpy_helper.from_array(self.layer.weights(), "b"))
        return model

    def opened(self) -> "LayerCase":
        """With all spatial extents dynamic."""
        x = self.inputs[0]
        sizes = [Open(size) for size in self.layer.sizes]
        for size, symbol in zip(sizes[::-1], ("width", "height", "depth"), strict=False):
            size.symbol = symbol
        return replace(self, inputs=[replace(x, shape=[x.shape[0], *sizes, x.shape[-1]])])

    def __str__(self) -> str:
        return f"{self.layer.flops() / 1e9:.1f} GFLOP, {self.layer.bytes_moved() / 1e6:.1f} MB"
