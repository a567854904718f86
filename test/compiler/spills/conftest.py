import os

import commands
import pytest


@pytest.fixture
def warpsmith(tmp_path, monkeypatch):
    """Runs the command in an empty folder, on a machine with the given cards."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0, cards="", **variables):
        mock = {"LD_LIBRARY_PATH": os.environ["MOCK_DRIVER"], "MOCK_CARDS": cards}
        return commands.run(
            "warpsmith", *words, status=status, env=os.environ | mock | variables, errors="replace"
        )

    return run
