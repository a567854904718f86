"""The rows of a sweep: a few named ones, and as many random ones as are asked for."""

import math
import random
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Protocol

from ..workloads import Measured
from .case import Case, Tensor
from .draw import Draw
from .kinds import KINDS, control, indexing, moves, reductions, windows

_LEAST_BYTES, _MOST_BYTES = 100e3, 400e6
_SCALING_STEPS = 4

NAMED = {
    "scatter-add": indexing.rows_added(Tensor([4096, 64], "f32"), 32768),
    "long-cumsum": reductions.scanned(Tensor([1, 4_000_000], "f32"), 1),
    "point-distances": reductions.distances(4096, 4096, 3, "f32"),
    "stem-pool": windows.pooled(Tensor([64, 64, 112, 112], "f16"), "Max", 3, 2, 1),
    "column-sums": reductions.reduced(Tensor([16384, 4096], "f16"), [0], "Sum", "sum"),
    "channel-softmax": reductions.softmax_along(Tensor([16, 150, 128, 128], "f16"), 1),
    "bilinear-doubling": windows.resized(Tensor([16, 256, 64, 64], "f16"), "bilinear", 2.0),
    "square-transpose": moves.permuted(Tensor([8192, 8192], "f16"), [1, 0]),
    "odd-concat": moves.joined([Tensor([200_000, n], "f16") for n in (85, 4, 32)], 1),
    "3x3-products": reductions.products(500_000, 3, 3, 3, "f32"),
}

# Steps, samples and width. The peer is cuDNN, as torch.compile does not take these.
LSTMS = {
    f"lstm-{batch}x{width}-{dtype}": (steps, batch, width, dtype)
    for dtype, sizes in {
        "f32": [(100, 8, 64), (100, 1, 128), (100, 64, 128), (100, 1, 256), (50, 32, 512)],
        "f16": [(20, 1024, 128), (100, 32, 256), (50, 256, 256), (50, 32, 512), (50, 64, 1024)],
    }.items()
    for steps, batch, width in sizes
}


class Recipe(Measured, Protocol):
    """What makes a case. Unlike the case, it can be sent to another process."""

    def case(self) -> Case: ...


@dataclass(frozen=True)
class Row:
    name: str
    group: str
    kind: str = ""  # none for a named row
    seed: str = ""
    elements: float = 0
    dynamic: str = "none"
    dtype: str = "f32"

    def case(self) -> Case:
        if self.name in LSTMS:
            return control.lstm(*LSTMS[self.name])
        if not self.kind:
            return NAMED[self.name]
        return KINDS[self.kind][1](Draw(self.seed, self.elements, self.dynamic, self.dtype))

    def bytes_read(self) -> int:
        return self.case().traffic()[0]

    def bytes_moved(self) -> int:
        return sum(self.case().traffic())

    def flops(self) -> int:
        """These rows are measured against the speed of memory."""
        return 0


def _scaled(row: Row, traffic: float) -> Row:
    """The row at the number of elements that comes closest to moving `traffic` bytes."""
    tries = []
    for _ in range(_SCALING_STEPS):
        excess = row.bytes_moved() / traffic
        tries.append((abs(math.log(excess)), row))
        row = replace(row, elements=min(row.elements / excess, traffic))
    return min(tries, key=lambda attempt: attempt[0])[1]


def lstm_rows() -> list[Row]:
    return [Row(name, "lstm") for name in LSTMS]


def draw_rows(seed: int, count: int) -> list[Row]:
    """The kinds take turns. A longer sweep starts with the rows of a shorter one."""
    rows = [Row(name, "named") for name in NAMED]
    choices = random.Random(seed)
    for index, kind in zip(range(count), cycle(KINDS)):
        traffic = _LEAST_BYTES * (_MOST_BYTES / _LEAST_BYTES) ** choices.random()
        dynamic = choices.choice(["none"] * 4 + ["leading", "all"])
        dtype = choices.choice(["f16", "f16", "bf16", "f32", "f32"])
        recipe = (kind, f"{seed} {index}", traffic / 4, dynamic, dtype)
        rows.append(_scaled(Row(f"{kind}-{index}", KINDS[kind][0], *recipe), traffic))
    return rows
