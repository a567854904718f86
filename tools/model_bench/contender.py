"""One way to run one workload, in a process of its own, so that all can compile at once."""

import contextlib
import copy
import faulthandler
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import torch._inductor.config

import warpsmith
from warpsmith._export import Tensors

from .autotuning import autotuning_alone, share_ptxas
from .convnets import import_library
from .graphs import find_graph, write_model
from .log import phase
from .networks import UNMASKED, build, needs_masks
from .results import OURS
from .runners import Runner, torch_runner, warpsmith_runner
from .turns import CARD_LOCK, Turns
from .workloads import Workload

_TORCH_MODES = {"compile": "default", "max-autotune": "max-autotune-no-cudagraphs"}
_HUNG_SECONDS = 45


class Contender:
    """Its methods are the requests that its process answers."""

    def __init__(self, workload: Workload, mode: str, folder: Path, cache: Path) -> None:
        self.workload, self.name = workload, f"{workload.name} {mode}"
        self.card, self.memory = Turns(folder / CARD_LOCK), Turns(folder / "memory.lock")
        # Inductor keeps all timings in one file, and processes that share it undo each other's.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache / "inductor" / f"{workload.name}-{mode}")
        os.environ["TRITON_CACHE_DIR"] = str(cache / "triton")
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "8")
        share_ptxas()
        torch.set_num_threads(2)
        torch.set_grad_enabled(False)
        import_library(workload)
        with self._on_card("weights"):
            torch.cuda.set_stream(torch.cuda.Stream())
            is_masked = mode == OURS or needs_masks(workload)
            self.network = build(workload, "sdpa" if is_masked else UNMASKED)
        if mode == OURS:
            self.runner = self._start_ours(folder / workload.name, cache)
        else:
            self.runner = self._start_torch(mode)
        torch.cuda.empty_cache()
        self.calls: dict[bool, Callable[[], Tensors]] = {False: self.runner.step}
        self.counts: dict[bool, int] = {}

    @contextlib.contextmanager
    def _on_card(self, name: str, alone: bool = False) -> Iterator[None]:
        """No other autotunes meanwhile, so a process that hangs here prints its stack and ends."""
        with phase(f"{self.name}, {name}"), self.card.alone() if alone else self.card.shared():
            faulthandler.dump_traceback_later(_HUNG_SECONDS, exit=True)
            try:
                yield
                torch.cuda.synchronize()
            finally:
                faulthandler.cancel_dump_traceback_later()

    def _start_ours(self, folder: Path, cache: Path) -> Runner:
        network, workload = self.network, self.workload
        with phase(f"{self.name}, export"):
            path = write_model(find_graph(network, workload, cache), network, folder)
        with phase(f"{self.name}, compile"):
            flags = ["--device-length"] if workload.steps else []
            bundle = warpsmith.compile(path, dims=workload.dims(), flags=flags)
        with self._on_card("load"):
            model = warpsmith.load(bundle)
        with self._on_card("first run"):
            return warpsmith_runner(network, workload, model).warm_up()

    def _start_torch(self, mode: str) -> Runner:
        is_convolutional = torch.backends.cudnn.benchmark = self.workload.is_convolutional
        if mode == "eager":
            with self._on_card("first run", alone=is_convolutional):
                return torch_runner(self.network, self.workload, lambda step: step).warm_up()
        torch._inductor.config.freezing = is_convolutional
        compiler = torch.compile(mode=_TORCH_MODES[mode], dynamic=False)
        with self._on_card("inputs"):
            runner = torch_runner(self.network, self.workload, compiler)
        with phase(f"{self.name}, compile"), autotuning_alone(self.card):
            return runner.warm_up()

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
        _, outputs = self._run(graphed, self.workload.steps or 2)
        # There is no room on the card for several networks in f32.
        with self.memory.alone(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            error = self.runner.error(outputs, copy.deepcopy(self.network).float())
            torch.cuda.empty_cache()
        return error

    def sample(self, graphed: bool, milliseconds: int) -> float:
        """Milliseconds for a pass, or for a token."""
        if graphed not in self.counts:
            self.counts[graphed] = (
                self.workload.steps or int(milliseconds / self._run(graphed, 2)[0]) + 1
            )
        return self._run(graphed, self.counts[graphed])[0]

    def attention_kernel(self) -> str:
        """The profiler slows later launches, so this comes last."""
        self.runner.rewind()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            self.runner.step()
            torch.cuda.synchronize()
        names = [event.key for event in profile.key_averages()]
        fused = [n for n in names if re.search("flash|fmha|sdpa", n) and not n.startswith("triton")]
        return str(fused[0]) if fused else "no fused kernel"
