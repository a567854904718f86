# RUN: %pytest %s
"""Runs Inputs/on_a_card.py where there are PyTorch and a card."""

import importlib.util
import os
import sys
from pathlib import Path

import commands
import pytest

SCRIPT = Path(__file__).parent / "Inputs/on_a_card.py"
ANY_CARD = ["fault-queued", "fault-graph", "fault-threads", "end-queued", "end-capture", "devices"]
HOPPER = ["green-persistent", "green-multicast", "green-split", "green-attention", "green-decode"]


@pytest.mark.parametrize("name", ANY_CARD + HOPPER)
def test_on_a_card(name):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("there is no card")
    if name in HOPPER and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("the forced kernels are Hopper's")
    if name in HOPPER and not importlib.util.find_spec("cuda.bindings"):
        pytest.skip("green contexts are made with cuda-bindings")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    commands.run(sys.executable, SCRIPT, name, env=environment, timeout=300)
