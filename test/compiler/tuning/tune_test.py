# RUN: %pytest %s
"""`warpsmith tune`, on the simulator."""

import subprocess
from pathlib import Path

import pytest
from samples import (
    INPUTS,
    PRODUCT,
    PTX,
    TILE,
    dims,
    edited,
    lazy_kernel,
    read_records,
    result_of,
    winners,
    write_records,
)

UNSIZED = ["tune", "--device", "sim:sm_80", "-o", "tuning.jsonl"]
TUNE = [*UNSIZED, "--breadth", "2"]
COMPILE = ["compile", "--target", "sm_80", "--explain", "--tuning", "tuning.jsonl"]
SMALL = [PRODUCT, *dims(32, 16, 32)]


def test_measures_each_bucket_and_the_result_is_still_right(warpsmith):
    model = [PRODUCT, *dims("1..40", 16, 32)]
    said = warpsmith(*TUNE, *model)
    assert "[4/4] matmul_fc_MatMul at 40, m=40: " in said
    assert "tuning.jsonl: 4 of 4 buckets are tuned for sm_80 on a100" in said
    records = read_records("tuning.jsonl")
    assert [record["bucket"] for record in records] == [[1, 1], [2, 16], [17, 32], [33, 40]]
    assert all(result["ns"] > 0 for record in records for result in record["results"])

    said = warpsmith("check", *model, "--device", "sim:sm_80", "--tuning", "tuning.jsonl")
    assert "has times from the simulator" in said
    assert "PASS" in said


def test_every_op_kind_passes_the_oracle(warpsmith):
    said = warpsmith(*TUNE, INPUTS / "block.mlir")
    records = read_records("tuning.jsonl")
    assert {record["op_kind"] for record in records} == {
        "attention",
        "fused_region",
        "gated",
        "matmul",
        "rows",
    }
    assert "warning" not in said


def test_tunes_for_the_very_target_that_is_simulated(warpsmith):
    said = warpsmith("tune", *SMALL, "--device", "sim:sm_90", "--breadth", "1", "-o", "t.jsonl")
    assert "tuned for sm_90 on h100" in said


def test_tunes_only_the_ops_that_are_named(warpsmith):
    warpsmith(*TUNE, INPUTS / "block.mlir", "--only", "gated", "--only", "head")
    assert {record["op_kind"] for record in read_records("tuning.jsonl")} == {"gated", "matmul"}


def test_a_fast_but_wrong_candidate_is_never_timed(warpsmith):
    lazy = ["--candidate", lazy_kernel()]
    assert "custom-lazy failed the oracle" in warpsmith(*TUNE, *SMALL, *lazy)
    result = result_of(read_records("tuning.jsonl")[0], "custom-lazy")
    assert result["outcome"] == "wrong"
    assert "ns" not in result
    assert winners(warpsmith(*COMPILE, *SMALL, *lazy))["M 32"].startswith("multistage-")


def test_samples_reach_the_last_row_of_a_large_result(warpsmith):
    rows = "  mul.wide.u32 %wide, %m, %n;"
    short = edited(PTX, "short.ptx", rows, "  sub.u32 %m, %m, 1;\n" + rows)
    said = warpsmith(*UNSIZED, PRODUCT, *dims(5000, 64, 2), "--breadth=1", "--candidate", short)
    assert f"custom-short failed the oracle: element {4999 * 64} of result 0 is " in said


def test_survives_a_fault_and_a_hang(warpsmith):
    wild = edited(PTX, "wild.ptx", "[%y], %narrow", "[%y+1000000], %narrow")
    endless = edited(PTX, "endless.ptx", "sub.u32 %k, %k, 1;", "ld.param.u64 %a, [param_a];")
    edited(Path(endless), endless, "add.u64 %b, %b, %pitch;", "")
    warpsmith(*TUNE, *SMALL, "--candidate", wild, "--candidate", endless, "--timeout", "3")
    (record,) = read_records("tuning.jsonl")
    assert result_of(record, "custom-wild")["outcome"] == "faulted"
    assert "--timeout" in result_of(record, "custom-endless")["detail"]
    assert record["results"][0]["outcome"] == "timed"


def test_a_measurement_can_unseat_a_custom_kernel(warpsmith):
    warpsmith(*TUNE, *SMALL, "--candidate", PTX)
    (record,) = read_records("tuning.jsonl")
    emitted, custom = record["results"]
    for winner, loser in [(emitted, custom), (custom, emitted)]:
        winner["ns"], loser["ns"] = 1000, 2000
        write_records("tuning.jsonl", [record])
        said = warpsmith(*COMPILE, *SMALL, "--candidate", PTX)
        assert winners(said) == {"M 32": winner["candidate"]}

    # What was measured of one text says nothing of another.
    said = warpsmith(*COMPILE, *SMALL, "--candidate", edited(PTX, PTX.name, "fma.rn", "//"))
    assert "custom-thread-matmul is not used" in said


def test_a_custom_kernel_is_checked_again_at_other_sizes(warpsmith):
    rash = ["--candidate", edited(TILE, "rash.mlir", "m = 16, ", "")]
    warpsmith(*TUNE, *SMALL, *rash)
    assert result_of(read_records("tuning.jsonl")[0], "custom-rash")["outcome"] == "timed"
    assert "custom-rash is not used" in warpsmith(*COMPILE, PRODUCT, *dims("1..100", 16, 32), *rash)


def test_resumes_after_it_is_killed(warpsmith):
    model = [PRODUCT, *dims("1..2048", 16, 32)]
    command = ["warpsmith", *map(str, TUNE + model)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tuner:
        assert tuner.stderr.readline().startswith("[1/9] ")
        tuner.kill()
        tuner.stderr.read()
    before = read_records("tuning.jsonl")
    assert before

    said = warpsmith(*TUNE, *model)
    assert "[1/9]" not in said
    assert "9 of 9 buckets" in said
    assert read_records("tuning.jsonl")[: len(before)] == before


def test_stops_when_the_budget_is_spent(warpsmith):
    said = warpsmith(*TUNE, *SMALL, "--budget", "0.001")
    assert "0 of 1 buckets are tuned for sm_80 on a100; the time is up" in said
    assert read_records("tuning.jsonl") == []


def test_replaces_only_its_own_and_damaged_records(warpsmith):
    warpsmith(*TUNE, *SMALL)
    file = Path("tuning.jsonl")
    file.write_text(file.read_text() + '# a remark\n{"card": "a1')
    assert "tuning.jsonl:4: the record is damaged" in warpsmith(*TUNE, *SMALL, "--card", "orin")
    warpsmith(*UNSIZED, *SMALL, "--breadth", "3")
    _, remark, other, again = file.read_text().splitlines()
    assert remark == "# a remark"
    assert '"card":"orin"' in other
    assert again.count('"candidate"') == 3


def test_does_not_overwrite_another_file(warpsmith):
    Path("tuning.jsonl").write_text("precious")
    assert "will not be replaced" in warpsmith(*TUNE, *SMALL, status=1)
    assert Path("tuning.jsonl").read_text() == "precious"


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--budget", "-1"], 2, "must be positive"),
        (["--target", "sm_90a"], 1, "cannot run the kernels of sm_90a"),
        (["--target", "sm_80,sm_86"], 1, "one target at a time"),
        (["--only", "rows"], 1, "--only rows: no kernel has that op-kind or node"),
        (["missing.onnx"], 1, "missing.onnx"),
    ],
)
def test_refusals(warpsmith, options, status, cause):
    assert cause in warpsmith(*TUNE, *SMALL, *options, status=status)
