# RUN: %pytest %s
"""`--candidate`: hand-written kernels, which the simulator admits or turns away."""

import re
from pathlib import Path

import pytest
from onnx_text import parse, save
from samples import INPUTS, PRODUCT, PTX, TILE, dims, edited, lazy_kernel, winners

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


def only_if(condition):
    """Stores zeros unless the PTX comparison holds."""
    test = f"  setp.{condition};\n  @!%done bra store;\nstep:"
    return edited(PTX, "partial.ptx", "step:", test)


@pytest.mark.parametrize(
    ("condition", "sizes", "wrong_at"),
    [
        ("lt.u32 %done, %m, 3000", ("1..3000", 8, 16), "m=3000"),
        ("gt.u32 %done, %m, 5", ("5..300", 8, 16), "m=5"),
        ("lt.u32 %done, %n, 700", (4, "1..700", 16), "n=700"),
        ("gt.u32 %done, %n, 2", (4, "2..700", 16), "n=2"),
        ("lt.u32 %done, %k, 2000", ("1..64", 8, "1..2000"), "k=2000"),
    ],
)
def test_is_verified_at_both_ends_of_each_range(warpsmith, condition, sizes, wrong_at):
    options = ["--target", "sm_80", *dims(*sizes), "--explain", "--candidate"]
    said = warpsmith("compile", PRODUCT, *options, only_if(condition))
    assert re.search(f"custom-partial is not used .* failed the oracle.* {wrong_at}\\b", said)
    assert "custom-partial" not in winners(said).values()


def test_takes_only_the_sizes_that_could_be_verified(warpsmith):
    options = ["--target", "sm_80", *dims("1..1000000", 128, 128), "--explain", "--candidate", TILE]
    said = warpsmith("compile", PRODUCT, *options)
    assert "only while m is at most 1024" in said
    (bucket,) = [sizes for sizes, name in winners(said).items() if name.startswith("custom")]
    assert bucket == "M 1..1024 if a multiple of 16"


def test_is_refused_where_no_guard_can_limit_it(warpsmith):
    options = ["--target", "sm_80", *dims(64, "1..1000000", 64), "--explain", "--candidate", PTX]
    said = warpsmith("compile", PRODUCT, *options)
    assert "too large to simulate at n=1000000" in said
    assert "--dim n=1..N" in said
    assert "custom-thread-matmul" not in winners(said).values()


def test_a_record_vouches_only_for_its_own_sizes(warpsmith):
    partial = ["--candidate", only_if("le.u32 %done, %m, 200"), "--target", "sm_80"]
    options = ["--device", "sim", "--breadth=1", "-o", "tuning.jsonl"]
    warpsmith("tune", PRODUCT, *dims("1..16", 8, 16), *partial, *options)
    options = [*dims("1..300", 8, 16), *partial, "--tuning", "tuning.jsonl", "--explain"]
    assert "custom-partial is not used" in warpsmith("compile", PRODUCT, *options)


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ("l = Log(x)", "failed the oracle"),
        ("a = Abs(x) n = Neg(a) l = Log(n)", "cannot be verified: a result of the op is all NaN"),
    ],
)
def test_is_not_admitted_on_nans(warpsmith, steps, reason):
    graph = f"m (float[4,64] x) => (float[4,1] y) {{ {steps} y = ReduceMean<axes=[1]>(l) }}"
    model = save(parse(graph, opset=17), Path())
    options = ["--target", "sm_80", "--candidate", INPUTS / "idle.mlir", "--explain"]
    assert re.search(f"custom-idle is not used .* {reason}", warpsmith("compile", model, *options))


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
