# RUN: %pytest %s
import csv

import pytest

from bench.entries import Entry, Status
from bench.report import TSV_HEADER, Outcome, format_row, format_summary, format_tsv
from bench.tsv import read_lines
from bench.workloads import Workload


def outcome(name, group, *ours):
    peers = [
        Entry("eager", is_peer=True, microseconds=20),
        Entry("cublas", is_peer=True, microseconds=10),
        Entry("triton", is_peer=True, microseconds=1, status=Status.WRONG, error=0.5),
    ]
    sizes = {"m": 1000, "n": 1000, "k": 1000}
    return Outcome(Workload(name, group, "matmul", "f16", sizes), [*peers, *ours])


def test_a_row_is_rated_against_the_best_correct_peer():
    refused = Entry("--force x").out(Status.UNSUPPORTED, "no\n  such candidate")
    row = outcome("r", "g", Entry("fixed", microseconds=5, detail="tiled"), refused)
    assert [" ".join(line.split()) for line in format_row(row).splitlines()] == [
        "r: eager 20.0, cublas 10.0 us",
        "fixed 5.0 us 2.000x 400 TFLOP/s tiled",
        "variant unsupported: no such candidate [--force x]",
        "triton 1.0 us WRONG by 5.0e-01 2000 TFLOP/s",
    ]
    fixed = list(csv.DictReader((TSV_HEADER + format_tsv(row)).splitlines(), delimiter="\t"))[3]
    assert (fixed["ratio"], fixed["best_peer"], fixed["gbps"]) == ("2.0000", "cublas", "1200")


def test_the_summary_counts_only_correct_results():
    rows = [
        outcome("fast", "g", Entry("fixed", microseconds=1.25)),
        outcome("slow", "g", Entry("fixed", microseconds=20)),
        outcome("wrong", "g", Entry("fixed", microseconds=1, status=Status.WRONG)),
        outcome("refused", "h", Entry("fixed", status=Status.UNSUPPORTED)),
    ]
    assert [line.split() for line in format_summary(rows).splitlines()[1:]] == [
        ["g", "2/3", "2.000", "0.500", "slow", "fixed"],
        ["h", "0/1"],
    ]


@pytest.mark.parametrize("name", ["=1+1", "+a", "-b", "@c", "'=d", "'e", '"=f"', "\t=g", "h\r\t=i"])
def test_names_stay_text(tmp_path, name):
    text = format_tsv(outcome(name, name, Entry("--force x", detail=name)))
    rows = list(csv.reader(text.splitlines(), delimiter="\t"))
    assert len(rows) == 4
    assert text.count("\t") == 4 * TSV_HEADER.count("\t")
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row)

    (tmp_path / "times.tsv").write_text(text)
    *_, (_, cells) = read_lines(tmp_path / "times.tsv")
    assert cells[:3] == [" ".join(name.split())] * 2 + ["--force x"]
