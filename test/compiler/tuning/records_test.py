# RUN: %pytest %s
"""`compile --tuning`. Inputs/format-1.jsonl is a file of the first release: never change it."""

import re
from pathlib import Path

import pytest
from samples import (
    HEADER,
    INPUTS,
    PRODUCT,
    dims,
    edited,
    read_records,
    result_of,
    winners,
    write_records,
)

FORMAT_1 = INPUTS / "format-1.jsonl"
LAYER = INPUTS / "layer.mlir"


@pytest.fixture
def explain(warpsmith):
    def run(file, *options, model=LAYER, target="sm_80", status=0):
        words = [model, "--target", target, "--explain", "--tuning", file, *options]
        return warpsmith("compile", *words, status=status)

    return run


def measured(warpsmith, *model):
    """Records in which each bucket's last candidate is twice as fast as the others."""
    warpsmith("tune", *model, "--device", "sim:sm_80", "--breadth", "3", "-o", "tuned.jsonl")
    records = read_records("tuned.jsonl")
    for record in records:
        record["simulated"] = False
        for result in record["results"]:
            result["ns"] = 1000 if result is record["results"][-1] else 2000
    return records


@pytest.fixture
def record(warpsmith):
    return measured(warpsmith, LAYER)[0]


def test_reads_format_1(explain):
    said = explain(FORMAT_1)
    assert winners(said) == {"M 32": "generic"}
    assert "measured 1.50 us at M 32 on NVIDIA A100" in said
    assert "warning" not in said


def test_the_fastest_wins_unless_another_is_forced(explain, record):
    file = write_records("t.jsonl", [record])
    untuned, *_, fastest = (result["candidate"] for result in record["results"])
    said = explain(file)
    assert winners(said) == {"M 32": fastest}
    assert re.search(rf"lost: {untuned} +slower: measured 2.00 us", said)
    assert winners(explain("none")) == {"M 32": untuned}
    assert winners(explain(file, "--force", untuned)) == {"M 32": untuned}


def test_a_gain_within_noise_changes_nothing(explain, record):
    record["results"][-1]["ns"] = 1990
    untuned = record["results"][0]["candidate"]
    assert winners(explain(write_records("t.jsonl", [record]))) == {"M 32": untuned}


def test_a_kernel_among_others_needs_a_larger_gain(warpsmith, explain):
    block = INPUTS / "block.mlir"
    for model, wins in [(LAYER, True), (block, False)]:
        record = next(r for r in measured(warpsmith, model) if r["op_kind"] != "rows")
        record["results"][-1]["ns"] = 1940
        said = explain(write_records("t.jsonl", [record]), model=model)
        assert bool(re.search("won: .* measured 1.94 us", said)) == wins
        Path("tuned.jsonl").unlink()


@pytest.mark.parametrize(
    ("outcome", "detail", "reason"),
    [
        ("wrong", "element 3", "failed the oracle: element 3"),
        ("faulted", "bad address", "faulted: bad address"),
        ("spilled", "spilled: 8 bytes", "spilled: 8 bytes"),
    ],
)
def test_a_failure_unseats_the_cost_models_choice(explain, record, outcome, detail, reason):
    untuned = record["results"][0]
    untuned |= {"outcome": outcome, "detail": detail, "ns": 1}
    said = explain(write_records("t.jsonl", [record]))
    assert winners(said)["M 32"] != untuned["candidate"]
    assert re.search(rf"lost: {untuned['candidate']} +{reason}", said)


def test_a_record_is_for_one_op_card_and_target(explain, record):
    file = write_records("t.jsonl", [record])
    others = [
        explain(file, model=edited(LAYER, "epilogue.mlir", "math.tanh", "math.exp")),
        explain(file, model=edited(LAYER, "type.mlir", "f16", "bf16")),
        explain(file, model=edited(LAYER, "layout.mlir", "[1, 0]", "[0, 1]")),
        explain(file, "--card", "orin"),
        explain(file, "--card", "a100", target="sm_86"),
    ]
    for said in others:
        assert "warning: no record of t.jsonl fits this model" in said
        assert "measured" not in said
    assert "they are for --card a100 --target sm_80" in others[-1]


def test_a_record_is_for_one_mask(warpsmith, explain):
    causal = INPUTS / "block.mlir"
    warpsmith("tune", causal, "--device", "sim:sm_80", "--breadth", "1", "-o", "t.jsonl")
    assert "estimated" not in re.findall(r"won: flash.*", explain("t.jsonl", model=causal))[0]
    other = edited(causal, "other.mlir", "cmpi sle", "cmpi sge")
    assert "estimated" in re.findall(r"won: flash.*", explain("t.jsonl", model=other))[0]


def test_a_record_is_for_one_bucket(warpsmith, explain):
    options = dims("1..64", 16, 32)
    record = next(r for r in measured(warpsmith, PRODUCT, *options) if r["bucket"] == [17, 32])
    fastest = record["results"][-1]["candidate"]
    said = explain(write_records("t.jsonl", [record]), *options, model=PRODUCT)
    assert winners(said)["M 17..32"] == fastest
    assert "no record" in explain("t.jsonl", *dims("33..64", 16, 32), model=PRODUCT)


