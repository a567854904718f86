# RUN: %pytest %s
"""`--candidate`: hand-written kernels, which the simulator admits or turns away."""

import re
from pathlib import Path

import pytest
from samples import PRODUCT, PTX, TILE, dims, edited, lazy_kernel, winners

SMALL = [PRODUCT, "--target", "sm_80", *dims(32, 16, 32)]


@pytest.mark.parametrize("shape", [(16, 8, 16), (32, 16, 32), (64, 64, 64)])
@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_custom_and_emitted_products_match_the_oracle(warpsmith, dtype, shape):
    model = edited(PRODUCT, "model.mlir", "f16", dtype)
    tile, ptx = edited(TILE, "tile.mlir", "f16", dtype), edited(PTX, "ptx.ptx", "f16", dtype)
    options = ["--device", "sim:sm_90a", *dims(*shape), "--candidate", tile, "--candidate", ptx]
    for force in ("custom-tile", "custom-ptx", "native", "portable"):
        assert "PASS" in warpsmith("check", model, *options, "--force", force)


@pytest.mark.parametrize("file", [TILE, PTX])
def test_outranks_emitted_kernels_unless_they_are_forced(warpsmith, file):
    name = "custom-" + file.stem.replace("_", "-")
    said = warpsmith("compile", *SMALL, "--candidate", file, "--explain")
    assert winners(said) == {"M 32": name}
    assert "(custom tier, accuracy budget 2e-03): written by hand, and it passed the oracle" in said
    assert "outranked by a hand-written kernel" in said

    said = warpsmith("compile", *SMALL, "--candidate", file, "--explain", "--force", "portable")
    assert winners(said)["M 32"].startswith("multistage-")


def test_a_fast_but_wrong_kernel_never_wins(warpsmith):
    said = warpsmith("compile", *SMALL, "--candidate", lazy_kernel(), "--explain")
    assert winners(said)["M 32"].startswith("multistage-")
    assert "warning: custom-lazy is not used for matmul_fc_MatMul on sm_80, as it failed" in said
    assert "of result 0 is 0, not " in said

    forced = ["--candidate", "lazy.ptx", "--force", "custom", "-o", "out.ws"]
    assert "custom-lazy failed the oracle" in warpsmith("compile", *SMALL, *forced, status=1)
    assert not Path("out.ws").exists()


def test_a_kernel_that_never_ends_is_refused(warpsmith):
    # To the simulator, a barrier is progress.
    endless = edited(PTX, "endless.ptx", "step:", "step:\n  bar.sync 0;\n  bra step;")
    said = warpsmith("compile", *SMALL, "--candidate", endless, "--explain")
    assert re.search("warning: custom-endless is not used .* faulted: .*endless loop", said)
    assert winners(said)["M 32"].startswith("multistage-")


def test_a_kernel_that_ignores_ragged_edges_is_caught(warpsmith):
    rash = edited(TILE, "rash.mlir", "m = 16, ", "")
    options = ["--target", "sm_80", *dims("1..100", 16, 32), "--candidate", rash, "--explain"]
    said = warpsmith("compile", PRODUCT, *options)
    assert "custom-rash is not used" in said
    assert "custom-rash" not in winners(said).values()


def test_takes_only_the_multiples_of_a_dynamic_extent(warpsmith):
    options = [PRODUCT, "--target", "sm_80", *dims("37..100", 16, 32), "--candidate", TILE]
    chosen = winners(warpsmith("compile", *options, "--explain"))
    assert chosen["M 37..100 if a multiple of 16"] == "custom-warp-matmul"
    assert "PASS" in warpsmith("check", *options, "--device", "sim")


def test_an_emitted_kernel_can_come_back_as_a_candidate(warpsmith):
    options = [PRODUCT, "--target", "sm_90a", *dims(64, 64, 64)]
    Path("mine.mlir").write_text(warpsmith("compile", *options, "--force=wgmma", "--emit=tile"))
    said = warpsmith("compile", *options, "--candidate", "mine.mlir", "--explain")
    assert winners(said) == {"M 64": "custom-mine"}


def test_what_is_too_large_to_simulate_waits_for_the_tuner(warpsmith):
    options = ["--target", "sm_80", *dims(4096, 4096, 4096), "--candidate", PTX, "--explain"]
    said = warpsmith("compile", PRODUCT, *options)
    assert "too large to simulate. `warpsmith tune --candidate` checks it" in said
    assert winners(said)["M 4096"].startswith("multistage-")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("f16", "bf16", "operand 0 holds f16, not bf16"),
        ("operand 1", "operand 7", "the op has no operand 7"),
        ("operand 1", "constant 1", "operand 1 is no constant"),
        ("k = 16", "k = 64", "it needs a multiple of 64 for k, which is 32"),
        ("sm_80", "sm_90a", "it is written for sm_90a"),
        ('"$k"', "depth", "'depth' is no dimension of the model or of the op"),
    ],
)
def test_says_why_a_kernel_is_illegal(warpsmith, old, new, reason):
    mine = edited(TILE, "mine.mlir", old, new)
    said = warpsmith("compile", *SMALL, "--candidate", mine, "--explain")
    assert f"warning: custom-mine is not used, as it is illegal on sm_80: {reason}" in said


@pytest.mark.parametrize(
    ("source", "old", "new", "cause"),
    [
        (TILE, 'replaces = "matmul", ', "", "say what the kernel computes"),
        (TILE, '"matmul"', '"gated"', "has the op-kind or the node 'gated'"),
        (TILE, "multiples", "multiple", "unknown or malformed attribute"),
        (TILE, "m = 16", "m = 0", "'multiples' takes m, n and k"),
        (TILE, "tile.mma", "tile.mmm", "mine.mlir:52:"),
        (PTX, "//!", "//", "its lines that start with //! must describe the launch"),
        (PTX, ", .param .u32 param_k", "", "parameters of [8, 8, 8, 4, 4] bytes"),
        (PTX, "fma.rn", "fmb.rn", "rejected mine.ptx"),
    ],
)
def test_refuses_a_malformed_file(warpsmith, source, old, new, cause):
    mine = edited(source, "mine" + source.suffix, old, new)
    assert cause in warpsmith("compile", *SMALL, "--candidate", mine, "--explain", status=1)


def test_refuses_to_force_a_kernel_that_was_not_entered(warpsmith):
    options = ["--candidate", PTX, "--force", "custom-other", "--explain"]
    said = warpsmith("compile", *SMALL, *options, status=1)
    assert "names no kernel that --candidate entered (custom-thread-matmul)" in said
