"""A loaded bundle, and calling it."""

from __future__ import annotations

import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from ctypes import byref, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from functools import partial
from itertools import count, islice, pairwise, takewhile
from typing import Any, TypeVar

from . import _native
from ._arrays import Arrays, NumpyArrays, TorchArrays, View, current_stream, device_name
from ._dlpack import DlpackArrays, card_of
from ._errors import Error
from ._handle import Handle, captured

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. A dynamic extent is text, such as "past + seq"."""

    name: str
    type: str
    shape: tuple[int | str, ...]


def _describe(info: _native.TensorInfo) -> TensorInfo:
    shape = tuple(
        info.shape[axis] if info.shape[axis] >= 0 else info.shape_text[axis].decode()
        for axis in range(info.rank)
    )
    return TensorInfo(info.name.decode(), _native.library().ws_type_name(info.type).decode(), shape)


def _span(view: View) -> int:
    """The bytes of an array in host memory, from its first element to the end of its last."""
    if not (view.strides and view.array.nbytes):
        return int(view.array.nbytes)
    last = sum((extent - 1) * step for extent, step in zip(view.shape, view.strides, strict=True))
    return int((last + 1) * view.array.itemsize)


def _check_names(role: str, given: Mapping[str, Any], known: Mapping[str, int]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise Error(f"the model has no {role} {unknown[0]!r}; its {role}s are {list(known)}")


def _arrays_for(values: Iterable[Any], device: str) -> Arrays:
    """The library that `values` belong to, for a model on `device`."""
    torch = sys.modules.get("torch")
    for value in values:
        if torch and isinstance(value, torch.Tensor):
            if str(value.device) not in ("cpu", f"cuda:{device}"):
                raise Error(f"a tensor is on {value.device}, but the model is on device {device}")
            return TorchArrays(value.device)
        if (card := card_of(value)) is not None:
            if str(card) != device:
                raise Error(f"a tensor is on card {card}, but the model is on device {device}")
            return DlpackArrays(value, card)
    return NumpyArrays()


class Model:
    """A bundle on a device. Call it with a dict of inputs to get a dict of outputs."""

    def __init__(self, path: str | os.PathLike[str], device: Any = None) -> None:
        self._api = api = _native.library()
        self.device = device_name(device)
        handle = Handle(path, self.device)
        self._open_handle: Handle | None = handle
        # Calls that wait share the default stream, where each would hear of all faults.
        self._default_stream = threading.RLock()

        self.target: str = api.ws_target(handle).decode()
        self.inputs = tuple(
            _describe(api.ws_input_info(handle, i)[0]) for i in range(api.ws_input_count(handle))
        )
        self.outputs = tuple(
            _describe(api.ws_output_info(handle, i)[0]) for i in range(api.ws_output_count(handle))
        )
        codes = _native.type_codes()
        self._input_types = {info.name: codes[info.type] for info in self.inputs}
        self._output_types = {info.name: codes[info.type] for info in self.outputs}
        # The input that each cache continues, by the name of its output.
        self.caches: dict[str, str] = {
            output.name: self.inputs[source].name
            for index, output in enumerate(self.outputs)
            if (source := api.ws_output_info(handle, index)[0].may_share_input) >= 0
        }
        self._needs_allocator: bool = api.ws_needs_allocator(handle)
        folded = (api.ws_folded_input(handle, index) for index in count())
        self._folded_inputs = {name.decode() for name in takewhile(bool, folded)}
        for index in range(api.ws_notice_count(handle)):
            warnings.warn(api.ws_notice(handle, index).decode(errors="replace"), stacklevel=3)

    def close(self) -> None:
        """Frees the weights and kernels, once the calls under way and the queued runs have ended.

        CUDA graphs that captured a call must not be replayed afterwards.
        """
        handle, self._open_handle = self._open_handle, None
        captured.discard(handle)

    def set_seed(self, seed: int) -> None:
        """The next call draws its random numbers from `seed`, and each later one from 1 more."""
        if not 0 <= seed < 2**32:
            raise Error(f"a seed must be from 0 to 2**32 - 1, not {seed}")
        self._holding(self._api.ws_set_seed, seed)

    def check(self) -> None:
        """Raises FaultError if a queued run or a replayed graph has faulted by now. Never waits."""
        self._holding(self._api.ws_query_fault, current_stream(self.device))

    def synchronize(self) -> None:
        """Waits for PyTorch's current stream, and raises FaultError if a run on it has faulted."""
        self._holding(self._api.ws_synchronize, current_stream(self.device))

    @property
    def _handle(self) -> Handle:
        if (handle := self._open_handle) is None:
            raise Error("the model is closed")
        return handle

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __call__(
        self, inputs: Mapping[str, Any], outputs: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Runs the model. Outputs that are not given in `outputs` are allocated.

        PyTorch tensors on the model's GPU are used in place, and the run is queued on the current
        stream. Other libraries' tensors on that GPU are used in place too, through DLPack, and
        arrays in host memory are copied; the call then waits for the result. A cache grows in place
        if its output is given, and is a longer view of its input.

        A call that waits raises FaultError for its own fault. Any call may raise an earlier run's.
        """
        return self._holding(self._call, inputs, outputs or {})

    def _holding(self, action: Callable[..., _Result], *arguments: Any) -> _Result:
        """Calls `action` with the `ws_model *`, which no close can free meanwhile."""
        held = self._handle
        try:
            return action(held.pointer, *arguments)
        finally:
            # An exception's traceback would keep it.
            del held

    def _call(
        self, handle: c_void_p, inputs: Mapping[str, Any], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        self._check_call(inputs, given)
        arrays = _arrays_for([*inputs.values(), *given.values()], self.device)
        pasts = {self.caches[name] for name in given if name in self.caches}
        sources = []
        for info in self.inputs:
            view = arrays.as_cache if info.name in pasts else arrays.as_input
            sources.append(view(info.name, info.type, inputs[info.name]))
        native_inputs = _native.tensors(self._input_types.values(), sources)
        if self._needs_allocator:
            if given:
                raise Error("this model finds its sizes as it runs, so it allocates its outputs")
            return self._run_allocating(handle, native_inputs, sources, arrays)

        results = []
        shapes = self._output_shapes(handle, native_inputs)
        for info, shape in zip(self.outputs, shapes, strict=True):
            if info.name in given:
                view = arrays.as_cache if info.name in self.caches else arrays.as_output
                results.append(view(info.name, info.type, given[info.name]))
            else:
                results.append(arrays.empty(info.name, info.type, shape))
        native_outputs = _native.tensors(self._output_types.values(), results)

        if arrays.on_host:
            self._run_from_host(handle, native_inputs, sources, native_outputs, results)
        elif (stream := arrays.stream()) is None:
            self._run_and_wait(handle, native_inputs, native_outputs)
        else:
            self._run_in_place(handle, native_inputs, native_outputs, arrays, stream)
        for written in given.values():
            arrays.note_write(written)
        return {
            info.name: view.array if info.name in given else arrays.as_result(info.type, view.array)
            for info, view in zip(self.outputs, results, strict=True)
        }

    def _check_call(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        if not isinstance(inputs, Mapping):
            raise Error(f"pass the inputs as a dict with the keys {[i.name for i in self.inputs]}")
        if folded := self._folded_inputs & inputs.keys():
            raise Error(
                f"input {min(folded)!r} has an initializer, which was compiled in as a constant;"
                " leave it out, or remove the initializer from the model and compile it again"
            )
        _check_names("input", inputs, self._input_types)
        _check_names("output", outputs, self._output_types)
        if missing := [info.name for info in self.inputs if info.name not in inputs]:
            raise Error(f"inputs are missing: {missing}")

    def _output_shapes(self, handle: c_void_p, inputs: Any) -> list[list[int]]:
        ranks = [len(info.shape) for info in self.outputs]
        extents = (c_int64 * sum(ranks))()
        self._api.ws_output_shapes(handle, inputs, len(inputs), extents)
        rest = iter(extents[:])
        return [list(islice(rest, rank)) for rank in ranks]

    def _run(
        self,
        handle: c_void_p,
        inputs: Any,
        outputs: Any,
        allocate: Callable[[int], int],
        stream: int,
    ) -> None:
        arguments = (handle, inputs, len(inputs), outputs, len(outputs))
        size = c_size_t()
        self._api.ws_workspace_size(*arguments, byref(size))
        self._api.ws_run(*arguments, allocate(size.value), size, stream)

    def _run_allocating(
        self, handle: c_void_p, inputs: Any, sources: Sequence[View], arrays: Arrays
    ) -> dict[str, Any]:
        api, stream = self._api, arrays.stream()
        results: dict[int, Any] = {}
        held, downloads, failures = [], [], []
        with ExitStack() as allocations:

            def allocate(output: int, shape: Any, size: int) -> int:
                if output >= 0:
                    info = self.outputs[output]
                    view = arrays.empty(info.name, info.type, shape[: len(info.shape)])
                    results[output] = view.array
                elif stream is None:
                    return self._allocate(handle, allocations, size)
                else:
                    held.append(view := arrays.empty("workspace", "u8", [size]))
                if not arrays.on_host:
                    return view.address
                data = self._allocate(handle, allocations, size)
                downloads.append((view.address, data, size))
                return data

            def allocator(_: Any, output: int, shape: Any, size: int) -> int | None:
                # An exception cannot pass through the library.
                try:
                    return allocate(output, shape, size)
                except BaseException as failure:
                    failures.append(failure)
                    return None

            if arrays.on_host:
                for tensor, source in zip(inputs, sources, strict=True):
                    tensor.data = allocate(-1, None, _span(source))
                    api.ws_copy_to_device(handle, tensor.data, source.address, _span(source))
            if stream is None:
                allocations.enter_context(self._default_stream)
            try:
                callback = _native.Allocator(allocator)
                api.ws_run_allocating(handle, inputs, len(inputs), callback, None, stream)
            finally:
                if failures:
                    raise failures[0]
            if stream is None:
                api.ws_synchronize(handle, None)
            elif stream and arrays.is_capturing() and self._open_handle:
                captured.add(self._open_handle)
            for download in downloads:
                api.ws_copy_to_host(handle, *download)
        return {
            info.name: arrays.as_result(info.type, results[index])
            for index, info in enumerate(self.outputs)
        }

    def _allocate(self, handle: c_void_p, allocations: ExitStack, size: int) -> int:
        """Device memory that is freed when `allocations` closes."""
        data = c_void_p()
        self._api.ws_device_alloc(handle, size, byref(data))
        allocations.callback(self._api.ws_device_free, handle, data)
        return data.value or 0

    def _run_in_place(
        self, handle: c_void_p, inputs: Any, outputs: Any, arrays: Arrays, stream: int
    ) -> None:
        # PyTorch's allocator is ordered by stream and knows about capture, so the workspace may be
        # dropped as soon as the run is queued.
        held = []

        def allocate(size: int) -> int:
            held.append(arrays.empty("workspace", "u8", [size]))
            return held[-1].address

        self._run(handle, inputs, outputs, allocate, stream)
        if stream and arrays.is_capturing() and self._open_handle:
            captured.add(self._open_handle)

    def _run_and_wait(self, handle: c_void_p, inputs: Any, outputs: Any) -> None:
        with ExitStack() as allocations, self._default_stream:
            self._run(handle, inputs, outputs, partial(self._allocate, handle, allocations), 0)
            self._api.ws_synchronize(handle, None)

    def _run_from_host(
        self,
        handle: c_void_p,
        inputs: Any,
        sources: Sequence[View],
        outputs: Any,
        results: Sequence[View],
    ) -> None:
        api = self._api
        with ExitStack() as allocations:
            allocate = partial(self._allocate, handle, allocations)
            # A cache goes to the device whole, and its input shares it there as it does here.
            downloads, caches = [], {}
            for tensor, result in zip(outputs, results, strict=True):
                host, size = tensor.data, _span(result)
                tensor.data = allocate(size)
                downloads.append((host, tensor.data, size))
                if tensor.strides:
                    caches[host] = (tensor.data, size)
                    api.ws_copy_to_device(handle, tensor.data, host, size)
            # Each is copied back with its gaps, which would undo what another wrote there.
            spans = sorted((host, host + size) for host, _, size in downloads if size)
            if any(start < end for (_, end), (start, _) in pairwise(spans)):
                raise Error("two outputs overlap or are interleaved")
            for tensor, source in zip(inputs, sources, strict=True):
                host, size = tensor.data, _span(source)
                if host in caches and size <= caches[host][1]:
                    tensor.data = caches[host][0]
                else:
                    tensor.data = allocate(size)
                    api.ws_copy_to_device(handle, tensor.data, host, size)

            with self._default_stream:
                self._run_and_wait(handle, inputs, outputs)
                for download in downloads:
                    api.ws_copy_to_host(handle, *download)


def load(path: str | os.PathLike[str], device: Any = None) -> Model:
    """Loads a bundle on a GPU, by default PyTorch's current one, or on the simulator.

    `device` is a number, "cuda:1", a `torch.device`, "sim" or "sim:sm_86".
    """
    return Model(path, device)
