import commands
import pytest


@pytest.fixture
def warpsmith(tmp_path, monkeypatch):
    """Runs the command in an empty folder, and gives all that it printed."""
    monkeypatch.chdir(tmp_path)
    return commands.warpsmith
