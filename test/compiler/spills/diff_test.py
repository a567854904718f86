# RUN: %pytest %s
import json
import re

import pytest
from kernels import kernel, local_array, write


@pytest.fixture
def diff(warpsmith):
    write("old.ptx", kernel("same", 4), kernel("gone"), kernel("edited"), local_array("grown", 64))
    write(
        "new.ptx",
        local_array("grown", 128),
        kernel("edited").replace("+0]", "+4]"),
        kernel("fresh"),
        kernel("same", 4).replace("%f", "%value").replace("\n", " // renamed\n"),
    )
    return lambda *words, **options: warpsmith("diff", "old.ptx", "new.ptx", *words, **options)


def test_text(diff):
    assert re.sub(" +", " ", diff().stdout).splitlines() == [
        "changed sm_80 edited code only",
        "added sm_80 fresh",
        "changed sm_80 grown code, stack 64 -> 128",
        "removed sm_80 gone",
        "1 added, 1 removed, 2 changed, 1 unchanged",
    ]


def test_changed_only_lists_each_name_once(diff):
    assert diff("--changed-only", "--target", "sm_80,sm_86").stdout == "edited\nfresh\ngrown\n"


def test_json(diff):
    report = json.loads(diff("--json").stdout)
    assert report["changed"][1]["figures"] == {"stack": {"old": 64, "new": 128}}
    assert report["removed"] == [{"target": "sm_80", "name": "gone"}]


def test_exit_code(diff, warpsmith):
    diff("--exit-code", status=1)
    assert warpsmith("diff", "new.ptx", "new.ptx", "--exit-code", "--changed-only").stdout == ""


def test_new_namesake_does_not_disturb_a_kernel(warpsmith):
    write("old/a.ptx", kernel("k"))
    write("new/a.ptx", kernel("k"))
    write("new/b.ptx", kernel("k", 2))
    assert warpsmith("diff", "old", "new", "--changed-only").stdout == "b/k\n"
