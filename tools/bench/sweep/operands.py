"""A case in PyTorch: its inputs, its function, and how far a result is from the right one."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..measure import ERROR_LIMITS
from .case import TYPES, Case, Tensor
from .draw import with_extent

Tensors = Sequence[Any]
_LIMITS = {getattr(torch, TYPES[name][1]): limit for name, limit in ERROR_LIMITS.items()}


def allocate(case: Case, device: str) -> Tensors:
    """Runs nothing on the device."""
    return [
        torch.empty([*map(int, x.shape)], dtype=getattr(torch, TYPES[x.dtype][1]), device=device)
        for x in case.inputs
    ]


def _fill(tensor: Any, x: Tensor) -> None:
    if x.is_float:
        tensor.uniform_(x.low, x.high)
    elif (axis := x.distinct_axis) is None:
        tensor.random_(int(x.low), int(x.high))
    else:
        keys = torch.rand(with_extent(tensor.shape, axis, int(x.high)), device=tensor.device)
        tensor.copy_(keys.argsort(axis).narrow(axis, 0, tensor.shape[axis]))


def fill(case: Case, tensors: Tensors) -> None:
    for tensor, x in zip(tensors, case.inputs, strict=True):
        _fill(tensor, x)


def torch_function(case: Case) -> Callable[..., Tensors]:
    """Like a bundle, it returns a list of dense tensors that are no views of the inputs."""
    function, is_view = case.function, case.is_view

    def dense(*inputs: Any) -> Tensors:
        result = function(torch, *inputs)
        results = result if isinstance(result, tuple | list) else [result]
        if is_view:
            return [y.clone(memory_format=torch.contiguous_format) for y in results]
        return [y.contiguous() for y in results]

    return dense


def reference(case: Case, inputs: Tensors) -> Tensors:
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
        return torch_function(case)(*(x.float() if x.is_floating_point() else x for x in inputs))


def _error(case: Case, source: Any, got: Any, expected: Any) -> float:
    if got.shape != expected.shape:
        return math.inf
    if got.is_floating_point():
        # Rounding first forgives what the type cannot hold, such as a tiny probability in f16.
        rounded = expected.to(got.dtype).float()
        return float((got.float() - rounded).norm() / rounded.norm().clamp(min=1e-30))
    if (axis := case.tied_axis) is not None:
        if got.min() < 0 or got.max() >= source.shape[axis]:
            return math.inf
        got, expected = source.gather(axis, got), source.gather(axis, expected)
    return int((got != expected).count_nonzero()) / int(got.numel())


def judge(case: Case, inputs: Tensors, results: Tensors, expected: Tensors) -> tuple[float, bool]:
    """The worst error, and whether all pass. For integers it is the share that differs."""
    errors = [_error(case, inputs[0], *pair) for pair in zip(results, expected, strict=True)]
    limits = [max(_LIMITS[y.dtype], case.tolerance) if y.dtype in _LIMITS else 0 for y in results]
    return max(errors), all(error <= limit for error, limit in zip(errors, limits, strict=True))
