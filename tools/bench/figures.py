"""Generates the manual's tables of figures, its chart and the README's speed table from one TSV.

In a page, `<!-- table: GROUP... -->` is followed by every case of those groups, and
`<!-- means: GROUP... -->` by a line for each group. The chart shows the README's groups.
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

from .chart import Panel, draw
from .checkout import ROOT
from .tsv import TableError, format_line, format_markdown, read_lines

README, PAGE = Path("README.md"), Path("docs/reference/performance.md")
FIGURES, CHART = PAGE.with_suffix(".tsv"), PAGE.with_suffix(".svg")
_MARKED_TABLE = re.compile(r"^(<!-- (table|means): (.*) -->\n)(?:\|.*\n)*", re.MULTILINE)
_PEERS = {"cublas": "cuBLAS", "cublaslt": "cuBLASLt", "cudnn": "cuDNN", "flash": "FlashAttention-2"}
_PEERS |= {"compile": "torch.compile", "eager": "eager PyTorch", "triton": "Triton"}
# The groups whose tables show our rate: its column there, its column in a result, and their ratio.
_RATES = dict.fromkeys(["narrow", "paged"], ("TB/s", "gbps", 1000))
_RATES |= {"experts": ("TFLOP/s", "tflops", 1)}

Row = dict[str, str]
# By group, then by case. The case without a name describes its group.
Figures = dict[str, dict[str, Row]]


def _read_rows(path: Path) -> list[Row]:
    if path.suffix == ".md":
        lines = re.findall(r"^\| (?![-*])(.*) \|$", path.read_text("utf-8"), re.MULTILINE)
        table = [line.split(" | ") for line in lines]
    else:
        table = [cells for _, cells in read_lines(path)]
    if len(table) < 2 or len(set(map(len, table))) > 1:
        raise TableError(f"{path} is not a table with a header and rows of the same length")
    return [dict(zip(table[0], cells, strict=True)) for cells in table[1:]]


def _read_results(path: Path) -> Iterator[tuple[str, str, Row]]:
    """The group, case and figures of each row that tools/bench or tools/model_bench wrote."""
    rows = _read_rows(path)
    if "Model" in rows[0]:
        yield from ((row.pop("Group"), row.pop("Model"), row) for row in rows)
        return
    if "best_peer" not in rows[0]:
        raise TableError(f"{path} is not from tools/bench or tools/model_bench")
    for group, case in dict.fromkeys((row["group"], row["name"]) for row in rows):
        figures: Row = {}
        for row in (row for row in rows if row["name"] == case):
            entry, ratio = row["entry"], row["ratio"] or "-"
            time = f"{float(row['us'] or 'nan'):.1f}"
            if entry == row["best_peer"]:
                figures |= {"Best peer": _PEERS[entry], "Peer, µs": time}
            elif entry == "fixed":
                figures |= {"Ours, µs": time, "Ratio": ratio}
                if group in _RATES and row["us"]:
                    column, source, unit = _RATES[group]
                    figures[column] = f"{float(row[source]) / unit:.{2 if unit > 1 else 0}f}"
            elif entry not in _PEERS:
                figures[f"Ratio, {entry}"] = ratio
        yield group, case, figures


def _take_results(figures: Figures, path: Path, run: str | None) -> None:
    for group, case, row in _read_results(path):
        name = f"{group}/{run}" if run else group
        if name not in figures:
            raise TableError(f"{path}: {FIGURES} has no group '{name}'")
        if any(value == "-" for column, value in row.items() if column.startswith("Ratio")):
            raise TableError(f"{path}: '{case}' has no ratio, as it failed or had no peer")
        # No old figure stays beside the new ones, since times compare only within a run.
        shape = figures[name].get(case, {}).get("Shape")
        figures[name][case] = {"Shape": shape, **row} if shape else row


def _ratios(group: dict[str, Row], column: str = "Ratio") -> dict[str, float]:
    return {case: float(row[column]) for case, row in group.items() if column in row}


def _tabulate_cases(name: str, group: dict[str, Row]) -> Iterator[Row]:
    cases = {case: row for case, row in group.items() if case}
    ratios = {c: _ratios(group, c) for row in cases.values() for c in row if c.startswith("Ratio")}
    for case, row in cases.items():
        yield {"Case": case, **row} | {c: f"{ratios[c][case]:.2f}" for c in row if c in ratios}
    # A mean over only some of the cases would mislead.
    means = {c: geometric_mean(r.values()) for c, r in ratios.items() if 1 < len(r) == len(cases)}
    if means:
        yield {"Case": f"**mean of {name}**"} | {c: f"**{mean:.2f}**" for c, mean in means.items()}


def _tabulate_means(_: str, group: dict[str, Row]) -> Iterator[Row]:
    ratios = _ratios(group).values()
    summary = {"Mean": geometric_mean(ratios), "Lowest": min(ratios), "Highest": max(ratios)}
    yield group[""] | {column: f"{ratio:.2f}" for column, ratio in summary.items()}


def _render(figures: Figures, root: Path) -> Iterator[tuple[Path, str]]:
    def fill(marker: re.Match[str]) -> str:
        tabulate = _tabulate_cases if marker[2] == "table" else _tabulate_means
        rows = [row for name in marker[3].split() for row in tabulate(name, figures[name])]
        if not rows:
            return marker[1]
        header = list(dict.fromkeys(column for row in rows for column in row))
        return marker[1] + format_markdown(
            [header, *([r.get(c, "") for c in header] for r in rows)]
        )

    pages = {page: (root / page).read_text("utf-8") for page in (README, PAGE)}
    yield from ((page, _MARKED_TABLE.sub(fill, text)) for page, text in pages.items())
    charted = [figures[n] for m in _MARKED_TABLE.finditer(pages[README]) for n in m[3].split()]
    yield CHART, draw([Panel(group[""]["Work"], [*_ratios(group).items()]) for group in charted])
    lines = [["group", "case", "column", "value"]]
    for name, group in figures.items():
        lines += [[name, case, *cell] for case, row in group.items() for cell in row.items()]
    yield FIGURES, "".join(map(format_line, lines))


def generate(root: Path, results: list[Path], run: str | None = None) -> dict[Path, str]:
    """The text of each generated file, once `results` have replaced the figures of their cases."""
    figures: Figures = {}
    for line in _read_rows(root / FIGURES):
        row = figures.setdefault(line["group"], {}).setdefault(line["case"], {})
        row[line["column"]] = line["value"]
    for path in results:
        _take_results(figures, path, run)
    return dict(_render(figures, root))


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m tools.bench.figures", description=__doc__)
    parser.add_argument("results", nargs="*", type=Path, help="from tools/bench or model_bench")
    parser.add_argument("--run", metavar="NAME", help="file the results under GROUP/NAME")
    options = parser.parse_args()
    try:
        for path, text in generate(ROOT, options.results, options.run).items():
            (ROOT / path).write_text(text, "utf-8")
    except (OSError, ValueError, TableError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
