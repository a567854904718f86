"""Tensors on a GPU from any library that exports DLPack, such as CuPy or JAX."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

from ._arrays import View, WaitingArrays, check_dtype, dtype_name
from ._errors import Error

# Device memory, and managed memory.
_CUDA_DEVICES = (2, 13)
_DEFAULT_STREAM = 1
_READ_ONLY, _IS_COPY = 1, 2
# By DLPack's code. The bits complete a name.
_KINDS = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    4: "bfloat{}",
    5: "complex{}",
    6: "bool",
    10: "float8_e4m3fn",
    12: "float8_e5m2",
    14: "float8_e8m0fnu",
}


class _Tensor(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("kind", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("offset", c_uint64),
    ]


class _Versioned(ctypes.Structure):
    _fields_ = [
        ("version", c_uint32 * 2),
        ("owner", c_void_p * 2),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    ]


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def card_of(value: Any) -> int | None:
    """The number of the GPU that holds `value`, if it exports DLPack and one does."""
    if not hasattr(value, "__dlpack_device__"):
        return None
    kind, number = value.__dlpack_device__()
    return int(number) if kind in _CUDA_DEVICES else None


class DlpackArrays(WaitingArrays):
    """DLPack has no way to tell a library of work that is still queued, so these calls wait."""

    on_host = False

    def __init__(self, example: Any, card: int) -> None:
        self.card = card
        if hasattr(example, "__array_namespace__"):
            self.library = example.__array_namespace__()
        else:
            self.library = sys.modules.get(type(example).__module__.partition(".")[0])
        # A capsule keeps its tensor's memory until it is dropped.
        self.capsules: list[Any] = []

    def as_input(self, name: str, type: str, value: Any) -> View:
        return self._view(name, type, value, forbidden=0)

    def as_output(self, name: str, type: str, value: Any) -> View:
        return self._view(name, type, value, forbidden=_READ_ONLY | _IS_COPY)

    as_cache = as_output

    def empty(self, name: str, type: str, shape: Sequence[int]) -> View:
        if not hasattr(self.library, "empty"):
            raise Error(f"the inputs' library has no `empty`, so pass {name!r} in `outputs`")
        dtype = dtype_name(name, type)
        array = self.library.empty(tuple(shape), dtype=getattr(self.library, dtype, dtype))
        # Nobody else has seen it yet, so even an immutable array may be filled.
        return self._view(name, type, array, forbidden=_IS_COPY)

    def as_result(self, type: str, array: Any) -> Any:
        return array

    def _view(self, name: str, type: str, value: Any, forbidden: int) -> View:
        if card_of(value) != self.card:
            raise Error(f"'{name}' must be a DLPack tensor on card {self.card}, as the others are")
        tensor, flags = self._borrow(name, value)
        if flags & forbidden:
            raise Error(f"'{name}' cannot be written: its library exports it read-only, or a copy")
        dtype = _KINDS.get(tensor.kind, f"DLPack's type {tensor.kind}").format(tensor.bits)
        check_dtype(name, type, dtype if tensor.lanes == 1 else f"vectors of {dtype}")
        strides = tensor.strides[: tensor.rank] if tensor.strides else None
        return View(value, (tensor.data or 0) + tensor.offset, tensor.shape[: tensor.rank], strides)

    def _borrow(self, name: str, value: Any) -> tuple[_Tensor, int]:
        """The tensor and its flags. The library makes the default stream wait until it is ready."""
        try:
            capsule = value.__dlpack__(stream=_DEFAULT_STREAM, max_version=(1, 1))
        except TypeError:
            # This is how the protocol says to meet a library from before version 1.
            capsule = value.__dlpack__(stream=_DEFAULT_STREAM)
        self.capsules.append(capsule)
        if (kind := _name_of(capsule)) == b"dltensor":
            return _Tensor.from_address(_pointer_of(capsule, kind)), 0
        if kind == b"dltensor_versioned":
            versioned = _Versioned.from_address(_pointer_of(capsule, kind))
            if versioned.version[0] == 1:
                return versioned.tensor, versioned.flags
        raise Error(f"'{name}' was exported in a version of DLPack that is not known")
