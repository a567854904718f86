# RUN: %pytest %s
"""No folder of C++ depends on itself through other folders."""

import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [file.parent for file in ROOT.glob("*/CMakeLists.txt") if file.parent.name != "test"]


def files_named(*patterns):
    return [file for layer in LAYERS for each in patterns for file in layer.rglob(each)]


def assert_acyclic(edges):
    needs = defaultdict(set)
    for user, used in edges:
        if user != used:
            needs[user].add(used)
    assert needs
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        pytest.fail("a cycle: " + " -> ".join(reversed(error.args[1])))


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_includes_have_no_cycle(depth):
    def folder(path):
        return "/".join(path.parent.parts[:depth])

    assert_acyclic(
        (folder(file.relative_to(ROOT)), folder(Path(header)))
        for file in files_named("*.cpp", "*.h", "*.td")
        for header in re.findall(r'^#?include "(.+/.+)"', file.read_text(), re.MULTILINE)
    )


def test_libraries_have_no_cycle():
    call = r"(?:target_link_libraries|warpsmith_mlir_library)\((\S+)([^)]*)\)"
    assert_acyclic(
        (library, word)
        for file in files_named("CMakeLists.txt")
        for library, words in re.findall(call, file.read_text())
        for word in words.split()
    )
