"""Times Python calls of a bundle on card 0, with and without replay, beside a hand-captured graph.

The bundle's shapes must be fixed. Every input holds ones.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from itertools import cycle
from typing import Any

import torch

from .checkout import ROOT

sys.path.insert(0, str(ROOT / "runtime/python"))

import warpsmith  # noqa: E402
from warpsmith._arrays import dtype_name  # noqa: E402

CALLS, ROUNDS = 200, 7


def seconds_each(call: Callable[[], object]) -> float:
    """Back to back. The median leaves out the first round, which builds the graphs."""
    rounds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        torch.cuda.synchronize()
        rounds.append((time.perf_counter() - start) / CALLS)
    return statistics.median(rounds)


def make_inputs(model: warpsmith.Model) -> dict[str, Any]:
    inputs = {}
    for info in model.inputs:
        if not all(isinstance(extent, int) for extent in info.shape):
            sys.exit(f"error: {info.name} has the shape {info.shape}; fix it with compile's --dim")
        dtype = getattr(torch, dtype_name(info.name, info.type))
        inputs[info.name] = torch.ones(info.shape, dtype=dtype).cuda()
    return inputs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle")
    bundle = parser.parse_args().bundle
    os.environ["WARPSMITH_NO_REPLAY"] = "0"
    replayed = warpsmith.load(bundle)
    os.environ["WARPSMITH_NO_REPLAY"] = "1"
    plain = warpsmith.load(bundle)

    inputs = make_inputs(plain)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        plain(inputs)
    # More addresses than there are kept graphs, so that every call updates one.
    others = cycle([make_inputs(plain) for _ in range(10)])
    calls: dict[str, Callable[[], object]] = {
        "hand-captured graph": graph.replay,
        "call": lambda: replayed(inputs),
        "call at new addresses": lambda: replayed(next(others)),
        "call without replay": lambda: plain(inputs),
    }
    for name, call in calls.items():
        print(f"{name}: {seconds_each(call) * 1e6:.1f} us")


if __name__ == "__main__":
    main()
