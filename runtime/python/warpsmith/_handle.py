"""The lifetime of a loaded model."""

import os
import weakref
from ctypes import byref, c_void_p

from . import _native


class Handle:
    """A `ws_model *`, which ctypes takes as an argument. It is unloaded with its last reference.

    Every call holds a reference, so no other thread can free a model under it.
    """

    def __init__(self, path: str | os.PathLike[str], device: str) -> None:
        api = _native.library()
        self.pointer = self._as_parameter_ = c_void_p()
        api.ws_load(os.fsencode(path), device.encode(), byref(self.pointer))
        # At exit a daemon thread may be inside a call, and the driver frees everything anyway.
        weakref.finalize(self, api.ws_unload, self.pointer).atexit = False


# A CUDA graph may outlive the model that it captured, so dropping that model must not free it.
captured: set[Handle] = set()
