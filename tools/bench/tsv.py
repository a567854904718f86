"""Writes tables as Markdown or as TSV that is safe to open in a spreadsheet, and reads TSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

# A spreadsheet would run such a cell. An apostrophe in front keeps it text.
_FORMULA = re.compile(r"'*[-=+@]")
_NUMBER = re.compile(r"[-\d.e*]*")


class TableError(Exception):
    """A file that cannot be read as a table."""


def _one_line(text: str) -> str:
    return " ".join(text.split())


def format_line(cells: Iterable[str]) -> str:
    """Tabs and line breaks within a cell become spaces."""
    line = io.StringIO()
    csv.writer(line, delimiter="\t", lineterminator="\n").writerow(
        f"'{cell}" if _FORMULA.match(cell) else cell for cell in map(_one_line, cells)
    )
    return line.getvalue()


def format_markdown(table: list[list[str]]) -> str:
    """The first line is the header. A column that holds only numbers is aligned to the right."""
    header, *rows = table
    columns = zip(*rows, strict=True)
    rules = ["--:" if all(map(_NUMBER.fullmatch, column)) else "---" for column in columns]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rules, *rows))


def _text_of(cell: str) -> str:
    cell = _one_line(cell)
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def read_lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row, less comments and empty rows."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise TableError(f"{path} is not UTF-8 text") from None
    if "\0" in text:
        raise TableError(f"{path} holds a NUL, so it is binary or UTF-16; save it as UTF-8")
    # Comments go first, since they are free to hold a stray quote.
    lines = ("\n" if line.startswith("#") else f"{line}\n" for line in text.split("\n"))
    reader = csv.reader(lines, delimiter="\t")
    number = 1
    try:
        for cells in reader:
            if any("\t" in cell and "\n" in cell for cell in cells):
                raise csv.Error("a quote is left open, and takes in the cells after it")
            if any(texts := [_text_of(cell) for cell in cells]) and not texts[0].startswith("#"):
                yield number, texts
            number = reader.line_num + 1
    except csv.Error as error:
        raise TableError(f"{path}:{number}: {error}") from None
