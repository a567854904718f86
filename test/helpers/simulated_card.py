"""Runs PTX through the simulator's driver table, with NumPy arrays as device memory."""

import ctypes
import os
import re
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
INPUTS = ROOT / "test/simulator/Inputs"
TABLE = (ROOT / "runtime/Driver.h").read_text()
ENTRIES = re.findall(r"ENTRY\((\w+), cu", TABLE) + re.findall(r"decltype\(&cu\w+\) (\w+)", TABLE)
LIBRARY = os.environ.get("WARPSMITH_LIBRARY", ROOT / "build/lib/libwarpsmith.so")
PLUG_IN = ctypes.CDLL(str(Path(LIBRARY).with_name("libwarpsmith-sim.so")))

MAX_DYNAMIC_SHARED_SIZE = 8
CLUSTER_DIMENSION, PROGRAMMATIC_STREAM_SERIALIZATION = 4, 6


class Fault(Exception):
    """The error's name, then the simulator's report."""


class Driver(ctypes.Structure):
    _fields_ = [
        *[(name, ctypes.CFUNCTYPE(c_int)) for name in ENTRIES],
        ("executesPtx", ctypes.c_bool),
        ("describeFault", ctypes.CFUNCTYPE(c_char_p)),
    ]


class LaunchAttribute(ctypes.Structure):
    _fields_ = [("id", c_uint64), ("value", c_uint * 16)]


class LaunchConfig(ctypes.Structure):
    _fields_ = [
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared", c_uint),
        ("stream", c_void_p),
        ("attributes", ctypes.POINTER(LaunchAttribute)),
        ("attribute_count", c_uint),
    ]


@dataclass
class TensorMap:
    """A kernel argument. As in NumPy, the last dimension of `box` is the innermost."""

    array: np.ndarray
    box: tuple
    swizzle: int = 0
    windows: tuple = ()
    """For im2col mode, the lower corner, upper corner and stride of each spatial axis."""
    shape: tuple | None = None
    """Replaces the array's shape, but not its strides."""


def extent(size):
    return (c_uint * 3)(*[*np.atleast_1d(size), 1, 1][:3])


