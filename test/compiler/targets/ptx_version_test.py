# RUN: %pytest %s
"""Each kernel asks for the oldest PTX that it needs."""

import re
from pathlib import Path

import pytest
from commands import run

TESTS = Path(__file__).parents[2]
PRODUCT = (TESTS / "compiler/pipeline/Inputs/product.mlir", "--dim=m=2048", "--dim=n=2048")


def versions(target, *words):
    """By kernel. Even a compile that prints PTX has ptxas assemble it."""
    ptx = run("warpsmith", "compile", "--emit=ptx", "--target", target, *words).stdout
    found = re.findall(r"^\.version (\S+).*?\.entry (\w+)", ptx, re.DOTALL | re.MULTILINE)
    return {kernel: version for version, kernel in found}


@pytest.mark.parametrize(
    ("target", "version"),
    [("80", "7.0"), ("86", "7.1"), ("89", "7.8"), ("90a", "8.0"), ("100a", "8.6"), ("110", "9.0")],
)
def test_a_product_needs_only_its_target(target, version):
    assert set(versions(target, *PRODUCT, "--dim=k=512").values()) == {version}


def test_a_feature_raises_only_its_own_kernel():
    found = versions("sm_89", TESTS / "corpus/Inputs/quantized.mlir")
    assert (found["matmul_fp8"], found["matmul_int4"]) == ("8.4", "7.8")


def test_only_mixed_signedness_raises_a_wgmma_of_integers():
    found = versions("sm_90a", TESTS / "corpus/Inputs/int8.mlir")
    assert (found["matmul_int8"], found["matmul_int8_windows"]) == ("8.4", "8.0")


def test_widening_bf16_keeps_its_instruction():
    assert versions("sm_80", TESTS / "corpus/Inputs/rows.mlir")["rows_rms_norm"] == "7.1"
