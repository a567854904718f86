# RUN: %pytest %s
"""No script writes over its input, or over a file that it was not asked to write."""

import sys
from pathlib import Path

import pytest
from commands import run

ROOT = Path(__file__).parents[3]
WORKLOADS = "name\tgroup\tkind\tdtype\tshape\tvariants\nr\tg\tsoftmax\tf16\tm=1 n=8\t--tuning own\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["bench", "rows.tsv", "-o", "rows.tsv"], "is the input"),
        (["bench", "rows.tsv", "-o", "link.tsv"], "is the input"),
        (["bench", "rows.tsv", "-o", "own"], "is the input"),
        (["bench", "rows.tsv", "--variant", "--candidate=k.ptx", "-o", "k.ptx"], "is the input"),
        (["bench.tune_shipped", "--candidate", "k.ptx", "-o", "k.ptx"], "is the input"),
        (["bench.tuning_gain", "-o", "."], "did not write"),
        (["bench.deep_decoder", "1", "deep.onnx"], "deep.data"),
    ],
)
def test_the_folder_is_left_as_it_was(tmp_path, monkeypatch, words, message):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for name in ["rows.tsv", "own", "k.ptx", "tuning.jsonl", "deep.data"]:
        (tmp_path / name).write_text(WORKLOADS)
    (tmp_path / "link.tsv").symlink_to("rows.tsv")
    refusal = run(sys.executable, "-m", f"tools.{words[0]}", *words[1:], cwd=tmp_path, status=1)
    assert message in refusal.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == [WORKLOADS] * 6
