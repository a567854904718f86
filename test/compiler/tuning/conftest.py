import subprocess

import pytest


@pytest.fixture
def warpsmith(tmp_path, monkeypatch):
    """Runs the command in an empty folder, and gives all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        done = subprocess.run(["warpsmith", *map(str, words)], capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run
