# RUN: %pytest %s
"""A model that changes under its compile, or a lack of memory, is a refusal that leaves nothing."""

import os
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from commands import run
from onnx_text import parse

COMPILE = ["warpsmith", "compile", "model.onnx", "--target", "sm_80", "-o", "work/model.ws"]
MIB = 2**20


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Whatever a compile writes goes into `work`."""
    monkeypatch.chdir(tmp_path)
    os.mkdir("work")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "work"))
    monkeypatch.setenv("WARPSMITH_NO_CACHE", "1")


def write_model(is_external):
    weights = {"w": np.arange(MIB, dtype=np.float32)}
    model = parse(f"g (float[{MIB}] x) => (y) {{ y = Add(x, w) }}", weights=weights)
    onnx.save(model, "model.onnx", save_as_external_data=is_external, location="weights.bin")


def ptxas_that_first(script):
    """A toolkit whose ptxas runs a script before it assembles. The model needs no libdevice."""
    for name in ("bin", "nvvm/libdevice"):
        os.makedirs(f"toolkit/{name}")
    Path("toolkit/nvvm/libdevice/libdevice.10.bc").touch()
    Path("toolkit/bin/ptxas").write_text(f"""#!/bin/sh
        [ "$1" = --version ] || {{ {script}; }}
        exec {shutil.which("ptxas")} "$@"
        """)
    Path("toolkit/bin/ptxas").chmod(0o755)
    return ["--ptxas", "toolkit"]


@pytest.mark.parametrize("file", ["model.onnx", "weights.bin"])
@pytest.mark.parametrize(
    "change",
    [
        "truncate -s 100 $f",
        "printf 1234 | dd of=$f bs=1 seek=9000 conv=notrunc; touch -r before $f",
        "mv before $f",
    ],
)
def test_a_file_that_changes_is_refused(file, change):
    write_model(is_external=file == "weights.bin")
    shutil.copy2(file, "before")
    done = run(*COMPILE, *ptxas_that_first(f"f={file}; {change}"), status=1)
    assert done.stderr.count(f"'{file}' changed while it was being read") == 1
    assert os.listdir("work") == []


def test_printed_text_is_disowned_too():
    write_model(is_external=True)
    done = run(*COMPILE[:5], "--emit", "ptx", *ptxas_that_first(": > weights.bin"), status=1)
    assert "'weights.bin' changed" in done.stderr


def within(mebibytes, *command):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (mebibytes * MIB,) * 2)

    return subprocess.run(command, capture_output=True, text=True, preexec_fn=limit)


def test_running_out_of_memory_at_any_point():
    text = "g (float16[n, 64] x, float16[64, 64] w) => (y) { p = MatMul(x, w) y = Erf(p) }"
    onnx.save(parse(text), "model.onnx")
    limits = range(64, 2048, 4)
    least = next((n for n in limits if within(n, "warpsmith", "--version").returncode == 0), None)
    if least is None:
        pytest.skip("a sanitizer reserves more than any of these limits")
    said = []
    for limit in range(least, least + 96, 6):
        done = within(limit, *COMPILE, "--dim", "n=64")
        if done.returncode == 0:
            break
        assert done.returncode == 1, done.stderr
        assert "memory" in done.stderr.lower()
        assert os.listdir("work") == []
        said.append(done.stderr)
    assert any("out of memory: this process is limited to" in text for text in said)
