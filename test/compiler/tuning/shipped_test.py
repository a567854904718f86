# RUN: %pytest %s
"""The records that are compiled in. tools/bench/tune_shipped.py measures them again."""

import re
from pathlib import Path

import pytest
from commands import run
from samples import read_records

from bench.tune_shipped import write_layers

SHIPPED = Path(__file__).parents[3] / "arch-tables" / "tuning" / "h100.jsonl"


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    return write_layers(tmp_path_factory.mktemp("layers"), filled=False)


def test_each_is_from_a_card_and_still_speaks_of_its_product(layers):
    records = read_records(SHIPPED)
    assert not any(record["simulated"] for record in records)
    # It leaves out records that are damaged or stale, or whose op no layer has.
    said = run("warpsmith-fit", "--list", SHIPPED, *layers).stdout
    assert f"the fastest of {len(records)} records" in said


def test_a_compile_for_an_h100_uses_them_unless_told_not_to(warpsmith, layers):
    words = ["compile", layers[0], "--dim", "tokens=128", "--target", "sm_90a", "--explain"]
    said = warpsmith(*words)
    assert len(re.findall(r"won: .* measured .* \(arch-tables/tuning/h100.jsonl:", said)) >= 3
    assert "stale" not in said
    assert "measured" not in warpsmith(*words, "--tuning", "none")
    assert "measured" not in warpsmith(*words, "--card", "h200")
