"""Seeded random products and attentions, which find the shapes that a fixed suite hides."""

import math
import random
from collections.abc import Callable, Iterator

from .workloads import Workload

PRODUCTS, ATTENTIONS = 100, 40
_MOST_FLOPS, _MOST_BYTES = 4e12, 1e9
# The elements in 16 bytes. No library has fast kernels for rows that start elsewhere.
_ALIGNMENT = 8


class _Draw(random.Random):
    def size(self, least: int, most: int, unit: int = 1) -> int:
        """Log-uniform, and a multiple of `unit`."""
        return unit * round(math.exp(self.uniform(math.log(least), math.log(most))) / unit)

    def product(self) -> dict[str, int]:
        m = self.size(1, 32768)
        n, k = (self.size(64, 32768, self.choice([64, 64, 64, _ALIGNMENT])) for _ in "nk")
        return {"m": m, "n": n, "k": k}

    def attention(self) -> dict[str, int]:
        """A quarter decode one token from a cache. Half of the others are causal."""
        key_heads, group = self.size(1, 16), self.choice([1, 1, 2, 4, 8])
        keys = self.size(128, 16384)
        decodes = self.random() < 0.25
        sizes = {"b": self.size(1, 64), "h": key_heads * group, "hk": key_heads}
        sizes |= {"sq": 1 if decodes else keys, "sk": keys}
        sizes["d"] = self.choice([64, 64, 80, 96, 128, 128, 256])
        return sizes | ({"causal": 1} if not decodes and self.random() < 0.5 else {})


def _draw_group(
    seed: int, group: str, kind: str, count: int, draw_sizes: Callable[[_Draw], dict[str, int]]
) -> Iterator[Workload]:
    """A row that would take too long is drawn again."""
    for index in range(count):
        draw = _Draw(f"{seed} {kind} {index}")
        while True:
            sizes, dtype = draw_sizes(draw), draw.choice(["f16", "bf16"])
            name = f"{index:02}-" + "-".join(f"{size}{value}" for size, value in sizes.items())
            row = Workload(name, group, kind, dtype, sizes)
            if row.flops() <= _MOST_FLOPS and row.bytes_moved() <= _MOST_BYTES:
                break
        yield row


def _hard_scores() -> Iterator[Workload]:
    """Scores whose largest is far from what the first keys suggest."""
    sizes = {"b": 4, "h": 16, "sq": 4096, "sk": 4096, "d": 128}
    shapes = {"spread": {"spread": 8}, "rise": {"rise": 256, "causal": 1}, "fall": {"fall": 256}}
    for name, scores in shapes.items():
        yield Workload(f"scores-{name}", "hard-scores", "attention", "bf16", sizes | scores)
        narrow = sizes | scores | {"d": 64}
        yield Workload(f"scores-{name}-d64", "hard-scores", "attention", "f16", narrow)


def draw_workloads(seed: int) -> list[Workload]:
    return [
        *_draw_group(seed, "random-gemm", "matmul", PRODUCTS, _Draw.product),
        *_draw_group(seed, "random-attention", "attention", ATTENTIONS, _Draw.attention),
        *_hard_scores(),
    ]
