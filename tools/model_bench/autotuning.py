"""Inductor picks kernels by timing them, and so does cuDNN in the first call of a convolution.
Another process on the card would disturb that, so each takes a turn."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

from .turns import Turns

_FLUSHED_BYTES = 256 << 20


def share_ptxas() -> None:
    """Inductor's workers compile its candidates with PyTorch's own ptxas. A process that used
    Triton's would miss their results in the cache, and compile each again, one at a time."""
    from torch._inductor.runtime.compile_tasks import _set_triton_ptxas_path

    _set_triton_ptxas_path()


def _describe(argument: Any) -> Any:
    return (argument.shape, argument.stride()) if torch.is_tensor(argument) else str(argument)


@contextlib.contextmanager
def autotuning_alone(card: Turns) -> Iterator[None]:
    import torch._inductor.kernel.conv  # noqa: F401 (registers the call of cuDNN)
    from torch._inductor.runtime.benchmarking import benchmarker
    from torch._inductor.select_algorithm import extern_kernels

    benchmark, convolve = benchmarker.benchmark_gpu, extern_kernels.convolution
    known_shapes = set()

    def benchmark_alone(candidate: Callable[[], Any], *arguments: Any, **options: Any) -> Any:
        # A candidate's first call may compile it, for which the others need not wait.
        candidate()
        with card.alone():
            return benchmark(candidate, *arguments, **options)

    def convolve_first_alone(*arguments: Any, **options: Any) -> Any:
        shapes = tuple(map(_describe, [*arguments, *options.values()]))
        with contextlib.nullcontext() if shapes in known_shapes else card.alone():
            known_shapes.add(shapes)
            return convolve(*arguments, **options)

    # It clears L2 before each launch. If that is over before a busy host has queued the launch, the
    # wait counts as the kernel's time. So it clears as much as Triton's own benchmark does.
    benchmarker.L2_cache_size = _FLUSHED_BYTES
    with (
        mock.patch.object(benchmarker, "benchmark_gpu", benchmark_alone),
        mock.patch.object(extern_kernels, "convolution", convolve_first_alone),
    ):
        yield
