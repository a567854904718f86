"""What a run needs from an array library, and how NumPy and PyTorch provide it."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from ._errors import Error

# NumPy (with ml_dtypes) and PyTorch agree on these names.
_DTYPE_NAMES = {
    "bool": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
}


class View(NamedTuple):
    """An array as a run sees it. `strides` are in elements, and None if it is known to be dense."""

    array: Any
    address: int
    shape: Sequence[int]
    strides: Sequence[int] | None = None


class Arrays(Protocol):
    """`name` is the tensor's, for messages, and `type` its element type in the model."""

    on_host: bool

    def as_input(self, name: str, type: str, value: Any) -> View:
        """`value` as a dense array; a copy only if it must be."""

    def as_output(self, name: str, type: str, value: Any) -> View:
        """Refuses an array that a run cannot write in place."""

    def as_cache(self, name: str, type: str, value: Any) -> View:
        """Refuses an array that a run cannot use as a cache, where it is."""

    def empty(self, name: str, type: str, shape: Sequence[int]) -> View: ...

    def as_result(self, type: str, array: Any) -> Any:
        """What the caller gets for an output that `empty` made."""

    def stream(self) -> int | None:
        """The CUDA stream to queue the run on, or None if the call must wait for it."""

    def is_capturing(self) -> bool:
        """Whether that stream is being captured in a CUDA graph."""

    def note_write(self, array: Any) -> None:
        """Tells the library that a run changes an array of the caller's."""


def dtype_name(name: str, type: str) -> str:
    if type not in _DTYPE_NAMES:
        raise Error(f"'{name}' holds {type}, which only the C API can pass")
    return _DTYPE_NAMES[type]


def check_dtype(name: str, type: str, actual: str) -> None:
    if actual != (expected := dtype_name(name, type)):
        raise Error(f"'{name}' must be {expected}, not {actual}")


class WaitingArrays:
    """For a library that shares no stream with us, so that each call waits for its run."""

    def stream(self) -> None:
        return None

    def is_capturing(self) -> bool:
        return False

    def note_write(self, array: Any) -> None:
        pass


class NumpyArrays(WaitingArrays):
    """NumPy has no bfloat16 of its own, so float32 may stand in for it."""

    on_host = True

    def __init__(self) -> None:
        self.np = importlib.import_module("numpy")

    def as_input(self, name: str, type: str, value: Any) -> View:
        is_foreign = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        array = self.np.from_dlpack(value) if is_foreign else self.np.asarray(value)
        array = array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
        if type == "bf16" and array.dtype.name == "float32":
            return self._view(self._round_to_bf16(array))
        check_dtype(name, type, array.dtype.name)
        return self._view(array)

    def as_output(self, name: str, type: str, value: Any) -> View:
        if not isinstance(value, self.np.ndarray):
            raise Error(f"output '{name}' must be a NumPy array, as the inputs are")
        check_dtype(name, type, value.dtype.name)
        if not (value.flags.c_contiguous and value.flags.writeable and value.dtype.isnative):
            raise Error(f"output '{name}' must be contiguous, writable and in native byte order")
        return self._view(value)

    def as_cache(self, name: str, type: str, value: Any) -> View:
        if not (isinstance(value, self.np.ndarray) and value.flags.writeable):
            raise Error(f"the cache '{name}' must be a writable NumPy array")
        check_dtype(name, type, value.dtype.name)
        if not (value.dtype.isnative and value.flags.aligned) or min(value.strides, default=0) < 0:
            raise Error(
                f"the cache '{name}' must be aligned, in native byte order and not reversed"
            )
        return self._view(value, [stride // value.itemsize for stride in value.strides])

    def empty(self, name: str, type: str, shape: Sequence[int]) -> View:
        dtype = "uint16" if type == "bf16" else dtype_name(name, type)
        try:
            return self._view(self.np.empty(shape, dtype))
        except TypeError:
            raise Error(f"'{name}' holds {type}: import ml_dtypes first") from None

    def as_result(self, type: str, array: Any) -> Any:
        if type != "bf16":
            return array
        bits = array.astype("uint32")
        bits <<= 16
        return bits.view("float32")

    def _view(self, array: Any, strides: Sequence[int] | None = None) -> View:
        return View(array, array.ctypes.data, array.shape, strides)

    def _round_to_bf16(self, array: Any) -> Any:
        bits = array.reshape(-1).view("uint32")
        nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        nearest_even[self.np.isnan(array).reshape(-1)] = 0x7FC0
        return nearest_even.astype("uint16").reshape(array.shape)


class TorchArrays:
    def __init__(self, device: Any) -> None:
        self.torch = sys.modules["torch"]
        self.device = device
        self.on_host: bool = device.type == "cpu"

    def as_input(self, name: str, type: str, value: Any) -> View:
        self._check(name, type, value)
        if value.is_neg() or not value.is_contiguous():
            value = value.resolve_neg().contiguous()
        return View(value, value.data_ptr(), value.shape)

    def as_output(self, name: str, type: str, value: Any) -> View:
        self._check(name, type, value)
        if not value.is_contiguous():
            raise Error(f"output '{name}' must be contiguous")
        return View(value, value.data_ptr(), value.shape)

    def as_cache(self, name: str, type: str, value: Any) -> View:
        self._check(name, type, value)
        return View(value, value.data_ptr(), value.shape, value.stride())

    def empty(self, name: str, type: str, shape: Sequence[int]) -> View:
        dtype = getattr(self.torch, dtype_name(name, type))
        array = self.torch.empty(shape, dtype=dtype, device=self.device)
        return View(array, array.data_ptr(), shape)

    def as_result(self, type: str, array: Any) -> Any:
        return array

    def stream(self) -> int | None:
        if self.on_host:
            return None
        return int(self.torch.cuda.current_stream(self.device).cuda_stream)

    def is_capturing(self) -> bool:
        cuda = self.torch.cuda
        if cuda.current_device() == self.device.index:
            return bool(cuda.is_current_stream_capturing())
        with cuda.device(self.device):
            return bool(cuda.is_current_stream_capturing())

    def note_write(self, array: Any) -> None:
        # Autograd would otherwise compute gradients from a saved tensor that has since changed.
        if not array.is_inference():
            self.torch.autograd.graph.increment_version(array)

    def _check(self, name: str, type: str, value: Any) -> None:
        if not isinstance(value, self.torch.Tensor) or value.device != self.device:
            raise Error(f"'{name}' must be a PyTorch tensor on {self.device}, as the others are")
        if value.dtype is not getattr(self.torch, dtype_name(name, type), None):
            check_dtype(name, type, str(value.dtype).removeprefix("torch."))


def device_name(device: Any) -> str:
    """`device` as the C API spells it. Without a number, it is PyTorch's current card, or 0."""
    if device is not None and str(device) != "cuda":
        return str(device).removeprefix("cuda:")
    torch = sys.modules.get("torch")
    return str(torch.cuda.current_device() if torch and torch.cuda.is_available() else 0)


def current_stream(device: str) -> int | None:
    """PyTorch's current stream on `device`, or None, the default stream, if it uses none."""
    torch = sys.modules.get("torch")
    if not (device.isdigit() and torch and torch.cuda.is_initialized()):
        return None
    return int(torch.cuda.current_stream(int(device)).cuda_stream)
