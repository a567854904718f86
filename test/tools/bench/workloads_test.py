# RUN: %pytest %s
from pathlib import Path

import pytest

import bench
from bench.cli import parse_arguments
from bench.entries import choose_peers
from bench.sampling import copy_count, interleaved_medians, iteration_count, round_order
from bench.tsv import TableError
from bench.workloads import Workload, WorkloadError, read_workloads, select

FILES = [Path(bench.__file__).with_name(name) for name in ("workloads.tsv", "serving.tsv")]
SUITE = [workload for path in FILES for workload in read_workloads(path)]
ROWS = {workload.name: workload for workload in SUITE}
L2_BYTES = 50 << 20


def read(tmp_path, *rows):
    path = tmp_path / "rows.tsv"
    path.write_text("\n".join(["# note", "name\tgroup\tkind\tdtype\tshape\tvariants", *rows]))
    return read_workloads(path)


def test_every_row_of_the_suite_is_well_formed():
    assert len(ROWS) == len(SUITE)
    for workload in SUITE:
        workload.check()


def test_variants_are_optional(tmp_path):
    row = "r\tg\tmatmul\tf16\tm=1 n=2 k=3"
    plain, varied = read(tmp_path, row, "", row + "\t--force a; --force b;")
    assert plain == Workload("r", "g", "matmul", "f16", {"m": 1, "n": 2, "k": 3})
    assert varied.variants == ("--force a", "--force b")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("r\tg\tmatmul", "has no dtype, shape"),
        ("r\tg\tmatmul\tf16\tm=x", "'m=x'"),
        ("r\tg\tconv\tf16\tm=1", "unknown kind 'conv'"),
        ("r\tg\tsoftmax\te4m3\tm=1 n=1", "no softmax in 'e4m3'"),
        ("r\tg\tmatmul\tf16\tm=1 n=0", "positive n, k"),
        ("r\tg\tsoftmax\tf16\tm=1 n=1 causal=1", "no size causal"),
        ("r\tg\texperts\tf16\tm=1 n=16 k=16 e=4 top=5", "e must be at least top"),
        ("r\tg\tpaged\tf16\tb=1 h=1 hk=1 sk=9 d=8 page=16 shortest=10", "from 1 to sk"),
    ],
)
def test_bad_rows_are_named(tmp_path, row, message):
    with pytest.raises(WorkloadError, match=message):
        read(tmp_path, row)[0].check()


def test_selection_takes_names_groups_and_wildcards():
    chosen = select(SUITE, ["unaligned", "square-?k", "softmax"])
    assert [w.name for w in chosen] == [*(f"square-{n}k" for n in "1248"), "gpt2-head", "softmax"]
    with pytest.raises(WorkloadError, match="'squares'"):
        select(SUITE, ["squares"])


def test_work_and_traffic():
    assert ROWS["square-1k"].flops() == 2 << 30
    assert ROWS["square-1k"].bytes_moved() == 6 << 20
    assert ROWS["decode-swiglu"].flops() == 2 * ROWS["decode-16"].flops()
    assert ROWS["d64-causal"].flops() == 2 * 4 * 32 * 4096 * 4096 * 64
    assert ROWS["fp8-4k"].bytes_moved() == 4 * 4096 * 4096
    assert ROWS["decode-16-int4-g32"].bytes_read() == 14336 * 4096 * 9 // 16 + 16 * 4096 * 2
    assert ROWS["experts-1"].bytes_read() == 2 * 2048 * (1 + 128 + 8 * 3 * 768)
    assert ROWS["experts-512"].flops() == 2 * 512 * 2048 * (128 + 8 * 3 * 768)
    lengths = ROWS["paged-64-mixed"].lengths()
    assert sorted(lengths) == list(range(1, 4097, 65)) != lengths
    assert ROWS["paged-64-mixed"].bytes_read() == 2 * 128 * (2 * 8 * sum(lengths) + 64 * 48)