def test_a_product_shares_its_records_whatever_its_m_is_called(warpsmith, explain):
    records = measured(warpsmith, PRODUCT, *dims("1..64", 16, 32))
    record = next(each for each in records if each["bucket"] == [17, 32])
    file, fastest = write_records("t.jsonl", [record]), record["results"][-1]["candidate"]
    renamed = edited(PRODUCT, "renamed.mlir", "[m,", "[tokens,")
    said = explain(file, "--dim", "n=16", "--dim", "k=32", model=renamed)
    assert winners(said)["M 17..32"] == fastest
    for m in (30, 32):
        said = explain(file, *dims(m, 16, 32), model=PRODUCT)
        assert winners(said) == {f"M {m}": fastest}
        assert "measured 1.00 us at M 32" in said

    # The dynamic kernel's spill says nothing of the fixed one, and leaves it without a rival.
    (untuned,) = winners(explain("none", *dims(32, 16, 32), model=PRODUCT)).values()
    result_of(record, untuned).update(outcome="spilled", detail="spilled: 8 bytes")
    said = explain(write_records("spilled.jsonl", [record]), *dims(32, 16, 32), model=PRODUCT)
    assert winners(said) == {"M 32": untuned}

    for others in [(33, 16, 32), (32, 24, 32), (32, 16, 48)]:
        assert "no record" in explain(file, *dims(*others), model=PRODUCT)


def test_a_winner_must_keep_up_at_every_value_of_the_other_dimensions(warpsmith, explain):
    options = dims(32, "8..200", 32)
    records = measured(warpsmith, PRODUCT, *options)
    assert [record["dims"] for record in records] == [{"n": 8}, {"n": 64}, {"n": 200}]
    untuned, *_, fastest = (result["candidate"] for result in records[0]["results"])
    said = explain(write_records("t.jsonl", records), *options, model=PRODUCT)
    assert winners(said) == {"M 32": fastest}

    records[-1]["results"][-1]["ns"] = 3000
    said = explain(write_records("t.jsonl", records), *options, model=PRODUCT)
    assert winners(said) == {"M 32": untuned}


@pytest.mark.parametrize(
    ("member", "value", "cause"),
    [
        ("version", "0", "it measured version 0 of multistage, which is now at version"),
        ("candidate", "multistage-gone", "its fastest, multistage-gone, is no legal candidate now"),
    ],
)
def test_a_stale_record_is_reported(explain, record, member, value, cause):
    record["results"][-1][member] = value
    said = explain(write_records("t.jsonl", [record]))
    assert f"warning: t.jsonl:2: the record is stale: {cause}" in said
    assert winners(said) == winners(explain("none"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("1500", "1501", "t.jsonl:2: the record is damaged: its checksum does not match"),
        ('"results"', "", "t.jsonl:2: the record is damaged: it is not a JSON object"),
        ('"check"', '"chick"', "t.jsonl:2: the record is damaged: key 'check' not found"),
        ("[32,32]", "[" * 100000, "t.jsonl:2: the record is damaged"),
    ],
    ids=["digit", "syntax", "member", "depth"],
)
def test_damage_is_reported(explain, old, new, cause):
    said = explain(edited(FORMAT_1, "t.jsonl", old, new))
    assert cause in said
    assert "the cost model takes over" in said
    assert winners(said) == winners(explain("none"))


def test_damage_costs_only_its_own_line(explain):
    header, *lines = FORMAT_1.read_text().splitlines()
    Path("t.jsonl").write_text("\r\n".join(["\ufeff" + header, "\0\0", "", *lines]))
    assert winners(explain("t.jsonl")) == {"M 32": "generic"}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("warpsmith-tuning", "x", "t.jsonl: it is not a tuning file"),
        ('"version":1', '"version":2', "format version 2, and this release reads version 1"),
    ],
)
def test_a_file_of_another_format_is_refused(explain, old, new, cause):
    assert cause in explain(edited(FORMAT_1, "t.jsonl", old, new), status=1)


def test_a_missing_file_is_refused(explain):
    assert "missing.jsonl" in explain("missing.jsonl", status=1)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"card"', '"owner":{"ratio":1e-7},"card"'),
        ('"candidate"', '"clock":[1.50,null],"candidate"'),
        ('"card"', '"deep":' + '[{"a":' * 5000 + "1" + "}]" * 5000 + ',"card"'),
        ('"format"', '"host":"a","format"'),
    ],
    ids=["record", "result", "deep", "header"],
)
def test_an_unknown_member_is_ignored(explain, old, new):
    said = explain(edited(FORMAT_1, "t.jsonl", old, new))
    assert winners(said) == {"M 32": "generic"}
    assert "warning" not in said


def test_whole_numbers_may_have_a_point(explain):
    assert winners(explain(edited(FORMAT_1, "t.jsonl", "1500", "1500.0"))) == {"M 32": "generic"}


def test_files_merge_by_joining(explain):
    Path("t.jsonl").write_text(HEADER + FORMAT_1.read_text())
    assert "warning" not in explain("t.jsonl")


def test_unknown_members_outlive_a_new_measurement(warpsmith, explain, record):
    first = record["results"][0]
    first |= {"version": "0", "clock": 1410}
    file = write_records("t.jsonl", [record | {"owner": {"team": "a"}}])
    warpsmith("tune", LAYER, "--device", "sim:sm_80", "--breadth", "3", "-o", file)
    (renewed,) = read_records(file)
    assert renewed["owner"] == {"team": "a"}
    assert result_of(renewed, first["candidate"])["clock"] == 1410
    assert result_of(renewed, first["candidate"])["version"] != "0"
    assert "damaged" not in explain(file)
