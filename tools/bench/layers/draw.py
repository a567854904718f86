"""Random layers in the proportions of real networks, where smaller images have more channels."""

import random
from dataclasses import replace
from itertools import cycle

from .layer import Layer

# The stages of classifiers, of diffusion models, of detectors and of Inception.
_SIDES = (7, 14, 28, 56, 112, 8, 16, 32, 64, 128, 20, 40, 80, 160, 17, 35, 71)
_USUAL_WIDTHS = (32, 64, 96, 128, 160, 192, 256, 320, 384, 512, 640, 768, 1024, 1280, 2048)
_SIDE_TIMES_WIDTH = 4096
_MOST_FLOPS, _MOST_BYTES = 300e9, 400e6


class _Draw(random.Random):
    def width(self, about: float) -> int:
        """Mostly a usual one. Some are any multiple of 8, and some any number."""
        about = min(about, _USUAL_WIDTHS[-1])
        usual = min(_USUAL_WIDTHS, key=lambda width: abs(width - about))
        return self.choice([usual] * 6 + [8 * round(about / 8)] * 2 + [round(about)])

    def stage(self, kind: str, taps: tuple[int, int], widening: float = 1) -> Layer:
        side = self.choice(_SIDES)
        sizes = side, self.choice([side] * 4 + [side * 3 // 2])
        channels = self.width(_SIDE_TIMES_WIDTH / side * 2 ** self.uniform(-0.7, 1.3) * widening)
        return Layer(kind, channels, channels, sizes, taps)

    def downsampling(self, layer: Layer) -> Layer:
        return replace(layer, stride=self.choice([1, 1, 1, 2]))

    def dense(self) -> Layer:
        layer = self.stage("dense", (3, 3))
        filters = self.choice([layer.channels, self.width(layer.channels * self.uniform(0.5, 2))])
        return self.downsampling(replace(layer, filters=filters, is_padded=self.random() < 0.9))

    def dilated(self) -> Layer:
        layer = self.stage("dilated", (3, 3))
        return replace(layer, dilation=min(self.choice([2, 2, 4, 6, 12]), layer.sizes[0] // 3))

    def pointwise(self) -> Layer:
        layer = self.stage("pointwise", (1, 1))
        widths = [layer.channels, self.width(layer.channels * self.choice([1, 2, 4]))]
        channels, filters = self.sample(widths, 2)
        return self.downsampling(replace(layer, channels=channels, filters=filters))

    def large(self) -> Layer:
        return self.stage("large", self.choice([(5, 5), (5, 5), (7, 7), (1, 7), (7, 1)]), 0.7)

    def grouped(self) -> Layer:
        layer = self.stage("grouped", (3, 3), 2)
        width = self.choice([4, 8, 16, 24, 32, 56, 64, 128])
        groups = max(layer.channels // width, 2)
        channels = groups * width
        return self.downsampling(replace(layer, channels=channels, filters=channels, groups=groups))

    def depthwise(self) -> Layer:
        layer = self.stage("depthwise", (self.choice([3, 3, 5, 7]),) * 2, 1.5)
        return self.downsampling(replace(layer, groups=layer.channels))

    def stem(self) -> Layer:
        taps, stride = self.choice([(7, 2), (3, 2), (3, 1), (4, 4), (5, 2)])
        side = self.choice([224, 256, 299, 384, 512, 640])
        channels, filters = self.choice([3, 3, 3, 1, 4]), self.choice([16, 32, 48, 64, 96, 128])
        sizes, is_padded = (side, side), taps != stride
        return Layer("stem", channels, filters, sizes, (taps, taps), stride, is_padded=is_padded)

    def transposed(self) -> Layer:
        layer = self.stage("transposed", (self.choice([2, 3, 4]),) * 2)
        filters = self.width(layer.channels / self.choice([1, 2]))
        return replace(layer, filters=filters, stride=2, is_transposed=True)

    def audio(self) -> Layer:
        """The layers of vocoders and of speech encoders."""
        channels = self.width(2 ** self.uniform(6, 9.5))
        length = round(2 ** self.uniform(17, 20) / channels)
        layer = Layer("audio", channels, channels, (length,), (self.choice([3, 5, 7]),))
        rate = self.choice([2, 4])
        rising = replace(layer, filters=channels // 2, taps=(2 * rate,), stride=rate)
        dilated = replace(layer, dilation=self.choice([1, 3, 5]))
        choices = dilated, dilated, replace(layer, stride=2), replace(rising, is_transposed=True)
        return self.choice(choices)

    def volume(self) -> Layer:
        """The layers of video and medical networks."""
        side = self.choice([14, 16, 28, 32, 56])
        channels = self.width(_SIDE_TIMES_WIDTH / side * self.uniform(0.4, 1))
        sizes = self.choice([8, 16, min(side, 32)]), side, side
        taps = self.choice([(3, 3, 3), (3, 3, 3), (1, 3, 3), (3, 1, 1)])
        return self.downsampling(Layer("volume", channels, channels, sizes, taps))


_SHARES = {
    _Draw.dense: 4,
    _Draw.pointwise: 3,
    _Draw.depthwise: 3,
    _Draw.grouped: 2,
    _Draw.large: 2,
    _Draw.transposed: 2,
    _Draw.dilated: 1,
    _Draw.stem: 1,
    _Draw.audio: 1,
    _Draw.volume: 1,
}


def draw_layers(seed: int, count: int) -> list[Layer]:
    """The kinds take turns. A longer list starts with the layers of a shorter one."""
    turns = [kind for turn in range(4) for kind, share in _SHARES.items() if turn < share]
    layers = []
    for index, kind in zip(range(count), cycle(turns)):
        draw = _Draw(f"{seed} {index}")
        dtype = draw.choice(["f16"] * 7 + ["bf16"] * 2 + ["tf32"])
        layer = replace(kind(draw), index=index, dtype=dtype, batch=2 ** draw.randint(0, 6))
        while layer.batch > 1 and (
            layer.flops() > _MOST_FLOPS or layer.bytes_moved() > _MOST_BYTES
        ):
            layer = replace(layer, batch=layer.batch // 2)
        layers.append(layer)
    return layers
