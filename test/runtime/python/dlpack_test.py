# RUN: %pytest %s
"""Tensors of another library, which this file plays, in the simulator's memory."""

import ctypes
from ctypes import byref, c_void_p
from types import SimpleNamespace

import numpy as np
import pytest
from simulated import Simulated

import warpsmith
from warpsmith import _dlpack

X = np.float32([[0, 1, 2], [3, 0, 5]])
# In a capsule's DLTensor: the address, the device's type, and the offset from the address.
DATA, DEVICE, OFFSET = 0, 8, 40
VERSIONED_HEADER = 32


class OnDevice:
    """Exports NumPy's description of an array, with the address of a copy on the device."""

    def __init__(self, model, array, card=0):
        self.model, self.array, self.card, self.address = model, array, card, c_void_p()
        model._api.ws_device_alloc(model._handle, 256 + array.nbytes, byref(self.address))
        self.data = self.address.value + 256
        model._api.ws_copy_to_device(model._handle, self.data, array.tobytes("A"), array.nbytes)

    def __array_namespace__(self):
        return SimpleNamespace(
            empty=lambda shape, dtype: type(self)(self.model, np.empty(shape, dtype))
        )

    def __dlpack_device__(self):
        return 2, self.card

    def __dlpack__(self, *, stream, max_version=None):
        assert stream == 1
        capsule = self.array.__dlpack__(max_version=max_version)
        start = _dlpack._pointer_of(capsule, _dlpack._name_of(capsule))
        start += VERSIONED_HEADER if max_version else 0
        ctypes.c_uint64.from_address(start + DATA).value = self.address.value
        ctypes.c_uint64.from_address(start + OFFSET).value = 256
        ctypes.c_int32.from_address(start + DEVICE).value = 2
        return capsule

    def download(self):
        copy = np.empty_like(self.array)
        self.model._api.ws_copy_to_host(
            self.model._handle, copy.ctypes.data, self.data, copy.nbytes
        )
        return copy


class BeforeVersionOne(OnDevice):
    def __dlpack__(self, stream):
        return super().__dlpack__(stream=stream)


def load(folder, text):
    model = warpsmith.load(Simulated(folder, text).bundle, "sim")
    model.device = "0"
    return model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    text = "(float[n, 3] x) => (float[n, 3] y, bool[n, 3] z) { y = Neg(x)  z = Less(y, x) }"
    return load(tmp_path_factory.mktemp("model"), text)


@pytest.mark.parametrize("kind", [OnDevice, BeforeVersionOne])
def test_outputs_belong_to_the_library_of_the_inputs(model, kind):
    y = kind(model, np.zeros_like(X))
    outputs = model({"x": kind(model, X)}, {"y": y})
    assert outputs["y"] is y and type(outputs["z"]) is kind
    np.testing.assert_array_equal(y.download(), -X)
    np.testing.assert_array_equal(outputs["z"].download(), X > 0, strict=True)


def test_sizes_may_depend_on_data(tmp_path):
    model = load(tmp_path, "(float[n, 3] x) => (int64[2, ?] y) { y = NonZero(x) }")
    np.testing.assert_array_equal(model({"x": OnDevice(model, X)})["y"].download(), X.nonzero())


def test_a_tensor_on_the_host_is_copied(model):
    class OnHost:
        __dlpack__, __dlpack_device__ = X.__dlpack__, X.__dlpack_device__

    np.testing.assert_array_equal(model({"x": OnHost()})["y"], -X)


def test_refusals(model):
    frozen = np.zeros_like(X)
    frozen.flags.writeable = False
    x, bare = OnDevice(model, X), OnDevice(model, X)
    bare.__array_namespace__ = object
    for given, outputs, message in [
        (OnDevice(model, X, card=1), {}, "on card 1, but the model is on device 0"),
        (OnDevice(model, X.astype("i4")), {}, "'x' must be float32, not int32"),
        (OnDevice(model, np.asfortranarray(X)), {}, "must be dense and row-major"),
        (x, {"y": np.zeros_like(X)}, "'y' must be a DLPack tensor on card 0"),
        (x, {"y": OnDevice(model, frozen)}, "'y' cannot be written"),
        (bare, {}, "pass 'y' in `outputs`"),
    ]:
        with pytest.raises(warpsmith.Error, match=message):
            model({"x": given}, outputs)
