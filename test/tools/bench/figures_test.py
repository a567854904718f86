# RUN: %pytest %s
"""The pages show the figures of the TSV, and fresh results replace them."""

from xml.etree import ElementTree

import pytest

from bench import chart
from bench.entries import Entry, Status
from bench.figures import CHART, FIGURES, PAGE, README, ROOT, generate
from bench.report import TSV_HEADER, Outcome, format_tsv
from bench.tsv import TableError
from bench.workloads import Workload
from model_bench import results as model_results
from model_bench import workloads as model_workloads

OLD = """group|case|column|value
gemm||Work|Products & sums
gemm|wins|Shape|2 × 2
gemm|wins|Ratio|1.50
gemm|wins|Ratio, dynamic|1.40
gemm|loses|Ratio|0.50
gemm/sm_80|wins|Ratio|0.90
models|bert|Ratio|1.10
""".replace("|", "\t")


@pytest.fixture
def root(tmp_path):
    (tmp_path / PAGE).parent.mkdir(parents=True)
    (tmp_path / FIGURES).write_text(OLD)
    (tmp_path / README).write_text("Before\n<!-- means: gemm -->\n| stale |\n\nAfter\n")
    (tmp_path / PAGE).write_text("<!-- table: gemm gemm/sm_80 -->\n\n<!-- table: models -->\n")
    return tmp_path


def bench_results(root, *ours, group="gemm"):
    times = {"eager": 20, "cublas": 10}
    peers = [Entry(name, is_peer=True, microseconds=time) for name, time in times.items()]
    workload = Workload("wins", group, "matmul", "f16", {"m": 2, "n": 2, "k": 2})
    (root / "bench.tsv").write_text(TSV_HEADER + format_tsv(Outcome(workload, [*peers, *ours])))
    return [root / "bench.tsv"]


def test_the_checked_in_files_are_up_to_date():
    for path, text in generate(ROOT, []).items():
        assert (ROOT / path).read_text() == text, "run python3 -m tools.bench.figures"


def test_the_manual_shows_every_group():
    files = generate(ROOT, [])
    groups = {line.split("\t")[0] for line in files[FIGURES].splitlines()[1:]}
    markers = [line for line in files[PAGE].splitlines() if line.startswith("<!--")]
    assert groups == {name for marker in markers for name in marker.split()[2:-1]}


def test_only_the_marked_table_is_replaced(root):
    assert generate(root, [])[README] == (
        "Before\n<!-- means: gemm -->\n"
        "| Work | Mean | Lowest | Highest |\n| --- | --: | --: | --: |\n"
        "| Products & sums | 0.87 | 0.50 | 1.50 |\n\nAfter\n"
    )


def test_each_case_is_a_bar_with_its_ratio(root):
    picture = ElementTree.fromstring(generate(root, [])[CHART])
    bars = [path.get("fill") for path in picture.findall(".//{*}path[@fill]")]
    assert bars == [chart.FASTER, chart.SLOWER]
    assert {"Products & sums", "1.50", "0.50"} <= set(picture.itertext())


def test_a_result_replaces_all_figures_of_its_case(root):
    ours = Entry("fixed", microseconds=1.25), Entry("--card h100", microseconds=2)
    files = generate(root, bench_results(root, *ours))
    assert "| Ours, µs | Ratio | Ratio, --card h100 |" in files[PAGE]
    assert "| wins | 2 × 2 | cuBLAS | 10.0 | 1.2 | 8.00 | 5.00 |" in files[PAGE]
    assert "| Products & sums | 2.00 | 0.50 | 8.00 |" in files[README]
    assert "dynamic" not in files[FIGURES]


def test_a_group_may_show_its_rate(root):
    (root / FIGURES).write_text(OLD + "paged\t\tWork\tPages\n")
    results = bench_results(root, Entry("fixed", microseconds=1e-5), group="paged")
    assert "paged\twins\tTB/s\t2.40\n" in generate(root, results)[FIGURES]


def test_a_named_run_has_a_group_of_its_own(root):
    files = generate(root, bench_results(root, Entry("fixed", microseconds=5)), "sm_80")
    assert "gemm\twins\tRatio\t1.50\n" in files[FIGURES]
    assert "gemm/sm_80\twins\tRatio\t2.0000\n" in files[FIGURES]


@pytest.mark.parametrize("name", ["models.md", "models.tsv"])
def test_the_results_of_whole_models_are_read(root, name):
    entries = [
        model_results.Entry("warpsmith", True, [1.0], error=1e-3),
        model_results.Entry("eager", False, [3.0]),
        model_results.Entry("compile", False, failure="hung"),
    ]
    rows = {model_workloads.Workload("bert", "bert", 1): entries}
    (root / name).write_text(model_results.tabulate(rows, name.endswith(".tsv")))
    assert generate(root, [root / name])[PAGE].endswith(
        "| bert | 1.000 | 3.000 | - | 3.00 | 1.0e-03 |\n"
    )


def test_results_that_cannot_stand_are_refused(root):
    with pytest.raises(TableError, match="'wins' has no ratio"):
        generate(root, bench_results(root, Entry("fixed", microseconds=5, status=Status.WRONG)))
    with pytest.raises(TableError, match="has no group 'other'"):
        generate(root, bench_results(root, Entry("fixed", microseconds=5), group="other"))
    with pytest.raises(TableError, match="is not from tools/bench"):
        generate(root, [root / FIGURES])
    with pytest.raises(TableError, match="is not a table"):
        generate(root, [root / README])
