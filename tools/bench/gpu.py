"""The card, and timing on it: CUDA graphs whose iterations do not overlap."""

import ctypes
import functools
import sys
from collections.abc import Callable
from ctypes import byref, c_size_t, c_uint64, c_void_p
from typing import Any

import torch

# Keeps the card busy while the host submits a graph, so that submission is not timed.
_LEAD_IN_CYCLES = 1_000_000


class Gpu:
    def __init__(self) -> None:
        if not torch.cuda.is_available():
            raise RuntimeError("PyTorch sees no GPU")
        torch.set_grad_enabled(False)
        torch.set_float32_matmul_precision("highest")
        # The default stream cannot be captured. Warming up on the stream that is gives the
        # libraries their workspaces ahead of the capture.
        torch.cuda.set_stream(torch.cuda.Stream())
        card = torch.cuda.get_device_properties(0)
        self.description = f"{card.name}, PyTorch {torch.__version__}"
        self.major: int = card.major
        self.target = f"sm_{card.major}{card.minor}{'a' if card.major >= 9 else ''}"
        self.l2_bytes: int = card.L2_cache_size

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def release_memory(self) -> None:
        torch.cuda.empty_cache()

    def time(self, launch: Callable[[], object]) -> float:
        """The microseconds that the card spends on what `launch` queues."""
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(_LEAD_IN_CYCLES)
        start.record()
        launch()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3

    def capture(self, iteration: Callable[[int], object], count: int) -> Callable[[], float]:
        """Returns a function that replays `count` iterations and gives microseconds for each."""
        graph = torch.cuda.CUDAGraph(keep_graph=True)
        last_nodes: set[int] = set()
        self.synchronize()
        graph.capture_begin(capture_error_mode="thread_local")
        for index in range(count):
            iteration(index)
            last_nodes.update(_capture_frontier())
        graph.capture_end()
        _await_completion_of(last_nodes, c_void_p(graph.raw_cuda_graph()))
        graph.instantiate()
        return lambda: self.time(graph.replay) / count


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


@functools.cache
def _warn_once(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_driver(), function)(*arguments):
        _warn_once(f"{function} failed with error {status}, so iterations may overlap")


def _capture_frontier() -> list[int]:
    """The nodes that the next launch on the capturing stream will depend on."""
    stream = c_void_p(torch.cuda.current_stream().cuda_stream)
    status, nodes, data, count = ctypes.c_int(), ctypes.POINTER(c_void_p)(), c_void_p(), c_size_t()
    results = (byref(status), None, None, byref(nodes), byref(data), byref(count))
    _call("cuStreamGetCaptureInfo_v3", stream, *results)
    return [nodes[index] for index in range(count.value)]


def _await_completion_of(nodes: set[int], graph: c_void_p) -> None:
    """Makes each edge out of `nodes` a plain one.

    Under dependent launch, which cuBLAS uses too, a kernel starts before its predecessor has ended.
    Inside an iteration that is fair; between iterations it would hide part of each.
    """
    count = c_size_t()
    _call("cuGraphGetNodes", graph, None, byref(count))
    count.value *= 2  # room for every edge: one stream gives a chain
    sources, targets = (c_void_p * count.value)(), (c_void_p * count.value)()
    data = (c_uint64 * count.value)()  # a CUgraphEdgeData is 8 bytes, all zero for a plain edge
    _call("cuGraphGetEdges_v2", graph, sources, targets, data, byref(count))
    for source, target, datum in zip(sources, targets, data, strict=True):
        if datum and source in nodes:
            edge = (graph, byref(c_void_p(source)), byref(c_void_p(target)))
            _call("cuGraphRemoveDependencies_v2", *edge, byref(c_uint64(datum)), c_size_t(1))
            _call("cuGraphAddDependencies_v2", *edge, None, c_size_t(1))
