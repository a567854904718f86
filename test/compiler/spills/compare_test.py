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
    assert "'src/hopper.ptx' has code for sm_90a, and none that serves sm_86" in result.stderr


def test_long_name_does_not_push_the_figures_off_the_screen(compare):
    write("src/long.ptx", kernel("k" * 200, 100))
    assert re.match(r"k+\.\.\.k+@[0-9a-f]{6} +\|", compare().stdout.splitlines()[2])
    lines = compare("--full-names").stdout.splitlines()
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
    assert ("i", {"class": "registers", "style": "width:100.0%"}) in tags
    assert ("i", {"class": "occupancy", "style": "width:100.0%"}) in tags


def test_kernel_too_big_for_one_target_is_reported_with_the_rest(compare):
    body = ".shared .b32 tile[20000]; st.volatile.shared.b32 [tile+79996], 1; ret;"
    write("src/big.ptx", f".entry big() {{ {body} }}")
    result = compare(status=1)
    assert re.match(r"big +\| +fails +\| +\d+ +0 +0 +80000", result.stdout.splitlines()[2])
    assert "too much shared data" in result.stderr


def test_two_toolkits_one_of_which_is_older_than_the_ptx(warpsmith):
    write("k.ptx", kernel("k", 60).replace(".maxntid 256\n.maxnreg 32", ""))
    Path("k.ptx").write_text(Path("k.ptx").read_text().replace("version 8.0", "version 99.0"))
    mock = Path(__file__).parents[1] / "ptxas/Inputs/ptxas"
    for version, flags in [("12.8.93", "-maxrregcount=32"), ("13.0.88", "")]:
        Path(version).write_text(f"#!/bin/sh\nVERSION={version} exec '{mock}' \"$@\" {flags}")
        Path(version).chmod(0o755)
    toolkits = ("--ptxas", "12.8.93", "--ptxas", "13.0.88")
    result = warpsmith("spills", "compare", "k.ptx", *toolkits)
    columns = r"sm_80 ptxas 12.8.93 +\| sm_80 ptxas 13.0.88\n.*\nk +\| +32 +\d+/\d+ .*\| +\d+ +0 "
    assert re.search(columns, result.stdout)
    assert "1 kernel: 1 with spills" in result.stdout
    assert "'k.ptx' is newer PTX than ptxas 12.8.93 reads" in result.stderr
    warpsmith("spills", "check", "k.ptx", *toolkits, status=2)


def test_summary_counts_spills_beside_a_rejection(warpsmith):
    tile = ".shared .b32 tile[20000]; st.volatile.shared.b32 [tile+79996], 1; ret;"
    write("src/k.ptx", kernel("k", 64).replace("ret;", tile))
    assert (
        "1 with spills, 0 with only a stack frame, 1 rejected"
        in warpsmith(*COMPARE, status=1).stdout
    )


def test_many_kernels_fit_a_comment_and_fold_on_the_page(warpsmith):
    write("src/many.ptx", *(kernel(f"{'long_' * 12}{i}") for i in range(700)), kernel("worst", 64))
    warpsmith("spills", "compare", "src", "-o", "report.md")
    comment = Path("report.md").read_text()
    assert len(comment) < 65536
    assert comment.splitlines()[2].startswith("| worst |")
    (left_off,) = re.findall(r"(\d+) further rows did not fit", comment)
    assert comment.count(" regs") + int(left_off) == 701

    warpsmith("spills", "compare", "src", "-o", "report.html")
    first, *parts = Path("report.html").read_text().split("<details><summary>From row")
    assert [part.count('scope="row"') for part in (first, *parts)] == [50, 500, 151]
    assert "32 registers of at most 32, set by its .maxnreg" in first
    assert re.search(r"<code>PTX line \d+: (ld|st).volatile", first)
