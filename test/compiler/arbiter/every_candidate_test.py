# RUN: %pytest %s
"""Every candidate passes the verifier and fits in shared memory, whether or not it ever wins."""

import re
from pathlib import Path

import pytest
from commands import run
from onnx_text import parse, save

CORPUS = sorted((Path(__file__).parents[2] / "corpus" / "Inputs").glob("*.mlir"))
AWKWARD = Path(__file__).parent / "Inputs" / "awkward"


def build_all(model, targets=("sm_86", "sm_90a", "sm_120a")):
    """Returns the fused model."""
    fused = run("warpsmith", "compile", model, "--emit", "fused").stdout
    done = run(
        "warpsmith-opt",
        "--mlir-print-op-on-diagnostic=false",
        f"--build-every-candidate=targets={','.join(targets)}",
        input=fused,
    )
    assert set(re.findall(r"built [1-9]\d* candidates for (\w+)", done.stderr)) == set(targets)
    return fused


def awkward(name, folder):
    return save(parse((AWKWARD / f"{name}.txt").read_text()), folder)


@pytest.mark.parametrize("model", CORPUS, ids=lambda path: path.stem)
def test_the_corpus(model):
    build_all(model)


def test_attention_that_borrows_tiles_for_its_results(tmp_path):
    assert build_all(awkward("attention", tmp_path), ["sm_90a"]).count("graph.attention") == 3


def test_many_reductions_in_one_epilogue(tmp_path):
    fused = build_all(awkward("norms", tmp_path))
    assert fused.count("graph.row_reduce") == 4
    assert "graph.rows" not in fused
