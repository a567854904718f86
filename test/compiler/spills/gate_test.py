# RUN: %pytest %s
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from kernels import kernel, local_array, write

CHECK = ("spills", "check", "src", "--tables", "pins")
PIN = ("spills", "pin", "src", "--tables", "pins")


def table():
    (path,) = Path("pins").glob("sm_80.*")
    return path


def row(name):
    (line,) = [line for line in table().read_text().splitlines() if line.startswith(name + "\t")]
    return line.split("\t")


def edit(old, new):
    text = table().read_text()
    assert old in text
    table().write_text(text.replace(old, new))


def build(hot=48, array=64, more=()):
    write("src/a.ptx", kernel("clean"), kernel("hot", hot), local_array("lookup", array), *more)


@pytest.fixture
def pinned(warpsmith):
    build()
    warpsmith(*PIN, "--reason", "first")
    return warpsmith


def test_pinned_kernels_pass(pinned):
    assert row("clean") == ["clean", "0", "0", "0", "none"]
    assert int(row("hot")[1]) > 0
    assert row("lookup")[:5] == ["lookup", "0", "0", "64", "none"]
    assert re.fullmatch(r"# PIN\(\d{4}-\d\d-\d\d\): first", row("hot")[5])
    assert pinned(*CHECK).stdout.endswith(
        "jit_local not measured: 3 equal, 0 above, 0 below, 0 unpinned, 0 stale, "
        "0 without a reason: PASS\n"
    )


@pytest.mark.parametrize(("live", "array", "verdict"), [(64, 128, "ABOVE"), (40, 32, "BELOW")])
def test_any_movement_fails(pinned, live, array, verdict):
    build(live, array)
    report = pinned(*CHECK, status=1).stdout
    assert re.search(rf"^hot spill=\d+ pinned={row('hot')[1]} {verdict}$", report, re.M)
    assert f"\nlookup stack={array} pinned=64 {verdict}\n" in report
    assert "lookup spill" not in report
    assert report.endswith("FAIL\n")


def test_unpinned_and_stale(pinned):
    write("src/a.ptx", kernel("fresh"), kernel("hot", 48), local_array("lookup", 64))
    lines = pinned(*CHECK, status=1).stdout.splitlines()
    assert lines[:2] == ["fresh spill=0 unpinned", "clean pinned=0 stale"]
    assert "2 equal, 0 above, 0 below, 1 unpinned, 1 stale" in lines[2]


def test_partial_leaves_other_rows_alone(pinned):
    before = table().read_text()
    write("src/a.ptx", kernel("clean"))
    pinned(*CHECK, "--partial")
    pinned(*PIN, "--partial")
    assert table().read_text() == before
    assert re.search(r"hot removed  # PIN\(.*\): first", pinned(*PIN).stdout)


@pytest.mark.parametrize(
    "comment", ["", "known", "PIN(2026-02-30): no such day", "PIN(2026-01-01):", "PIN(soon): x"]
)
def test_non_zero_row_needs_a_dated_reason(pinned, comment):
    edit("\t".join(row("lookup")), "lookup\t0\t0\t64\tnone\t" + comment)
    report = pinned(*CHECK, status=1).stdout
    assert "lookup spill=0 stack=64 needs a `PIN(YYYY-MM-DD): reason` comment" in report


def test_pin_without_a_reason_writes_nothing(pinned):
    before = table().read_text()
    build(hot=64)
    refusal = pinned(*PIN, "--target", "sm_86,sm_80", "--reason", " ", status=1).stderr
    assert "--reason" in refusal
    assert [path.read_text() for path in Path("pins").iterdir()] == [before]