@pytest.mark.parametrize(
    ("row", "wanted", "mma_sync_only", "peers"),
    [
        ("square-4k", [], False, ["cublas"]),
        ("square-4k", [], True, ["triton"]),
        ("square-4k", ["cublas", "triton"], True, ["cublas", "triton"]),
        ("square-4k-f32", [], True, ["cublas"]),
        ("d128-4k", [], True, ["flash"]),
        ("bert-up", ["no-compile"], False, ["cublaslt", "eager"]),
        ("bert-up", ["none"], False, []),
        ("paged-64-mixed", [], False, ["flash"]),
        ("fp8-4k", [], False, ["cublaslt"]),
        ("int8-4k", [], False, ["cublaslt"]),
    ],
)
def test_choice_of_peers(row, wanted, mma_sync_only, peers):
    assert choose_peers(ROWS[row], wanted, mma_sync_only) == peers


def test_a_variant_may_start_with_a_dash():
    options = parse_arguments(["--variant", "--explain", "--variant", "--force a"])
    assert options.variant == ["--explain", "--force a"]


def test_operands_rotate_past_the_l2():
    for workload in SUITE:
        copies = copy_count(workload, L2_BYTES)
        assert (copies - 1) * workload.bytes_read() >= 2 * L2_BYTES
        assert iteration_count(workload, copies) % copies == 0


def test_huge_outputs_are_not_rotated_until_the_card_is_full():
    row = Workload("wide", "random-gemm", "matmul", "f16", {"m": 22000, "n": 22000, "k": 64})
    assert 2 <= copy_count(row, L2_BYTES) <= 10e9 / row.bytes_moved()


def test_every_entry_takes_every_place_equally_often():
    orders = [round_order(4, number) for number in range(8)]
    for place in zip(*orders, strict=True):
        assert sorted(place) == [0, 0, 1, 1, 2, 2, 3, 3]


def test_medians_ignore_an_outlier():
    times = iter([900.0] + [2.0] * 99)
    assert interleaved_medians([lambda: next(times), lambda: 5.0]) == [2.0, 5.0]


def test_the_header_is_read_as_a_spreadsheet_saves_it(tmp_path):
    path = tmp_path / "rows.tsv"
    path.write_text("Name\t Group\tKind\tDtype\tShape \nr\tg\tsoftmax\tf16\tm=1 n=2", "utf-8-sig")
    assert read_workloads(path) == [Workload("r", "g", "softmax", "f16", {"m": 1, "n": 2})]
    path.write_text("name,group,kind,dtype,shape")
    with pytest.raises(WorkloadError, match="tab-separated header .* lacks name, group"):
        read_workloads(path)


ROW = "\tg\tmatmul\tf16\tm=1 n=2 k=3"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([f'a{ROW}\t"open', f"b{ROW}"], ":3: a quote is left open"),
        ([f"a{ROW}", f'b{ROW}\t"open', f'c{ROW}\tshut"'], ":4: a quote is left open"),
        ([f"a{ROW}\t\tint4"], ":3: the row 'a' has 'int4' beyond the header's last column"),
        ([f"a{ROW} m=4"], ":3: the row 'a' gives m twice"),
    ],
)
def test_no_row_or_cell_is_dropped(tmp_path, rows, message):
    with pytest.raises(TableError, match=message):
        read(tmp_path, *rows)


def test_a_quoted_cell_may_span_lines(tmp_path):
    first, second = read(tmp_path, f'a{ROW}\t"--force a;\n--force b"', '# 12" wide', f"b{ROW}")
    assert (first.variants, second.name) == (("--force a", "--force b"), "b")


@pytest.mark.parametrize(
    ("column", "message"),
    [("wieghts", "did you mean 'weights'"), ("variant", "mean 'variants'"), ("Kind", "twice")],
)
def test_a_misspelt_column_is_refused(tmp_path, column, message):
    path = tmp_path / "rows.tsv"
    path.write_text(f"name\tgroup\tkind\tdtype\tshape\t{column}\na{ROW}\tint4")
    with pytest.raises(WorkloadError, match=message):
        read_workloads(path)


def test_another_column_is_ignored_with_a_note(tmp_path, capsys):
    path = tmp_path / "rows.tsv"
    path.write_text(f"name\tgroup\tkind\tdtype\tshape\towner\na{ROW}\tme")
    assert [workload.name for workload in read_workloads(path)] == ["a"]
    assert "the column 'owner'" in capsys.readouterr().err
