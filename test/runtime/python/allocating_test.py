# RUN: %pytest %s
"""Models that find their sizes as they run, and seeds, through Python and the C API."""

import ctypes
import json

import numpy as np
import pytest
from simulated import Simulated

import warpsmith
from warpsmith import _native

X = np.float32([0, 3, 0, 5])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    text = """(float[n] x) => (int64[1, ?] found, float[n] noise) {
        found = NonZero(x)
        noise = RandomUniformLike(x)
    }"""
    return warpsmith.load(Simulated(tmp_path_factory.mktemp("model"), text).bundle, "sim")


def test_outputs_have_their_real_shapes(model):
    assert model({"x": X})["found"].tolist() == [[1, 3]]
    assert model({"x": 0 * X})["found"].shape == (1, 0)
    with pytest.raises(warpsmith.Error, match="allocates its outputs"):
        model({"x": X}, {"found": np.empty((1, 2), np.int64)})


def test_each_run_takes_the_next_seed(model):
    model.set_seed(7)
    first, second = (model({"x": X})["noise"] for _ in range(2))
    model.set_seed(8)
    assert (first != second).all() and (model({"x": X})["noise"] == second).all()
    with pytest.raises(warpsmith.Error, match="a seed must be"):
        model.set_seed(-1)


def test_a_run_keeps_nothing_of_one_that_faulted_within_a_loop(tmp_path):
    text = """(int64 rounds, float[n] x) => (float[?] y) {
        y = Loop(rounds, "") <body = step(int64 i, bool c) => (bool on, float at) {
            at = Gather(x, i)
            on = Cast<to = 9>(at)
        }>
    }"""
    looping = warpsmith.load(Simulated(tmp_path, text).bundle, "sim")
    for rounds, x, expected in [(9, [4, 0, 6], [4, 0]), (0, [1], []), (3, [1, 2, 3], [1, 2, 3])]:
        with pytest.raises(warpsmith.FaultError, match="must stay inside"):
            looping({"rounds": np.array(5), "x": np.float32([7, 8])})
        assert looping({"rounds": np.array(rounds), "x": np.float32(x)})["y"].tolist() == expected


def test_the_c_api_refuses_what_cannot_work(model):
    api, handle = _native.library(), model._handle
    x = (_native.Tensor * 1)((256, _native.type_codes()["f32"], 1, (ctypes.c_int64 * 1)(4)))
    with pytest.raises(warpsmith.Error, match="use ws_run_allocating"):
        api.ws_output_shape(handle, x, 1, 0, (ctypes.c_int64 * 2)())
    for address, message in [(None, "out of memory"), (4100, "not aligned")]:
        allocator = _native.Allocator(lambda *_, address=address: address)
        with pytest.raises(warpsmith.Error, match=message):
            api.ws_run_allocating(handle, x, 1, allocator, None, None)


@pytest.mark.parametrize(
    ("member", "value", "complaint"),
    [
        ("length", 99, "a body of length 99"),
        ("symbol", 0, "sets a dimension of the inputs"),
        ("condition", {"buffer": "area", "index": 7, "offset": 0}, "refers to buffer 7"),
    ],
)
def test_a_damaged_loop_is_refused(member, value, complaint, tmp_path):
    text = """(float[n, 2] x) => (float[n, 2] y) {
        y = Scan(x) <num_scan_inputs = 1, body = step(float[2] a) => (float[2] b) { b = Neg(a) }>
    }"""
    path = Simulated(tmp_path, text).bundle / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["targets"][0]["operations"][0]["control"][member] = value
    path.write_text(json.dumps(manifest))
    with pytest.raises(warpsmith.Error, match=complaint):
        warpsmith.load(path.parent, "sim")
