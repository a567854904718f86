"""Times the host's share of loading and running a bundle, with every dynamic dimension at 4.

On a card the figures include the driver. With --mock, a driver that does nothing takes its place,
which leaves the loader's own cost. An operation is one launch, or two if its kernel has phases.
"""

import argparse
import ctypes
import json
import math
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .checkout import BUILD, ROOT

sys.path.insert(0, str(ROOT / "runtime/python"))

from warpsmith import _native  # noqa: E402

DYNAMIC_EXTENT = 4
WIDEST_ELEMENT = 8


def fastest(action: Callable[[], object], after: Callable[[], object], rounds: int) -> float:
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
        after()
    return min(seconds)


def allocate(api: Any, model: ctypes.c_void_p, size: int) -> ctypes.c_void_p:
    data = ctypes.c_void_p()
    api.ws_device_alloc(model, size, ctypes.byref(data))
    return data


def extent(text: bytes) -> int:
    """Of an axis such as `768`, `seq` or `past + seq`."""
    return sum(int(term) if term.isdigit() else DYNAMIC_EXTENT for term in text.split(b" + "))


def run_arguments(api: Any, model: ctypes.c_void_p) -> tuple[Any, ...]:
    def tensor(info: Any, shape: list[int]) -> _native.Tensor:
        data = allocate(api, model, math.prod(shape) * WIDEST_ELEMENT)
        return _native.Tensor(data, info.type, info.rank, (ctypes.c_int64 * info.rank)(*shape))

    inputs = (_native.Tensor * api.ws_input_count(model))()
    for index in range(len(inputs)):
        info = api.ws_input_info(model, index)[0]
        inputs[index] = tensor(info, [extent(text) for text in info.shape_text[: info.rank]])
    outputs = (_native.Tensor * api.ws_output_count(model))()
    for index in range(len(outputs)):
        info = api.ws_output_info(model, index)[0]
        shape = (ctypes.c_int64 * info.rank)()
        api.ws_output_shape(model, inputs, len(inputs), index, shape)
        outputs[index] = tensor(info, list(shape))

    tensors, size = (model, inputs, len(inputs), outputs, len(outputs)), ctypes.c_size_t()
    api.ws_workspace_size(*tensors, ctypes.byref(size))
    return *tensors, allocate(api, model, size.value), size, None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--mock", metavar="CAPABILITY", help="such as 9.0")
    options = parser.parse_args()
    if options.mock:
        os.environ["MOCK_CARDS"] = options.mock
        ctypes.CDLL(str(BUILD / "test/mock-driver/libcuda.so.1"))

    # The first model keeps the context alive, whose creation is no part of the figure.
    api, model, other = _native.library(), ctypes.c_void_p(), ctypes.c_void_p()
    path = os.fsencode(options.bundle)
    api.ws_load(path, b"0", ctypes.byref(model))
    load = fastest(
        lambda: api.ws_load(path, b"0", ctypes.byref(other)), lambda: api.ws_unload(other), 10
    )
    arguments = run_arguments(api, model)
    run = fastest(lambda: api.ws_run(*arguments), lambda: api.ws_synchronize(model, None), 200)

    plans = json.loads((options.bundle / "manifest.json").read_bytes())["targets"]
    (plan,) = (plan for plan in plans if plan["target"] == api.ws_target(model).decode())
    count = len(plan["operations"])
    print(f"ws_load: {load * 1e3:.1f} ms for {len(plan['kernels'])} kernels and the weights")
    print(f"ws_run: {run * 1e6:.1f} us for {count} operations, {run * 1e6 / count:.2f} us each")


if __name__ == "__main__":
    main()
