"""warpsmith.h, declared for ctypes."""

import ctypes
import functools
import struct
from collections.abc import Iterable, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

from ._arrays import View
from ._errors import Error, FaultError
from ._locate import library_path


class Tensor(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
    ]


class TensorInfo(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("shape_text", POINTER(c_char_p)),
        ("may_share_input", c_int32),
    ]


Allocator = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_int32, POINTER(c_int64), c_size_t)

_STATUS = c_int
_ERROR_FAULT = 5
_MODEL = c_void_p
_TENSORS = (POINTER(Tensor), c_size_t)

# The result, then the parameters.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "ws_last_error": (c_char_p,),
    "ws_type_name": (c_char_p, c_int32),
    "ws_load": (_STATUS, c_char_p, c_char_p, POINTER(_MODEL)),
    "ws_unload": (None, _MODEL),
    "ws_target": (c_char_p, _MODEL),
    "ws_notice_count": (c_size_t, _MODEL),
    "ws_notice": (c_char_p, _MODEL, c_size_t),
    "ws_input_count": (c_size_t, _MODEL),
    "ws_output_count": (c_size_t, _MODEL),
    "ws_input_info": (POINTER(TensorInfo), _MODEL, c_size_t),
    "ws_output_info": (POINTER(TensorInfo), _MODEL, c_size_t),
    "ws_folded_input": (c_char_p, _MODEL, c_size_t),
    "ws_output_shape": (_STATUS, _MODEL, *_TENSORS, c_size_t, POINTER(c_int64)),
    "ws_output_shapes": (_STATUS, _MODEL, *_TENSORS, POINTER(c_int64)),
    "ws_workspace_size": (_STATUS, _MODEL, *_TENSORS, *_TENSORS, POINTER(c_size_t)),
    "ws_run": (_STATUS, _MODEL, *_TENSORS, *_TENSORS, c_void_p, c_size_t, c_void_p),
    "ws_needs_allocator": (c_bool, _MODEL),
    "ws_run_allocating": (_STATUS, _MODEL, *_TENSORS, Allocator, c_void_p, c_void_p),
    "ws_set_seed": (_STATUS, _MODEL, c_uint32),
    "ws_device_alloc": (_STATUS, _MODEL, c_size_t, POINTER(c_void_p)),
    "ws_device_free": (_STATUS, _MODEL, c_void_p),
    "ws_copy_to_device": (_STATUS, _MODEL, c_void_p, c_void_p, c_size_t),
    "ws_copy_to_host": (_STATUS, _MODEL, c_void_p, c_void_p, c_size_t),
    "ws_synchronize": (_STATUS, _MODEL, c_void_p),
    "ws_query_fault": (_STATUS, _MODEL, c_void_p),
}


def _raise_on_failure(status: Any, *_: Any) -> Any:
    if status:
        kind = FaultError if status == _ERROR_FAULT else Error
        raise kind(library().ws_last_error().decode(errors="replace"))


@functools.cache
def library() -> ctypes.CDLL:
    """The runtime library. Its functions raise Error in place of returning a status."""
    try:
        loaded = ctypes.CDLL(library_path())
    except OSError as error:
        raise Error(f"cannot load the runtime library: {error}") from None
    for name, (result, *parameters) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, parameters
        if result is _STATUS:
            function.errcheck = _raise_on_failure
    return loaded


@functools.cache
def type_codes() -> dict[str, int]:
    """Each element type's ws_type, by name."""
    codes: dict[str, int] = {}
    while name := library().ws_type_name(len(codes)):
        codes[name.decode()] = len(codes)
    return codes


def tensors(types: Iterable[int], views: Sequence[View]) -> Any:
    """An array of `Tensor`. It is packed in one go, as ctypes is slow to set each field."""
    numbers = [n for view in views for n in (*view.shape, *(view.strides or ()))]
    extents = struct.pack(f"{len(numbers)}q", *numbers)
    fields, start = [], ctypes.cast(c_char_p(extents), c_void_p).value or 0
    for type, (_, address, shape, strides) in zip(types, views, strict=True):
        size = 8 * len(shape)
        fields += [address, type, len(shape), start, start + size if strides else 0]
        start += 2 * size if strides else size
    array: Any = (Tensor * len(views)).from_buffer_copy(struct.pack("PiiPP" * len(views), *fields))
    # The tensors point into these bytes.
    array.extents = extents
    return array