def test_pin_rewrites_only_what_moved(pinned):
    edit("clean\t0\t0\t0\tnone", "# The baseline.\nclean   0 0 0 none  keep me")
    before = table().read_text().splitlines()
    build(hot=64, more=[kernel("extra")])
    pinned(*PIN, "--reason", "wider\ttile\n")
    after = table().read_text().splitlines()
    assert [line.split()[0] for line in after if line not in before] == ["extra", "hot"]
    assert [line.split()[0] for line in before if line not in after] == ["hot"]
    assert row("hot")[5].endswith("): wider tile")
    pinned(*CHECK)

    build(hot=1, more=[kernel("extra")])
    pinned(*PIN)
    assert row("hot") == ["hot", "0", "0", "0", "none"]


def quoted(text):
    return "".join('"' + line.replace("\t", '"\t"') + '"\n' for line in text.splitlines())


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\t", "    ").rstrip(),
        lambda text: text.replace("\n", "\t\t\n\n"),
        lambda text: text.replace("\t64\t", "\t64.0\t"),
        quoted,
    ],
)
def test_resaved_tables_read_the_same(pinned, resave):
    saved = resave(table().read_text()).encode()
    table().write_bytes(saved)
    pinned(*CHECK)
    pinned(*PIN)
    assert table().read_bytes() == saved


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format 2", "format 3", ":1: the table has format 3"),
        ("spill_loads", "loads", ":2: expected the header"),
        ("clean\t0", "clean\t1.000", ":3: spill is '1.000'"),
        ("clean\t0", "clean\t-4", ":3: spill is '-4'"),
        ("clean\t0\t0\t0\tnone", "clean\t0", ":3: the row has no value for spill_loads"),
        ("clean\t0", "clean\t", "not a whole number of bytes; an empty cell"),
        ("clean", "hot", ":4: hot already has a row, on line 3"),
        ("clean", "<<<<<<< HEAD\nclean", ":3: the table has an unresolved merge conflict"),
    ],
)
def test_malformed_table_is_refused_and_kept(pinned, old, new, message):
    edit(old, new)
    damaged = table().read_text()
    assert message in pinned(*CHECK, status=1).stderr
    assert message in pinned(*PIN, "--reason", "again", status=1).stderr
    assert table().read_text() == damaged


def test_missing_table_lists_those_that_exist(pinned):
    table().rename("pins/sm_80.ptxas-11.8.89.tsv")
    refusal = pinned(*CHECK, status=1).stderr
    assert "'pins' has no table for sm_80 with ptxas" in refusal
    assert "With ptxas 11.8.89 it has sm_80." in refusal
    assert "warpsmith spills pin INPUT... --target sm_80 --tables pins" in refusal


def test_namesake_in_another_file_keeps_the_pin(pinned):
    write("src/b c.ptx", kernel("hot"))
    assert pinned(*CHECK, status=1).stdout.startswith("b_c/hot spill=0 unpinned\nsm_80")
    pinned(*PIN)
    assert row("a/hot")[5].endswith("first")
    write("cache/1f3c/hot.ptx", kernel("hot"))
    pinned(*PIN, "cache")
    assert row("src/a/hot")[5].endswith("first")
    assert row("cache/1f3c/hot")[1] == "0"


def test_builds_for_several_targets_are_one_kernel(warpsmith):
    write("src/gemm.sm_80.ptx", kernel("gemm", 48))
    write("src/gemm.sm_90a.ptx", kernel("gemm"), target="sm_90a")
    report = warpsmith(*PIN, "--target", "sm_86,sm_90a", "--reason", "x").stdout
    assert re.match(
        r"gemm spill=[1-9].* remarks=from-compute_80 added\nsm_86.*\ngemm spill=0 added\nsm_90a",
        report,
    )


def test_rejected_file_fails_the_gate(pinned):
    write("src/cut.ptx", kernel("cut")[:-10])
    assert "rejected src/cut.ptx" in pinned(*CHECK, status=1).stderr


