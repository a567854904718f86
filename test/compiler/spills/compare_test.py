# RUN: %pytest %s
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from kernels import kernel, local_array, write

COMPARE = ("spills", "compare", "src", "--target", "sm_86,sm_90a")
HOSTILE = "<img src=x>|*&"


@pytest.fixture
def compare(warpsmith):
    write("src/a.ptx", kernel("calm"), local_array("lookup", 64), kernel("worst", 64))
    write(f"src/{HOSTILE}.ptx", kernel("calm", 48))
    write("src/hopper.ptx", kernel("hopper"), target="sm_90a")
    return lambda *words, **options: warpsmith(*COMPARE, *words, **options)


def test_json_is_worst_first(compare):
    report = json.loads(compare("--json").stdout)
    assert [column["target"] for column in report["columns"]] == ["sm_86", "sm_90a"]
    cells = {row["name"]: row["cells"] for row in report["kernels"]}
    assert list(cells)[:3] == ["worst", "<img_src=x>|*&/calm", "lookup"]
    assert [cell["blocks_per_sm"] for cell in cells["worst"]] == [6, 8]
    assert cells["lookup"][0]["blocks_per_sm"] is None
    assert cells["hopper"][0] is None


def test_text(compare):
    result = compare()
    assert re.search(r"^worst +\| +32 +\d+/\d+ +\d+ +0 +6 +\| +32", result.stdout, re.M)
    assert re.search(r"^hopper +\| +n/a +\| +\d+ +0", result.stdout, re.M)
    assert result.stdout.endswith("5 kernels: 2 with spills, 1 with only a stack frame\n")
    assert "'src/hopper.ptx' is PTX for sm_90a, which does not assemble for sm_86" in result.stderr


def test_long_name_does_not_push_the_figures_off_the_screen(compare):
    write("src/long.ptx", kernel("k" * 200, 100))
    lines = compare().stdout.splitlines()
    assert lines[2] == "k" * 200
    assert lines[3].index("|") == lines[1].index("|") < 40


def test_markdown_keeps_names_as_text(compare):
    rows = compare("--format", "markdown").stdout.splitlines()[:7]
    assert rows[3].startswith(r"| \<img\_src=x\>\|\*\&/calm | 32 regs, **")
    assert {len(re.findall(r"(?<!\\)\|", row)) for row in rows} == {4}


def test_html_is_self_contained_and_keeps_names_as_text(compare):
    compare("-o", "report.html")
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(Path("report.html").read_text())
    assert "<img_src=x>|*&/calm" in texts
    assert not [tag for tag, given in tags if tag == "script" or given.keys() & {"src", "href"}]
    assert ("i", {"class": "registers", "style": "width:12.5%"}) in tags
    assert ("i", {"class": "occupancy", "style": "width:100.0%"}) in tags


def test_kernel_too_big_for_one_target_is_reported_with_the_rest(compare):
    body = ".shared .b32 tile[20000]; st.volatile.shared.b32 [tile+79996], 1; ret;"
    write("src/big.ptx", f".entry big() {{ {body} }}")
    result = compare(status=1)
    assert re.match(r"big +\| +fails +\| +\d+ +0 +0 +80000", result.stdout.splitlines()[2])
    assert "too much shared data" in result.stderr


def test_two_toolkits(warpsmith):
    write("k.ptx", kernel("k"))
    mock = Path(__file__).parents[1] / "ptxas/Inputs/ptxas"
    for version, spill in [("12.8.93", 252), ("13.0.88", 56)]:
        Path(version).write_text(f"#!/bin/sh\nVERSION={version} SPILL={spill} exec '{mock}' \"$@\"")
        Path(version).chmod(0o755)
    toolkits = ("--ptxas", "12.8.93", "--ptxas", "13.0.88")
    report = warpsmith("spills", "compare", "k.ptx", *toolkits, WARPSMITH_NO_CACHE="1").stdout
    assert re.search(r"sm_80 ptxas 12.8.93 +\| sm_80 ptxas 13.0.88\n.*\nk .*252/.*\|.* 56/", report)
    warpsmith("spills", "check", "k.ptx", *toolkits, status=2)
