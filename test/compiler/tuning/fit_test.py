# RUN: %pytest %s
"""warpsmith-fit, on made-up times."""

import re

from commands import run
from samples import INPUTS, PRODUCT, read_records, write_records

LAYER = INPUTS / "layer.mlir"


def test_learns_to_pick_what_was_fastest(warpsmith):
    warpsmith("tune", LAYER, "--device", "sim:sm_80", "--breadth", "8", "-o", "t.jsonl")
    (record,) = read_records("t.jsonl")
    # The model's choice, and a candidate with another tile that it thinks slower.
    untuned, *others = record["results"]
    tile = untuned["candidate"].split("-")[1]
    rival = next(each for each in others if tile not in each["candidate"])
    record["results"] = [untuned | {"ns": 4000}, rival | {"ns": 2000}]
    write_records("t.jsonl", [record])

    said = run("warpsmith-fit", "t.jsonl", LAYER, "--restraint=0.001").stdout
    assert "as built: the pick over the fastest of 1 records: mean 2.000" in said
    assert "refitted: the pick over the fastest of 1 records: mean 1.000" in said
    assert re.search(r"MatmulCost.cpp:\d+: [\d.]+ -> ", said)

    refused = run("warpsmith-fit", "t.jsonl", PRODUCT, status=1)
    assert "no record of t.jsonl is a current one for these models" in refused.stderr


def test_refuses_a_restraint_that_would_spoil_the_constants():
    for restraint in ("nan", "-1"):
        refused = run("warpsmith-fit", "t.jsonl", LAYER, f"--restraint={restraint}", status=1)
        assert "--restraint must be a number from 0 up" in refused.stderr
