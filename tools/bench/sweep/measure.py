"""Checks and times the entries of one row, while other processes prepare theirs."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch._inductor.compile_fx import compile_fx

import warpsmith
from model_bench.turns import Turns

from ..entries import Entry, Status
from ..gpu import Gpu
from ..sampling import copy_count, interleaved_medians
from . import operands
from .case import INPUT_NAMES, Function
from .operands import Tensors
from .rows import Recipe

_BURST_MICROSECONDS = 1000
_PAUSE_SECONDS = 2e-3
_ROUNDS = 7
_MOST_ITERATIONS = 128
# A burst is cut short of a whole rotation at this length, and one longer call is timed only once.
_LONGEST_MICROSECONDS = 10_000
_MOST_ROTATED_BYTES = 1 << 30
_KERNEL_PATIENCE_SECONDS, _LIBRARY_PATIENCE_SECONDS = 8, 30

# Hears what the process is about to do, and how many seconds that may take (None for any).
Announce = Callable[[str, float | None], None]


@contextlib.contextmanager
def _determinism(is_on: bool) -> Iterator[None]:
    torch.utils.deterministic.fill_uninitialized_memory = False
    torch.use_deterministic_algorithms(is_on)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def _waits_for_card(call: Callable[[], object]) -> bool:
    """Such a call cannot be captured."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        call()
    except RuntimeError:
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False


class Bout:
    """One row's use of the card. Nothing runs there before `_take_card`."""

    def __init__(self, row: Recipe, gpu: Gpu, card: Turns, announce: Announce) -> None:
        self.case, self.gpu, self.card, self.announce = row.case(), gpu, card, announce
        most = max(_MOST_ROTATED_BYTES // row.bytes_moved(), 2)
        self.copies = min(copy_count(row, gpu.l2_bytes), most)
        self.sets = [operands.allocate(self.case, "cuda") for _ in range(self.copies)]
        self.held = contextlib.ExitStack()
        self.has_card = False
        self.outputs: list[dict[int, Tensors]] = []  # A graph does not keep its outputs alive.

    def _take_card(self) -> None:
        if self.has_card:
            return
        self.announce("waiting for the card", None)
        self.held.enter_context(self.card.alone())
        self.has_card = True
        self.announce("filling the inputs and autotuning", _LIBRARY_PATIENCE_SECONDS)
        torch.manual_seed(0)
        operands.fill(self.case, self.sets[0])
        for tensors in self.sets[1:]:
            for tensor, source in zip(tensors, self.sets[0], strict=True):
                tensor.copy_(source)

    def _backend(self, graph: Any, examples: Any) -> Function:
        """Inductor, which generates code without the card and takes it for the first call."""
        compiled = compile_fx(graph, examples)

        def run(*arguments: Any) -> Any:
            self._take_card()
            return compiled(*arguments)

        return run

    def _function(self, entry: Entry) -> Function:
        if entry.name == "compile":
            torch.compiler.reset()
            function = operands.torch_function(self.case)
            compiled: Function = torch.compile(
                function, backend=self._backend, dynamic=False, fullgraph=True
            )
            return compiled
        if entry.is_peer:
            return operands.torch_function(self.case)
        model = self.held.enter_context(warpsmith.load(str(entry.bundle)))
        return lambda *inputs: [*model(dict(zip(INPUT_NAMES, inputs, strict=False))).values()]

    def _prepare(self, entry: Entry, function: Function) -> tuple[Tensors, Callable[[], float]]:
        """The results of the very launches that will be timed, and what times them."""
        outputs: dict[int, Tensors] = {}
        self.outputs.append(outputs)

        def iteration(index: int) -> None:
            outputs[index % self.copies] = function(*self.sets[index % self.copies])

        # A busy host can stall one call.
        once = min(self.gpu.time(lambda: iteration(0)) for _ in range(2))
        if once > _LONGEST_MICROSECONDS:
            return outputs[0], lambda: once
        if entry.is_peer and _waits_for_card(lambda: iteration(0)):
            return outputs[0], lambda: self.gpu.time(lambda: iteration(0))

        rotations = math.ceil(min(_BURST_MICROSECONDS / once, _MOST_ITERATIONS) / self.copies)
        count = min(rotations * self.copies, math.ceil(_LONGEST_MICROSECONDS / once))
        replay = self.gpu.capture(iteration, count)
        for output in outputs[0]:
            output.fill_(torch.nan if output.is_floating_point() else 101)
        replay()
        return outputs[0], replay

    def _measure(self, given: Sequence[Entry]) -> list[Entry]:
        entries, results, replays = list(given), {}, {}
        for index, entry in enumerate(given):
            if entry.status is not Status.OK:
                continue
            if entry.name != "compile":
                self._take_card()
                patience = _LIBRARY_PATIENCE_SECONDS if entry.is_peer else _KERNEL_PATIENCE_SECONDS
                self.announce(f"running {entry.name}", patience)
            with _determinism(self.case.is_atomic and entry.is_peer and not entry.is_aside):
                try:
                    function = self._function(entry)
                    function(*self.sets[0])
                except Exception as error:
                    self.gpu.synchronize()
                    status = Status.UNSUPPORTED if entry.is_peer else Status.FAILED
                    entries[index] = entry.out(status, error)
                    continue
                results[index], replays[index] = self._prepare(entry, function)

        self._take_card()
        self.announce("checking and timing", _LIBRARY_PATIENCE_SECONDS)
        expected = operands.reference(self.case, self.sets[0])
        times = interleaved_medians([*replays.values()], _PAUSE_SECONDS, _ROUNDS)
        for index, time in zip(replays, times, strict=True):
            distance, passes = operands.judge(self.case, self.sets[0], results[index], expected)
            # A peer that rounds more than we may is still one to beat.
            status = Status.OK if passes or entries[index].is_peer else Status.WRONG
            entries[index] = replace(given[index], status=status, error=distance, microseconds=time)
        return entries

    def measure(self, entries: Sequence[Entry]) -> list[Entry]:
        """`compile` must come first, so that it compiles before the card is taken."""
        with self.held:
            measured = self._measure(entries)
            self.outputs.clear()
            self.sets.clear()
            self.gpu.synchronize()
            self.gpu.release_memory()
        return measured
