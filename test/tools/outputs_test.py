# RUN: %pytest %s
"""No script writes over its input, or over a file that it was not asked to write."""

import sys
from pathlib import Path

import pytest
from commands import run

TOOLS = Path(__file__).parents[2] / "tools"
WORKLOADS = "name\tgroup\tkind\tdtype\tshape\tvariants\nr\tg\tsoftmax\tf16\tm=1 n=8\t--tuning own\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["bench", "rows.tsv", "-o", "rows.tsv"], "is the input"),
        (["bench", "rows.tsv", "-o", "link.tsv"], "is the input"),
        (["bench", "rows.tsv", "-o", "own"], "is the input"),
        (["bench", "rows.tsv", "--variant", "--candidate=k.ptx", "-o", "k.ptx"], "is the input"),
        (["tune_shipped.py", "--candidate", "k.ptx", "-o", "k.ptx"], "is the input"),
        (["bench_tuning.py", "-o", "."], "did not write"),
        (["deep_decoder.py", "1", "deep.onnx"], "deep.data"),
    ],
)
def test_the_folder_is_left_as_it_was(tmp_path, words, message):
    for name in ["rows.tsv", "own", "k.ptx", "tuning.jsonl", "deep.data"]:
        (tmp_path / name).write_text(WORKLOADS)
    (tmp_path / "link.tsv").symlink_to("rows.tsv")
    refusal = run(sys.executable, TOOLS / words[0], *words[1:], cwd=tmp_path, status=1).stderr
    assert message in refusal
    assert [path.read_text() for path in tmp_path.iterdir()] == [WORKLOADS] * 6
