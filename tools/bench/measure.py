"""Checks and times the entries of one row, in the process that owns the GPU."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import torch

import warpsmith

from .entries import Contest, Entry, Status
from .gpu import Gpu
from .peers import TORCH_TYPES, Tensor, page_tables, peer_arguments, peer_function, reference
from .sampling import copy_count, interleaved_medians, iteration_count
from .workloads import CACHES, Workload

# Of the relative L2 error, by output type. TF32 does not pass for f32.
ERROR_LIMITS = {"f32": 1e-4, "f16": 2e-3, "bf16": 1e-2, "i32": 0}

# Runs an entry on the set of operands with this number.
Run = Callable[[int], Tensor]


def _shape_scores(workload: Workload, q: Tensor, k: Tensor) -> None:
    """A slope takes the first element of each head, which is then the same in every query."""
    q *= workload.sizes.get("spread", 1)
    if slope := workload.sizes.get("rise", 0) - workload.sizes.get("fall", 0):
        q[..., 0] = q.shape[-1] ** 0.5
        k[..., 0] = torch.linspace(-slope / 2, slope / 2, k.shape[-2], device=k.device)


def _shape_mixture(workload: Workload, operands: list[Tensor]) -> None:
    """A token's logits are its first elements. They are exact and distinct, so that all entries
    choose the same experts, and in a random order, so that all experts are as likely."""
    for operand, tensor in zip(workload.operands(), operands, strict=True):
        tensor *= operand.scale
    logits = operands[0][:, : workload.sizes["e"]]
    logits.copy_((logits.argsort(-1) - workload.sizes["e"] // 2) / 32)


def _random_operands(workload: Workload) -> list[Tensor]:
    dtype = TORCH_TYPES[workload.dtype]
    if not dtype.is_floating_point:
        shapes = [o.shape for o in workload.operands()]
        return [torch.randint(-128, 128, shape, dtype=dtype, device="cuda") for shape in shapes]
    operands = [torch.randn(o.shape, device="cuda") for o in workload.operands()]
    if workload.kind == "attention":
        _shape_scores(workload, *operands[:2])
    if workload.kind == "experts":
        _shape_mixture(workload, operands)
    return [operand.to(dtype) for operand in operands]


def _operand_sets(contest: Contest, copies: int) -> list[list[Tensor]]:
    """Each set has its own random inputs, and its own copy of the bundles' weights."""
    sets = [_random_operands(contest.workload) for _ in range(copies)]
    for index, operand in enumerate(contest.workload.operands()):
        if operand.is_weight:
            raw = torch.from_numpy(np.fromfile(contest.folder / operand.file_name, np.uint8))
            weight = raw.to("cuda").view(sets[0][index].dtype).view(operand.shape)
            for operands in sets:
                operands[index].copy_(weight)
    return sets


def warm_peer(name: str, workload: Workload, gpu: Gpu) -> None:
    """Runs a peer once, which leaves its kernels in its compiler's cache."""
    peer_function(name, workload)(*peer_arguments(workload, _random_operands(workload)))
    gpu.synchronize()


class _Row:
    """The operands of a row on the device, and all else that its graphs refer to."""

    def __init__(self, contest: Contest, gpu: Gpu, models: ExitStack) -> None:
        self.workload, self.gpu, self.models = contest.workload, gpu, models
        self.copies = copy_count(self.workload, gpu.l2_bytes)
        self.operands = _operand_sets(contest, self.copies)
        self.arguments = [peer_arguments(self.workload, tensors) for tensors in self.operands]
        self.expected = reference(self.workload, self.arguments[0])
        self.runs: list[Run] = []  # A graph does not keep alive what its run refers to.

    def warm_up(self, entry: Entry) -> Run:
        run = self._ours(entry) if entry.bundle else self._peer(entry)
        for copy in range(self.copies):
            run(copy)
        self.gpu.synchronize()
        self.runs.append(run)
        return run

    def capture(self, entry: Entry, run: Run) -> tuple[Entry, Callable[[], float]]:
        """Checks the result of the very graph that will be timed."""
        outputs = {}  # Holding each set's output makes the outputs rotate too.

        def iteration(index: int) -> None:
            outputs[index % self.copies] = run(index % self.copies)

        replay = self.gpu.capture(iteration, iteration_count(self.workload, self.copies))
        outputs[0].fill_(torch.nan if outputs[0].is_floating_point() else -1)
        replay()
        actual = outputs[0].to(self.expected.dtype)
        error = float((actual - self.expected).norm() / self.expected.norm())
        status = Status.OK if error <= ERROR_LIMITS[self.workload.output_dtype] else Status.WRONG
        return replace(entry, status=status, error=error), replay

    def _peer(self, entry: Entry) -> Run:
        function = peer_function(entry.name, self.workload)
        return lambda copy: function(*self.arguments[copy])

    def _ours(self, entry: Entry) -> Run:
        operands = self.workload.operands()
        # A load has one copy of the weights, so rotating them takes a load for each set.
        loads = self.copies if any(operand.is_weight for operand in operands) else 1
        models = [
            self.models.enter_context(warpsmith.load(str(entry.bundle))) for _ in range(loads)
        ]
        inputs = [
            {o.name: t for o, t in zip(operands, tensors, strict=True) if not o.is_weight}
            for tensors in self.operands
        ]
        pools: list[dict[str, Tensor] | None] = [None] * self.copies
        if self.workload.kind == "paged":
            tables = page_tables(self.workload, "cuda")
            inputs = [given | tables for given in inputs]
            pools = [{name: given[pool] for name, pool in CACHES.items()} for given in inputs]
        return lambda copy: models[copy % loads](inputs[copy], pools[copy])["y"]


def measure(contest: Contest, gpu: Gpu, begin: Callable[[int | None], None]) -> list[Entry]:
    """Returns the entries with their results. Raises if a fault or a broken capture has left the
    process unfit for more.

    `begin` hears which entry is about to run for the first time, or None for the timing.
    """
    entries = list(contest.entries)
    replays = {}
    with ExitStack() as models:
        row = _Row(contest, gpu, models)
        for index, entry in enumerate(contest.entries):
            if entry.status is not Status.OK:
                continue
            begin(index)
            try:
                run = row.warm_up(entry)
            except Exception as error:
                gpu.synchronize()
                status = Status.UNSUPPORTED if entry.is_peer else Status.FAILED
                entries[index] = entry.out(status, error)
            else:
                entries[index], replays[index] = row.capture(entry, run)
        begin(None)
        for index, time in zip(replays, interleaved_medians([*replays.values()]), strict=True):
            entries[index] = replace(entries[index], microseconds=time)
        replays.clear()  # Graphs go before the models that they captured.
    return entries