class Card:
    def __init__(self, target="sm_90a"):
        self.driver, self.addresses = Driver(), {}
        device, context = c_int(), c_void_p()
        self.check(
            PLUG_IN.warpsmithOpenSimulator(target.encode(), byref(self.driver), byref(device))
        )
        self.call("primaryCtxRetain", byref(context), device)
        self.call("ctxPushCurrent", context)

    def check(self, result):
        if result:
            name = c_char_p()
            self.driver.getErrorName(result, byref(name))
            raise Fault(f"{name.value.decode()}: {self.driver.describeFault().decode()}")

    def call(self, entry, *arguments):
        self.check(getattr(self.driver, entry)(*arguments))

    def address(self, array):
        """Uploads the array when it is first seen."""
        if id(array) not in self.addresses:
            address, data = c_uint64(), array.tobytes()
            self.call("memAlloc", byref(address), c_size_t(len(data)))
            self.call("memcpyHtoD", address, data, c_size_t(len(data)))
            self.addresses[id(array)] = address, array
        return self.addresses[id(array)][0]

    def download(self):
        """Brings every array back and frees its memory."""
        for address, array in self.addresses.values():
            data = np.empty(array.shape, array.dtype)
            self.call("memcpyDtoH", c_void_p(data.ctypes.data), address, c_size_t(data.nbytes))
            self.call("memFree", address)
            array[...] = data
        self.addresses = {}

    def encode(self, tensor):
        storage = np.zeros(256, np.uint8)
        encoded = storage[-storage.ctypes.data % 128 :][:128]
        shape, rank = tensor.array.shape[::-1], tensor.array.ndim
        if tensor.windows:
            lower, upper, steps = zip(*tensor.windows[::-1], strict=True)
            corners = (c_int * rank)(*lower), (c_int * rank)(*upper)
            box = *corners, *tensor.box[::-1], (c_uint * rank)(*[1, *steps, 1][:rank])
        else:
            box = (c_uint * rank)(*tensor.box[::-1]), (c_uint * rank)(*[1] * rank)
        self.call(
            "tensorMapEncodeIm2col" if tensor.windows else "tensorMapEncodeTiled",
            c_void_p(encoded.ctypes.data),
            {1: 0, 2: 1, 4: 2}[tensor.array.itemsize],
            rank,
            self.address(tensor.array),
            (c_uint64 * rank)(*(tensor.shape or tensor.array.shape)[::-1]),
            (c_uint64 * rank)(*np.cumprod(shape) * tensor.array.itemsize),
            *box,
            0,
            [0, 32, 64, 128].index(tensor.swizzle),
            0,
            0,
        )
        return encoded

    def pack(self, argument):
        if isinstance(argument, TensorMap):
            return self.encode(argument)
        if isinstance(argument, np.ndarray):
            return np.array(self.address(argument).value, np.uint64)
        return np.array(argument)

    def load(self, ptx, name="test"):
        module, function = c_void_p(), c_void_p()
        self.call("moduleLoadDataEx", byref(module), ptx.encode(), 0, None, None)
        self.call("moduleGetFunction", byref(function), module, name.encode())
        return function

    def launch(
        self, function, arguments, grid=1, block=32, shared=0, cluster=None, dependent=False
    ):
        packed = [self.pack(argument) for argument in arguments]
        attributes = (LaunchAttribute * 2)(
            (PROGRAMMATIC_STREAM_SERIALIZATION, (dependent,)),
            (CLUSTER_DIMENSION, tuple(extent(cluster or 1))),
        )
        config = LaunchConfig(
            extent(grid), extent(block), shared, None, attributes, 2 if cluster else 1
        )
        pointers = (c_void_p * len(packed))(*[value.ctypes.data for value in packed])
        self.call("launchKernelEx", byref(config), function, pointers, None)


def run(ptx, *arguments, name="test", target="sm_90a", **launch):
    """Launches one kernel. Arrays among the arguments are updated in place."""
    card = Card(target)
    function = card.load(ptx, name)
    card.call("funcSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE, launch.get("shared", 0))
    card.launch(function, arguments, **launch)
    card.download()


def kernel(body, pointers="out", maps="", before="", bounds="", target="sm_90a"):
    """A module around `body`, whose kernel takes the named tensor maps and then the pointers.

    Each is loaded into a register of its name. %t is the thread's index, %smem the start of dynamic
    shared memory, and %NAME_t points at the thread's own 16 bytes of the array NAME.
    """
    parameters = [f".param .align 64 .b8 {name}[128]" for name in maps.split()]
    parameters += [f".param .u64 {name}" for name in pointers.split()]
    prologue = [
        f".reg .b64 %{m}; mov.b64 %{m}, {m}; cvta.param.u64 %{m}, %{m};" for m in maps.split()
    ]
    prologue += [
        f".reg .b64 %{p}, %{p}_t; ld.param.u64 %{p}, [{p}]; mad.wide.u32 %{p}_t, %t, 16, %{p};"
        for p in pointers.split()
    ]
    return f""".version 9.0
.target {target}
.address_size 64
.extern .shared .align 1024 .b8 smem[];
{before}
.visible .entry test({", ".join(parameters)}) {bounds} {{
.reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<160>, %t, %smem; .reg .b64 %d<16>;
mov.u32 %t, %tid.x; mov.u32 %smem, smem; {" ".join(prologue)}
{body}
ret;
}}
"""


def mutate(ptx, old, new):
    """Plants a fault, and insists that there was a place for it."""
    mutated, count = re.subn(old, new, ptx)
    assert count, f"{old} is not in the PTX"
    return mutated
