"""The random choices from which a kind of row makes its case, and the register of kinds."""

import math
import random
from collections.abc import Callable, Container, Sequence

from .case import Case, Open, Tensor

_SHORT_EXTENTS = (2, 3, 4, 5, 7, 8, 12, 16)


class Draw(random.Random):
    """A seed makes the same choices at any number of `elements`, so a row can be scaled."""

    def __init__(self, seed: str, elements: float, dynamic: str, dtype: str) -> None:
        super().__init__(seed)
        self.elements = elements
        self.dynamic = dynamic  # "none", "leading" or "all"
        self.dtype = dtype
        self._symbols = 0

    def flip(self) -> bool:
        return self.random() < 0.5

    def any_type(self) -> str:
        return self.choice([self.dtype] * 8 + ["u8", "i32", "i64"])

    def extent(self, about: float, least: int = 2) -> int:
        """Half of all extents are multiples of 8 or 64, and the others are arbitrary."""
        step = self.choice([1, 1, 8, 64])
        return max(least, round(about / step) * step if about >= step else round(about))

    def between(self, low: float, high: float) -> int:
        """Log-uniform, and small enough to leave room for other axes."""
        high = max(low, min(high, math.sqrt(self.elements)))
        return self.extent(low * (high / low) ** self.random(), int(low))

    def open(self, shape: Sequence[int], fixed: Container[int] = ()) -> list[int]:
        """Makes dynamic the extents that this row's setting asks for, but for those in `fixed`."""
        result = list(shape)
        for axis in range({"none": 0, "leading": 1, "all": len(shape)}[self.dynamic]):
            if axis not in fixed:
                result[axis] = extent = Open(shape[axis])
                extent.symbol = f"n{self._symbols}"
                self._symbols += 1
        return result

    def shape(self, rank: int, fixed: Container[int] = (), inner: int = 1) -> list[int]:
        """With `inner` elements in each of its own, a tensor has about the size of this row."""
        left = max(self.elements / inner, 1)
        shape = [0] * rank
        for done, axis in enumerate(self.sample(range(rank), rank)):
            share = self.uniform(0.6, 1.4) / (rank - done)
            short, is_short = self.choice(_SHORT_EXTENTS), self.random() < 0.25
            about = left if done == rank - 1 else min(short, left) if is_short else left**share
            shape[axis] = self.extent(about)
            left = max(left / shape[axis], 1)
        return self.open(shape, fixed)

    def tensor(self, least_rank: int = 1, most_rank: int = 5, dtype: str = "") -> Tensor:
        dtype = dtype or self.dtype
        shape = self.shape(self.randint(least_rank, most_rank))
        return Tensor(shape, dtype) if "f" in dtype else Tensor(shape, dtype, 0, 100)

    def axis(self, x: Tensor) -> int:
        return self.randrange(len(x.shape))

    def axes(self, x: Tensor, most: int = 5) -> list[int]:
        rank = len(x.shape)
        return sorted(self.sample(range(rank), self.randint(1, min(rank, most))))

    def images(self, block: int = 1, channel_block: int = 1) -> Tensor:
        """In NCHW, with fixed channels. Extents that must be multiples are fixed too."""
        height, width = (self.between(4, min(512, self.elements**0.4)) * block for _ in range(2))
        planes = max(self.elements / (height * width * channel_block), 1)
        channels = self.extent(min(planes ** self.uniform(0.3, 1), 2048), 1)
        shape = [max(round(planes / channels), 1), channels * channel_block, height, width]
        return Tensor(self.open(shape, (1,) if block == 1 else (1, 2, 3)), self.dtype)


def with_extent(shape: Sequence[int], axis: int, extent: int) -> list[int]:
    return [*shape[:axis], extent, *shape[axis + 1 :]]


Kind = Callable[[Draw], Case]
# By name: the family and the function.
KINDS: dict[str, tuple[str, Kind]] = {}


def kind(family: str) -> Callable[[Kind], Kind]:
    def register(function: Kind) -> Kind:
        KINDS[function.__name__.replace("_", "-")] = family, function
        return function

    return register
