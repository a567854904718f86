# RUN: %pytest %s
"""Runs the scenarios in Inputs/ where there are PyTorch and a card."""

import importlib.util
import os
import sys
from pathlib import Path

import commands
import pytest

INPUTS = Path(__file__).parent / "Inputs"
ANY_CARD = ["fault-queued", "fault-graph", "fault-threads", "end-queued", "end-capture", "devices"]
HOPPER = ["green-persistent", "green-multicast", "green-split", "green-attention", "green-decode"]
REPLAY = ["addresses", "shapes", "clusters", "split", "found", "capture", "streams", "threads"]
REPLAY += ["faults", "dlpack"]


def run(script, name, needs_hopper):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("there is no card")
    if needs_hopper and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("the forced kernels are Hopper's")
    if name in HOPPER and not importlib.util.find_spec("cuda.bindings"):
        pytest.skip("green contexts are made with cuda-bindings")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return commands.run(sys.executable, INPUTS / script, name, env=environment, timeout=300)


@pytest.mark.parametrize("name", ANY_CARD + HOPPER)
def test_on_a_card(name):
    run("on_a_card.py", name, needs_hopper=name in HOPPER)


@pytest.mark.parametrize("name", REPLAY)
def test_replay(name):
    """Plain launches would give the right results too, so the log must show graphs."""
    log = run("replay_on_a_card.py", name, needs_hopper=name in ("clusters", "split")).stderr
    assert "kept graph" in log
    assert [line for line in log.splitlines() if "no graph" in line] == []
