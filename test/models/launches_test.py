# RUN: %pytest %s
"""A layer of a 16-bit transformer takes few launches, and none of them only moves data."""

import re
from pathlib import Path

import pytest
from commands import run, warpsmith

LLAMA = "llama_decode_ts17_sdpa_f16"


@pytest.mark.parametrize(
    ("name", "options", "most"),
    [
        ("bert_dynamo18_sdpa_f16", "", 7),
        ("gpt2_ts17_sdpa_f16", "", 7),
        ("gpt2_ts17_sdpa_f16", "--dim batch=1 --dim seq=1", 7),
        ("vit_dynamo20_sdpa_f16", "", 7),
        (LLAMA, "", 7),
        (LLAMA, "--device-length", 7),
        (LLAMA, "--dim batch=1 --dim seq=1", 7),
        (LLAMA, "--dim batch=3 --dim seq=2048", 7),
        (LLAMA, "--dim seq=1 --dim past=0", 8),
        (LLAMA, "--dim seq=1 --dim past=27", 8),
    ],
)
def test_launches_from_one_layer_to_the_next(name, options, most):
    path = Path(__file__).parent / "Inputs" / name / "model.onnx"
    fused = run("warpsmith", "compile", path, "--emit", "fused", *options.split()).stdout
    pieces = re.split(r"= graph\.(rows|matmul|fused_region|gated|attention)\(", fused)
    kinds, bodies = pieces[1::2], pieces[2::2]
    # Both layers have one activation, in a product.
    first, second = (
        index
        for index, body in enumerate(bodies)
        if kinds[index] in ("fused_region", "gated") and re.search(r"math\.(exp|erf|tanh)", body)
        if "depth 128" in body and not re.search(r"over \[[^]]*, 128\]", body)
    )
    layer = list(zip(kinds, bodies, strict=True))[first:second]
    # Only over 256 queries under a finite mask add the check that lets an attention skip keys.
    checks = [op for op in layer if re.search(r"-> !graph.tensor<[^>]* x i8>", op[1])]
    assert len(checks) == (name == LLAMA and "seq=1" not in options)
    layer = [op for op in layer if op not in checks]
    # Products this narrow finish their norms, which wider ones leave to a kernel.
    norms = sum(kind != "rows" and "row_reduce" in body for kind, body in layer)
    assert len(layer) + norms <= most, kinds
    for kind, body in layer:
        assert kind != "rows" or re.search(r"arith\.(add|mul)f", body), body


def test_keys_that_are_split_in_two_phases_add_one_launch_to_a_layer(tmp_path):
    def launches(force):
        path = Path(__file__).parent / "Inputs" / LLAMA / "model.onnx"
        sizes = "--dim", "batch=1", "--dim", "seq=1", "--dim", "past=8191"
        options = "--target", "sm_90a", "--force", force, "-o", tmp_path / "model.ws"
        return int(re.search(r"in (\d+) launches", warpsmith("compile", path, *sizes, *options))[1])

    assert launches("flash-phased") == launches("flash-cluster8") + 2
