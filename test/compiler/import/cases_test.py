# RUN: %pytest %s
"""The oracle gives the expected outputs of the end-to-end cases."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from oracle import Refused, assert_close, evaluate

FOLDER = Path(__file__).parents[2] / "cases/Inputs"
KINDS = ("attention", "block", "file", "matmul", "refuse", "rows")
CASES = sorted(path for kind in KINDS for path in FOLDER.glob(f"{kind}-*/model.onnx"))


def load(folder, values):
    return [np.load(folder / f"{value.name.replace('/', '%2F')}.npy") for value in values]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_case(path, tmp_path):
    graph = onnx.load(path, load_external_data=False).graph
    meta = json.loads((path.parent / "meta.json").read_text())
    inputs = load(path.parent / "inputs", graph.input)
    if "refuse" in meta:
        with pytest.raises(Refused) as refusal:
            evaluate(path, inputs, tmp_path)
        assert all(word in str(refusal.value) for word in meta["refuse"])
    else:
        expected = load(path.parent / "expected", graph.output)
        assert_close(evaluate(path, inputs, tmp_path), expected, 1e-6)
