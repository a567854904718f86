"""Keeps the scripts of this folder from writing over what they did not write themselves."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path


def spare_inputs(output: Path, words: Iterable[str | Path]) -> None:
    """Exits if one of `words`, or the value of one such as --option=VALUE, is the file `output`."""
    for word in map(str, words):
        for name in (word, word.partition("=")[2]):
            if os.path.isfile(name) and output.is_file() and output.samefile(name):
                sys.exit(f"error: the output '{output}' is the input '{name}'")


def claim_folder(folder: Path, script: str) -> None:
    """Exits unless the folder is new, is empty, or holds an earlier run of `script`."""
    mark = folder / f".{script}"
    folder.mkdir(parents=True, exist_ok=True)
    if not mark.exists() and any(folder.iterdir()):
        sys.exit(f"error: '{folder}' holds files that {script} did not write; name an empty folder")
    mark.touch()
