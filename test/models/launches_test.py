# RUN: %pytest %s
"""A layer of a 16-bit transformer takes few launches, and none of them only moves data."""

import re
import subprocess
from pathlib import Path

import pytest

LAUNCHES_A_LAYER = {
    "bert_dynamo18_sdpa_f16": 7,
    "gpt2_ts17_sdpa_f16": 7,
    "llama_decode_ts17_sdpa_f16": 8,
    "vit_dynamo20_sdpa_f16": 7,
}


@pytest.mark.parametrize(("name", "most"), LAUNCHES_A_LAYER.items())
def test_launches_from_one_attention_to_the_next(name, most):
    path = Path(__file__).parent / "Inputs" / name / "model.onnx"
    fused = subprocess.check_output(["warpsmith", "compile", path, "--emit", "fused"], text=True)
    pieces = re.split(r"= graph\.(rows|matmul|fused_region|gated|attention)\(", fused)
    kinds, bodies = pieces[1::2], pieces[2::2]
    first, second = (index for index, kind in enumerate(kinds) if kind == "attention")
    assert second - first <= most, kinds
    for kind, body in zip(kinds[first:second], bodies[first:second], strict=True):
        assert kind != "rows" or re.search(r"arith\.(add|mul)f", body), body
