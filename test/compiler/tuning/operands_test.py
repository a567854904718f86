# RUN: %pytest %s
"""The tuner finds operands on which an op neither faults nor gives only NaN."""

from pathlib import Path

import numpy as np
import pytest
from onnx_text import parse, save


@pytest.mark.parametrize(
    "steps",
    [
        "y = Gather(table, i)",
        "q = Div(seven, i) y = Cast<to=1>(q)",
        "q = Div(i, i) j = Mul(q, i) y = Gather(table, j)",
        "t = Gather(table, i) l = Log(x) s = ReduceSum(l) y = Add(t, s)",
    ],
)
def test_every_op_is_measured(warpsmith, steps):
    weights = {"table": np.float32([1, 2, 3]), "seven": np.array(7)}
    graph = f"m (int64[40] i, float[40] x) => (float[40] y) {{ {steps} }}"
    model = save(parse(graph, weights=weights), Path())
    said = warpsmith("tune", model, "--device", "sim", "--breadth=1", "-o", "tuning.jsonl")
    assert "left to the cost model" not in said
    assert '"outcome":"timed"' in Path("tuning.jsonl").read_text()
