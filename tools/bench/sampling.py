"""How much to run, and in which order, so that every entry meets the same conditions."""

import math
import statistics
import time
from collections.abc import Callable, Sequence

from .workloads import Measured, Workload

# Bursts this short, with a pause before each, keep the card under its power limit.
_BURST_SECONDS = 3e-3
_PAUSE_SECONDS = 10e-3
_MOST_COPIES = 64
_MOST_ROTATED_BYTES = 8 << 30
_MOST_ITERATIONS = 256
_FEWEST_ROUNDS, _MOST_ROUNDS = 5, 15
_SECONDS_PER_ENTRY = 0.3


def copy_count(workload: Measured, l2_bytes: int) -> int:
    """Sets of operands to rotate among, so that none is still in the L2 when its turn comes.

    Each set has its outputs too. Huge ones would fill the card's memory, and clear the L2 anyway.
    """
    fitting = max(_MOST_ROTATED_BYTES // workload.bytes_moved(), 2)
    return min(math.ceil(2 * l2_bytes / workload.bytes_read()) + 1, _MOST_COPIES, fitting)


def iteration_count(workload: Workload, copies: int) -> int:
    """Whole rotations that fill about one burst, at the rates of a data-centre card."""
    flop_rate = 50e12 if workload.dtype == "f32" else 700e12
    seconds = max(workload.flops() / flop_rate, workload.bytes_moved() / 3e12)
    return copies * math.ceil(min(_BURST_SECONDS / seconds, _MOST_ITERATIONS) / copies)


def round_order(count: int, round_number: int) -> list[int]:
    """Rotates who goes first, and alternates whom each follows."""
    order = [(round_number // 2 + place) % count for place in range(count)]
    return order[::-1] if round_number % 2 else order


def interleaved_medians(
    replays: Sequence[Callable[[], float]],
    pause: float = _PAUSE_SECONDS,
    rounds: int = _MOST_ROUNDS,
) -> list[float]:
    samples: list[list[float]] = [[] for _ in replays]
    deadline = time.monotonic() + _SECONDS_PER_ENTRY * len(replays)
    for round_number in range(rounds):
        if round_number >= _FEWEST_ROUNDS and time.monotonic() > deadline:
            break
        for index in round_order(len(replays), round_number):
            time.sleep(pause)
            samples[index].append(replays[index]())
    return [statistics.median(times) for times in samples]
