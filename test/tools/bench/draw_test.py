# RUN: %pytest %s
import statistics

import pytest

from bench.cli import parse_arguments
from bench.draw import draw_workloads
from bench.workloads import select

ROWS = draw_workloads(1)


def test_a_seed_gives_the_same_rows_and_another_seed_others():
    assert draw_workloads(1) == ROWS
    assert sum(a == b for a, b in zip(ROWS, draw_workloads(2), strict=True)) < 8


def test_every_row_is_well_formed_and_has_its_own_name():
    for row in ROWS:
        row.check()
    assert len({row.name for row in ROWS}) == len(ROWS)


def test_products_are_log_uniform_over_the_whole_range():
    products = select(ROWS, ["random-gemm"])
    assert len(products) == 100
    for size, least, middle in (("m", 1, 181), ("n", 64, 1448), ("k", 64, 1448)):
        values = [row.sizes[size] for row in products]
        assert least <= min(values) <= 2 * least and 16384 <= max(values) <= 32768
        assert middle / 2 < statistics.geometric_mean(values) < middle * 2


def test_attentions_decode_mask_and_group():
    sizes = [row.sizes for row in select(ROWS, ["random-attention"])]
    assert len(sizes) == 40
    assert {(s["sq"] == 1, "causal" in s) for s in sizes} == {(1, 0), (0, 1), (0, 0)}
    assert {s["h"] == s["hk"] for s in sizes} == {True, False}


def test_a_seed_and_a_file_exclude_each_other(capsys):
    assert parse_arguments(["--seed", "0"]).seed == 0
    with pytest.raises(SystemExit):
        parse_arguments(["rows.tsv", "--seed", "3"])
    assert "not allowed with" in capsys.readouterr().err
