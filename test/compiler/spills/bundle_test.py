# RUN: %pytest %s
"""The commands on a bundle made by hand, whose output does not move with the compiler's kernels."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import commands
import pytest
from kernels import kernel, write

ZERO, ONE, SEQ, EIGHT, IS_SHORT = range(5)
EXPRESSIONS = [["const", 0], ["const", 1], ["symbol", 0], ["const", 8], ["le", SEQ, EIGHT]]


def kernel_record(folder, name, shared):
    write(folder / f"{name}.ptx", kernel(name), target=folder.name)
    commands.run("ptxas", "-arch=sm_80", folder / f"{name}.ptx", "-o", folder / f"{name}.cubin")
    used = {"registers": 168, "spill_stores": 0, "spill_loads": 0, "stack": 0, "static_shared": 0}
    return {
        f"{kind}_sha256": hashlib.sha256((folder / f"{name}.{kind}").read_bytes()).hexdigest()
        for kind in ("cubin", "ptx")
    } | {
        **{"name": name, "op_kind": "matmul", "candidate": "tiled", "tier": "portable", "mma": ""},
        **{"block_size": 128, "dynamic_shared": shared, "cluster_size": 1},
        "resources": used | {"remarks": []},
    }


def variant(guard, index):
    launch = {"kernel": index, "grid": [SEQ, ONE, ONE], "dependent": False, "arguments": []}
    return {"guard": guard, "steps": [{"kind": "launch"} | launch]}


def write_bundle(name, shared=65536):
    folder = Path(name)
    variants = [variant(IS_SHORT, 0), variant(ONE, 1)]
    kernels = [kernel_record(folder / "sm_80", name, shared) for name in ("short", "long")]
    operation = {"name": "fc", "source_nodes": ["/fc/MatMul\x1b[2J"], "variants": variants}
    plan = {"target": "sm_80", "kernels": kernels, "workspace_bytes": ZERO}
    tensor = {"type": "f16", "shape": [SEQ, EIGHT], "strides": [], "alignment": 16}
    manifest = {
        **{
            "format": "warpsmith-bundle",
            "version": 1,
            "producer": "hand",
            "ptxas_version": "12.0.1",
        },
        **{"expressions": EXPRESSIONS, "constraints": [], "weights": []},
        "symbols": [{"name": "seq", "min": 1, "max": 512}],
        "inputs": [{"name": "x"} | tensor],
        "outputs": [{"name": "y"} | tensor],
        "targets": [plan | {"operations": [operation]}],
    }
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (folder / "weights.safetensors").write_bytes((8).to_bytes(8, "little") + b"{}      ")


@pytest.fixture
def bundled(warpsmith):
    write_bundle("m.ws")
    return warpsmith


def test_inspect_needs_no_ptxas(bundled):
    text = bundled("inspect", "--plan", "m.ws/", WARPSMITH_PTXAS="nowhere").stdout
    assert [" ".join(line.split()) for line in text.splitlines() if line] == [
        "bundle by hand",
        "symbol seq 1..512",
        "input x f16[seq, 8]",
        "output y f16[seq, 8]",
        "weights 0 0 bytes",
        "sm_80, ptxas 12.0.1, from machine code",
        "workspace bytes: 0",
        r"1. fc (from /fc/MatMul\x1b[2J)",
        "when seq <= 8",
        "launch short, grid [seq, 1, 1]",
        "otherwise",
        "launch long, grid [seq, 1, 1]",
        "kernel op-kind schedule mma threads registers spills stack shared blocks/SM jit_local",
        "long matmul tiled none 128 8 0 0 65536 2 -",
        "short matmul tiled none 128 8 0 0 65536 2 -",
    ]


def test_inspect_json(bundled):
    report = json.loads(bundled("inspect", "m.ws", "--json").stdout)
    assert report["inputs"] == [{"name": "x", "type": "f16", "shape": ["seq", 8]}]
    (target,) = report["targets"]
    assert [way["when"] for way in target["operations"][0]["variants"]] == ["seq <= 8", 1]
    assert target["kernels"][0]["op_kind"] == "matmul"


@pytest.mark.parametrize("file", ["sm_80/long.cubin", "sm_80/long.ptx", "weights.safetensors"])
def test_inspect_refuses_a_damaged_file(bundled, file):
    Path("m.ws", file).write_text("damaged")
    assert file in bundled("inspect", "m.ws", status=1).stderr


def test_pins_are_keyed_by_the_bundles_ptxas(bundled):
    bundled("spills", "pin", ".", "--tables", "pins")
    assert Path("pins/sm_80.ptxas-12.0.1.tsv").exists()
    write("loose.ptx", kernel("loose"))
    bundled("spills", "pin", ".", "--tables", "pins")
    assert len(list(Path("pins").iterdir())) == 2
    assert bundled("spills", "check", ".", "--tables", "pins").stdout.count("PASS") == 2


@pytest.mark.parametrize("words", [(), ("--target", "sm_80"), ("--kernel", "o")])
@pytest.mark.parametrize(("kept", "gone"), [("m.ws", "loose"), ("loose.ptx", "long")])
def test_all_kernels_of_one_ptxas_vanish(bundled, kept, gone, words):
    write("loose.ptx", kernel("loose"))
    bundled("spills", "pin", ".", "--tables", "pins")
    check = ("spills", "check", kept, "--tables", "pins", *words)
    line = f"such as {gone}, and the inputs have none from that ptxas"
    assert f"{line}: FAIL" in bundled(*check, status=1).stdout
    bundled(*check, "--partial")
    assert line in bundled("spills", "pin", *check[2:]).stderr
    bundled(*check, status=1)


def test_another_toolchains_table_is_left_alone(bundled):
    """Even if that toolchain builds a kernel that this one does not."""
    write("loose.ptx", kernel("long"))
    for build in ("m.ws", "loose.ptx"):
        bundled("spills", "pin", build, "--tables", "pins")
    for build in ("m.ws", "loose.ptx"):
        bundled("spills", "check", build, "--tables", "pins")


def test_other_targets_are_assembled_from_the_ptx(bundled):
    report = bundled("spills", "compare", "m.ws", "--target", "sm_80,sm_86", "--json").stdout
    recorded, assembled = json.loads(report)["kernels"][0]["cells"]
    assert (recorded["read_from"], recorded["blocks_per_sm"]) == ("cubin", 2)
    assert (assembled["read_from"], assembled["blocks_per_sm"]) == ("ptx", 1)


def test_diff_sees_a_new_launch_configuration(bundled):
    write_bundle("new.ws", shared=1024)
    report = bundled("diff", "m.ws", "new.ws").stdout
    assert re.search(r"long +dynamic_shared 65536 -> 1024, blocks_per_sm 2 -> 16\n", report)


def with_edit(name, edit, source="m.ws"):
    shutil.copytree(source, name)
    path = Path(name, "manifest.json")
    manifest = json.loads(path.read_text())
    edit(manifest)
    path.write_text(json.dumps(manifest))


def first_variant(manifest):
    return manifest["targets"][0]["operations"][0]["variants"][0]


@pytest.mark.parametrize(
    ("edit", "line", "retest"),
    [
        (lambda m: m["symbols"][0].update(max=256), "range: 1..512 -> 1..256", []),
        (lambda m: m["outputs"][0].update(name="z"), "removed  output y", []),
        (lambda m: m["inputs"][0].update(type="bf16"), "type: f16 -> bf16", []),
        (lambda m: m["targets"][0].update(workspace_bytes=EIGHT), "bytes: 0 -> 8", []),
        (
            lambda m: m["expressions"].__setitem__(IS_SHORT, ["le", SEQ, ONE]),
            "variant 1 guard: seq <= 8 -> seq <= 1",
            ["long", "short"],
        ),
        (
            lambda m: first_variant(m)["steps"][0].update(grid=[EIGHT, ONE, ONE]),
            "variant 1 step 1 grid: [seq, 1, 1] -> [8, 1, 1]",
            ["long", "short"],
        ),
    ],
)
def test_diff_sees_the_interface_and_the_plan(bundled, edit, line, retest):
    with_edit("new.ws", edit)
    report = bundled("diff", "m.ws", "new.ws", "--exit-code", status=1).stdout
    assert report.startswith("0 added, 0 removed, 0 changed, 2 unchanged\n")
    assert line in map(str.strip, report.splitlines())
    assert bundled("diff", "m.ws", "new.ws", "--changed-only").stdout.split() == retest


def test_diff_ignores_numbering_and_explanations(bundled):
    def renumber(manifest):
        manifest["expressions"].append(["le", SEQ, EIGHT])
        first_variant(manifest)["guard"] = len(EXPRESSIONS)
        manifest["producer"] = "another"

    with_edit("new.ws", renumber)
    bundled("diff", "m.ws", "new.ws", "--exit-code")


def test_diff_sees_to_the_end_of_a_long_expression(bundled):
    def ending_in(last):
        def edit(manifest):
            table = manifest["expressions"]
            table.append(["add", SEQ, ONE])
            table += [["max", len(table) - 1 + i, len(table) - 1 + i] for i in range(12)]
            table.append(["add", len(table) - 1, last])
            first_variant(manifest)["steps"][0]["grid"][0] = len(table) - 1

        return edit

    with_edit("a.ws", ending_in(ONE))
    with_edit("b.ws", ending_in(EIGHT))
    assert "step 1 grid" in bundled("diff", "a.ws", "b.ws").stdout


def test_diff_pairs_the_bundles_of_folders(bundled):
    for name in ("old/a.ws", "old/b.ws", "new/a.ws"):
        write_bundle(name)
    with_edit("new/b.ws", lambda m: m["symbols"][0].update(min=2))
    assert json.loads(bundled("diff", "old", "new/", "--json").stdout)["interface"] == [
        {"change": "changed", "bundle": "b.ws", "target": None, "name": "symbol seq"}
        | {"fields": {"range": {"old": "1..512", "new": "2..512"}}}
    ]