def test_remarks_are_gated(warpsmith):
    body = (
        "{ .shared .b32 s; setmaxnreg.dec.sync.aligned.u32 40; st.volatile.shared.b32 [s], 1; }\n"
    )
    write("src/a.ptx", f".entry roles() .maxnreg 64 {body}", kernel("other"), target="sm_90a")
    warpsmith(*PIN)
    write("src/a.ptx", f".entry roles() {body}", kernel("other"), target="sm_90a")
    report = warpsmith(*CHECK, status=1).stdout
    assert report.startswith("roles remarks=C7508 pinned=none ABOVE\n  C7508: ")


def test_jit_local_is_keyed_by_card(pinned):
    pinned(*PIN, cards="9.0", MOCK_LOCAL_BYTES="0")
    pinned(*PIN, "--reason", "driver", cards="8.6", MOCK_LOCAL_BYTES="16")
    assert row("entry")[5:] == ["jit_local@9.0", "jit_local@8.6", "comment"]
    assert row("clean")[5:7] == ["0", "16"]
    assert row("hot")[7].endswith("first")

    report = pinned(*CHECK, cards="9.0", MOCK_LOCAL_BYTES="8", status=1).stdout
    assert "clean jit_local@9.0=8 pinned=0 ABOVE" in report
    assert "no column jit_local@12.0" in pinned(*CHECK, cards="12.0", MOCK_LOCAL_BYTES="8").stderr

    # Without a card, the figures stay where the kernel did, and become unmeasured where it moved.
    build(hot=64)
    pinned(*PIN, "--reason", "moved")
    assert row("clean")[5:7] == ["0", "16"]
    assert row("hot")[5:7] == ["-", "-"]


def test_named_card_must_measure(pinned):
    assert "NO_DEVICE" in pinned(*CHECK, "--device", "0", status=1).stderr
    broken = {"cards": "9.0", "MOCK_LOCAL_BYTES": "broken"}
    assert "for Mock 0 failed" in pinned(*CHECK, "--device", "0", status=1, **broken).stderr
    assert "jit_local is not fully measured" in pinned(*CHECK, **broken).stderr


def test_concurrent_partial_pins_lose_no_rows(warpsmith):
    names = [f"k{i:02}" for i in range(12)]
    for name in names:
        write(f"{name}.ptx", kernel(name))
    # A long table keeps each run between its reading and its writing for a while.
    warpsmith("spills", "pin", "k00.ptx", "--tables", "pins")
    edit("k00\t", "".join(f"a{i}\t0\t0\t0\tnone\n" for i in range(20000)) + "k00\t")

    def pin(name):
        warpsmith("spills", "pin", f"{name}.ptx", "--tables", "pins", "--partial")

    with ThreadPoolExecutor(len(names)) as runs:
        list(runs.map(pin, names))
    assert re.findall(r"^k\d+", table().read_text(), re.M) == names


def test_refused_first_pin_leaves_no_folder(warpsmith):
    build()
    warpsmith(*PIN, status=1)
    assert not Path("pins").exists()


def test_many_stale_rows_go_and_their_comment_lines_stay(pinned):
    before = table().read_text()
    edit("hot\t", "# Gone.\n" + "".join(f"d{i}/k\t0\t0\t0\tnone\n" for i in range(50000)) + "hot\t")
    assert "50000 rows changed" in pinned(*PIN).stdout
    assert table().read_text() == before.replace("hot\t", "# Gone.\nhot\t")


def test_names_stay_text(warpsmith):
    for stem in ["=1+1", "+a", "-b", "@c", "'=d", "'e", '"f\t=g']:
        write(f"src/{stem}.ptx", kernel("k"))
    warpsmith(*PIN)
    cells = {line.split("\t")[0] for line in table().read_text().splitlines()[2:]}
    assert cells == {"'=1+1/k", "'+a/k", "'-b/k", "'@c/k", "''=d/k", "'e/k", "_f_=g/k"}
    assert "7 equal" in warpsmith(*CHECK).stdout

    # The first release wrote no apostrophe.
    edit("'=1+1", "=1+1")
    warpsmith(*CHECK)
    write("src/more.ptx", kernel("more"))
    warpsmith(*PIN)
    assert row("'=1+1/k")
