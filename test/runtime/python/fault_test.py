# RUN: %pytest %s
"""A kernel's fault, from its record to the user.

The kernel of Inputs/format-2.ws refuses a negative id. Never regenerate it: every release must
load it.
"""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import commands
import numpy as np
import pytest

import warpsmith

BUNDLE = Path(__file__).parents[1] / "Inputs/format-2.ws"
MESSAGE = "/Add: 'in/ids' holds -9, below 0"
X = np.ones(70, np.float32)
GOOD = {"x": X, "in/ids": np.full(70, 1)}
BAD = {"x": X, "in/ids": np.full(70, -9)}


@pytest.fixture
def model():
    return warpsmith.load(BUNDLE, "sim")


@pytest.mark.parametrize("command", [["run", "--outputs=out"], ["bench"]])
def test_a_command_fails_and_writes_nothing(tmp_path, command):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "in%2Fids.npy", BAD["in/ids"])
    said = commands.warpsmith(
        *command, BUNDLE, "--device=sim", "--inputs=.", cwd=tmp_path, status=1
    )
    assert f"error: {MESSAGE}" in said
    assert not (tmp_path / "out").exists()


def test_a_call_that_waits_raises_it_and_the_model_goes_on(model):
    with pytest.raises(warpsmith.FaultError, match=f"^{MESSAGE}$"):
        model(BAD)
    model.check()
    assert (model(GOOD)["y%"] == 3).all()


def test_each_thread_gets_its_own(model):
    def faults(inputs):
        try:
            model(inputs)
        except warpsmith.FaultError:
            return True
        return False

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(faults, [GOOD, BAD, GOOD] * 40)) == [False, True, False] * 40


@pytest.mark.parametrize("asker", ["check", "synchronize", "copy", "run"])
def test_a_queued_run_is_reported_by_the_next_call(model, monkeypatch, asker):
    api, memory = model._api, ctypes.c_void_p()
    with monkeypatch.context() as without_waits:
        for name in ("ws_synchronize", "ws_copy_to_host"):
            without_waits.setattr(api, name, lambda *_: None)
        model(BAD)
    api.ws_device_alloc(model._handle, 8, ctypes.byref(memory))
    ask = {
        "check": model.check,
        "synchronize": model.synchronize,
        "copy": lambda: api.ws_copy_to_host(model._handle, (ctypes.c_char * 8)(), memory, 8),
        "run": lambda: model(GOOD),
    }[asker]
    with pytest.raises(warpsmith.FaultError, match=MESSAGE):
        ask()
    ask()


def test_a_value_for_an_initializer_is_refused(model):
    with pytest.raises(warpsmith.Error, match="input 'gain' has an initializer"):
        model(GOOD | {"gain": X[:1]})
