# RUN: %pytest %s
"""warpsmith-fit, on made-up times."""

import re
from pathlib import Path

import pytest
from commands import run
from samples import INPUTS, PRODUCT, read_records, write_records

LAYER = INPUTS / "layer.mlir"
H100 = Path(__file__).parents[3] / "arch-tables" / "cost" / "h100.tsv"
TABLE = Path("a100.tsv")


def tune(warpsmith, model, *options):
    warpsmith("tune", model, "--device", "sim:sm_80", "-o", "t.jsonl", *options)
    return read_records("t.jsonl")


def fit(model, *options, status=0):
    return run("warpsmith-fit", "t.jsonl", model, f"--table={TABLE}", *options, status=status)


def changed_rows():
    rows = zip(H100.read_text().splitlines(), TABLE.read_text().splitlines(), strict=True)
    return [(old.split("\t"), new.split("\t")) for old, new in rows if old != new]


def test_learns_to_pick_what_was_fastest(warpsmith):
    (record,) = tune(warpsmith, LAYER, "--breadth", "8")
    # The model's choice, and a candidate with another tile that it thinks slower.
    untuned, *others = record["results"]
    tile = untuned["candidate"].split("-")[1]
    rival = next(each for each in others if tile not in each["candidate"])
    record["results"] = [untuned | {"ns": 4000}, rival | {"ns": 2000}]
    write_records("t.jsonl", [record])

    said = fit(LAYER, "--restraint=0.001").stdout
    assert "before: the pick over the fastest of 1 records: mean 2.000" in said
    assert "refitted: the pick over the fastest of 1 records: mean 1.000" in said
    assert re.search(r"matmul\.launch: 3840 -> ", said)
    assert not TABLE.exists()

    # A new table is the H100's with other values, and the next run starts from it.
    fit(LAYER, "--restraint=0.001", "--write")
    assert changed_rows()
    for old, new in changed_rows():
        assert old[0].startswith("matmul.") and old[3] == "yes"
        assert [old[0], *old[2:]] == [new[0], *new[2:]]
    assert "before: the pick over the fastest of 1 records: mean 1.000" in fit(LAYER).stdout

    refused = fit(PRODUCT, status=1)
    assert "no record of t.jsonl is a current one for these models" in refused.stderr


def test_plain_products_are_fitted_apart_and_without_energy(warpsmith):
    sizes = "--dim", "m=64", "--dim", "n=64", "--dim", "k=64"
    model = Path("plain.mlir")
    model.write_text(warpsmith("compile", PRODUCT, *sizes, "--emit", "graph"))
    warpsmith("tune", model, "--device", "sim:sm_90a", "-o", "t.jsonl", "--breadth", "2")
    (record,) = read_records("t.jsonl")
    record["results"] = [each | {"ns": 50000} for each in record["results"]]
    write_records("t.jsonl", [record])

    before = fit(model, "--list").stdout
    TABLE.write_text(re.sub(r"(plain.energyWeight\t)\S+", r"\g<1>1000", H100.read_text()))
    assert fit(model, "--list").stdout == before
    TABLE.unlink()
    fit(model, "--write")
    changed = {old[0] for old, _ in changed_rows()}
    assert "plain.specializedLaunch" in changed and "matmul.specializedLaunch" not in changed


@pytest.mark.parametrize("family", ["attention", "rows"])
def test_refits_the_other_families(warpsmith, family):
    model = INPUTS / f"{family}.mlir"
    (record,) = tune(warpsmith, model, "--breadth", "3")
    record["results"] = [each | {"ns": 50000} for each in record["results"]]
    write_records("t.jsonl", [record])

    fit(model, "--write")
    changes = {old[0]: float(new[1]) / float(old[1]) for old, new in changed_rows()}
    assert all(name.startswith(family) for name in changes)
    assert changes["rows.launch" if family == "rows" else "attentionMmaSync.launch"] > 1


def test_refuses_a_damaged_table(warpsmith):
    tune(warpsmith, LAYER, "--breadth", "2")
    for old, new, message in [
        ("rows.launch", "rows.lunch", "no cost constant is named 'rows.lunch'"),
        ("\t3840\t", "\tfast\t", "matmul.launch must be a positive number, not 'fast'"),
        ("\t3840\t", " 3840 ", "expected 5 tab-separated cells in 'matmul.launch 3840"),
        ("\trefit\t", "\tfit\t", "the table has no column 'refit'"),
    ]:
        TABLE.write_text(H100.read_text().replace(old, new))
        assert f"{TABLE}: {message}" in fit(LAYER, "--write", status=1).stderr


def test_refuses_a_restraint_that_would_spoil_the_constants():
    for restraint in ("nan", "-1"):
        refused = fit(LAYER, f"--restraint={restraint}", status=1)
        assert "--restraint must be a number from 0 up" in refused.stderr
