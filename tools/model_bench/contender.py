"""One way to run one workload, in a process of its own, so that all can compile at once."""

import copy
import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch

import warpsmith

from .export import Tensors, export
from .networks import UNMASKED, build
from .runners import Runner, torch_runner, warpsmith_runner
from .workloads import Workload

_TORCH_MODES = {"compile": "default", "max-autotune": "max-autotune-no-cudagraphs"}
_SAMPLE_MILLISECONDS = 20

Lock = AbstractContextManager[Any]


def _autotune_alone(card: Lock) -> None:
    """Inductor picks kernels by timing them, which another process on the card would disturb."""
    from torch._inductor.runtime.benchmarking import benchmarker

    unguarded = benchmarker.benchmark_gpu

    def guarded(*arguments: Any, **options: Any) -> Any:
        with card:
            return unguarded(*arguments, **options)

    benchmarker.benchmark_gpu = guarded


def _load_ours(network: Any, workload: Workload, folder: Path) -> warpsmith.Model:
    path = folder / f"{workload.name}.onnx"
    if not path.exists():
        export(copy.deepcopy(network).cpu(), workload, path)
    flags = ["--device-length"] if workload.steps else []
    return warpsmith.load(warpsmith.compile(path, dims=workload.dims(), flags=flags))


class Contender:
    """Its methods are the requests that its process answers."""

    def __init__(self, workload: Workload, mode: str, folder: Path, card: Lock) -> None:
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "6")
        torch.set_num_threads(2)
        torch.set_grad_enabled(False)
        torch.cuda.set_stream(torch.cuda.Stream())
        self.workload = workload
        needs_mask = mode == "warpsmith" or workload.steps
        self.network = build(workload, "cuda", "sdpa" if needs_mask else UNMASKED)
        self.runner = self._make_runner(mode, folder, card)
        self.calls: dict[bool, Callable[[], Tensors]] = {False: self.runner.step}
        self.counts: dict[bool, int] = {}
        self.runner.rewind()
        for _ in range(3):
            self.runner.step()
        torch.cuda.synchronize()

    def _make_runner(self, mode: str, folder: Path, card: Lock) -> Runner:
        network, workload = self.network, self.workload
        if mode == "warpsmith":
            return warpsmith_runner(network, workload, _load_ours(network, workload, folder))
        if mode == "eager":
            return torch_runner(network, workload, lambda function: function)
        _autotune_alone(card)
        return torch_runner(
            network, workload, torch.compile(mode=_TORCH_MODES[mode], dynamic=False)
        )

    def _capture(self) -> None:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            outputs = self.runner.step()

        def replay() -> Tensors:
            graph.replay()
            return outputs

        self.calls[True] = replay

    def _run(self, graphed: bool, count: int) -> tuple[float, Tensors]:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        call = self.calls[graphed]
        self.runner.rewind()
        # The card has just come from another process.
        call()
        self.runner.rewind()
        start.record()
        for _ in range(count):
            outputs = call()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / count, outputs

    def check(self, graphed: bool) -> float:
        """Gets ready to be sampled, and gives the error of the very call that will be."""
        if graphed:
            self._capture()
        milliseconds, outputs = self._run(graphed, self.workload.steps or 1)
        self.counts[graphed] = self.workload.steps or int(_SAMPLE_MILLISECONDS / milliseconds) + 1
        exact = copy.deepcopy(self.network).float()
        error = self.runner.error(outputs, exact)
        del exact
        torch.cuda.empty_cache()
        return error

    def sample(self, graphed: bool) -> float:
        """Milliseconds for a pass, or for a token."""
        return self._run(graphed, self.counts[graphed])[0]

    def attention_kernel(self) -> str:
        """The profiler slows later launches, so this comes last."""
        self.runner.rewind()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            self.runner.step()
            torch.cuda.synchronize()
        names = [event.key for event in profile.key_averages()]
        fused = [n for n in names if re.search("flash|fmha|sdpa", n) and not n.startswith("triton")]
        return str(fused[0]) if fused else "not fused"
