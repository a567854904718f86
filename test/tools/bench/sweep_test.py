# RUN: %pytest %s
import re
import statistics
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

import warpsmith
from bench.checkout import ROOT
from bench.entries import Entry, Status
from bench.report import Outcome
from bench.sweep.bundles import build_entries, choose_candidates
from bench.sweep.case import INPUT_NAMES, TYPES
from bench.sweep.draw import with_extent
from bench.sweep.kinds import FAMILIES, KINDS
from bench.sweep.rows import NAMED, Row, draw_rows
from bench.sweep.summary import format_sweep

TABLES = (ROOT / "docs/reference/operators.md").read_text().partition("\n## Tables\n")[2]
HEADINGS = [title for title in re.findall(r"^### (.*)", TABLES, re.M) if title != "Refused"]
ROWS = draw_rows(seed=1, count=220)


def draw_input(x, rng):
    if x.is_float:
        values = rng.uniform(x.low, x.high, x.shape)
    elif (axis := x.distinct_axis) is None:
        values = rng.integers(x.low, x.high, x.shape)
    else:
        order = rng.random(with_extent(x.shape, axis, x.high)).argsort(axis)
        values = order.take(range(x.shape[axis]), axis)
    return values.astype(TYPES[x.dtype][1])


def run_reference(model, inputs):
    if any(node.domain for node in model.graph.node):
        return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    return ReferenceEvaluator(model).run(None, inputs)


def test_every_family_of_operators_has_a_row():
    starts = tuple(FAMILIES[row.group] for row in ROWS if row.kind)
    assert len(HEADINGS) > 10
    assert [heading for heading in HEADINGS if not heading.startswith(starts)] == []


def test_rows_follow_from_the_seed_alone():
    assert draw_rows(1, 20) == ROWS[: len(NAMED) + 20] != draw_rows(2, 20)


def test_rows_are_small_and_large_fixed_and_dynamic():
    sizes = [row.bytes_moved() for row in ROWS]
    assert min(sizes) < 200e3 and 2e6 < statistics.median(sizes) < 20e6 and 300e6 < max(sizes) < 1e9
    assert 40 < sum(bool(row.case().symbols()) for row in ROWS) < 100


@pytest.mark.parametrize("kind", KINDS)
def test_a_tiny_row_matches_the_reference(kind, tmp_path):
    family = KINDS[kind][0]
    if not any(heading.startswith(FAMILIES[family]) for heading in HEADINGS):
        pytest.skip("the compiler has no such family")
    dynamic = ["none", "leading", "all"][len(kind) % 3]
    case = Row(kind, family, kind, kind, 200, dynamic).case()
    (entry,) = build_entries(case, tmp_path, "sm_90a", [], 0)
    assert entry.status is Status.OK, entry.detail

    rng = np.random.default_rng(0)
    inputs = {name: draw_input(x, rng) for name, x in zip(INPUT_NAMES, case.inputs, strict=False)}
    expected = run_reference(onnx.load(tmp_path / "model.onnx"), inputs)
    with warpsmith.load(entry.bundle, "sim") as model:
        for got, want in zip(model(inputs).values(), expected, strict=True):
            np.testing.assert_allclose(np.float64(got), np.float64(want), rtol=1e-3, atol=1e-4)


def test_candidates_are_the_best_few_and_then_other_forms():
    ranked = ["a-1x8", "a-2x8", "a-3x8", "a-4x8", "b-1x8", "b-2x8", "c-1x8"]
    assert choose_candidates(ranked, 3) == ["a-1x8", "a-2x8", "b-1x8", "c-1x8"]
    assert choose_candidates([], 3) == []


def test_candidates_are_compiled_with_their_estimates(tmp_path):
    entries = build_entries(NAMED["column-sums"], tmp_path, "sm_90a", [], 1)
    assert [entry.name for entry in entries] == ["fixed", "candidate 1"]
    assert all(entry.bundle and "(estimate " in entry.detail for entry in entries)


def test_the_summary_leaves_atomic_peers_out_of_the_ratios():
    peer, ours = Entry("eager", True, microseconds=400), Entry("fixed", microseconds=100)
    atomic = Entry("atomic", True, microseconds=50, is_aside=True)
    transpose = Row("square-transpose", "moves")
    text = format_sweep(
        [
            Outcome(ROWS[0], [peer, atomic, ours]),
            Outcome(transpose, [replace(peer, microseconds=25), ours]),
            Outcome(ROWS[1], [peer, replace(ours, status=Status.WRONG)]),
        ]
    )
    assert "Geometric mean of 2 rows: 1.000, 1 under 0.9" in text
    assert "2.68 TB/s  square-transpose" in text
    assert re.search(r"2\.00x +scatter-add", text) and re.search("WRONG +long-cumsum", text)
