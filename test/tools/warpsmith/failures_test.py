# RUN: %pytest %s
"""A full disk or an interrupt leaves the previous output whole, and nothing else behind."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from commands import run
from onnx_text import parse, save

MODEL = """
    g (float[4] x, float[8192] wide) => (float[4] small, float[8192] large) {
        small = Neg(x)  large = Neg(wide)
    }"""
COMPILE = ["warpsmith", "compile", "größe 1.onnx", "--target", "sm_80", "-o", "модель.ws"]
RUN = ["warpsmith", "run", "модель.ws", "--device", "sim", "--inputs", "in", "--outputs", "out"]


def write_inputs(value):
    for name, size in {"x": 4, "wide": 8192}.items():
        np.save(f"in/{name}.npy", np.full(size, value, "f4"))


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def fail_on_small_disk(command, size):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return run(*command, status=1, preexec_fn=limit)


@pytest.fixture(autouse=True)
def earlier_outputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    save(parse(MODEL), tmp_path, COMPILE[2])
    os.mkdir("in")
    write_inputs(1)
    run(*COMPILE)
    run(*RUN)


def test_compiling_on_a_full_disk():
    before = contents()
    done = fail_on_small_disk(COMPILE, 100)
    assert "File too large" in done.stderr
    assert contents() == before


def test_a_cubin_that_ptxas_cut_short_is_refused(tmp_path_factory, monkeypatch):
    # When the disk fills during its last write, ptxas reports success.
    toolkit = tmp_path_factory.mktemp("toolkit")
    (toolkit / "ptxas").write_text("""#!/bin/sh
        [ "$1" = --version ] && exec echo release 13.0, V13.0.88
        for output; do :; done
        head -c -1 модель.ws/sm_80/"$(ls модель.ws/sm_80 | head -n 1)" > "$output"
        """)
    (toolkit / "ptxas").chmod(0o755)
    monkeypatch.setenv("WARPSMITH_NO_CACHE", "1")
    done = run("warpsmith", "inspect", "модель.ws", "--ptxas", toolkit, status=1)
    assert "could not write the whole cubin" in done.stderr


@pytest.mark.parametrize("name", ["small.npy", "large.npy"])
def test_a_folder_in_the_way_of_one_output(name):
    write_inputs(2)
    os.remove(f"out/{name}")
    os.mkdir(f"out/{name}")
    before = contents()
    done = run(*RUN, status=1)
    assert f"{name}' is a folder" in done.stderr
    assert contents() == before


def test_a_run_writes_all_of_its_outputs_or_none():
    write_inputs(2)
    before = contents()
    done = fail_on_small_disk(RUN, 1000)
    assert "were not written to 'out'" in done.stderr
    assert contents() == before


@pytest.mark.parametrize("command", [["warpsmith", "targets"], [*COMPILE[:5], "--emit", "ptx"]])
def test_standard_output_on_a_full_disk(command):
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "No space left" in done.stderr


@pytest.mark.parametrize("interrupt", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
def test_an_interrupt(interrupt, tmp_path_factory, monkeypatch):
    # This ptxas says when it has started to assemble, and then never finishes.
    toolkit = tmp_path_factory.mktemp("toolkit")
    (toolkit / "ptxas").write_text(f"""#!/bin/sh
        [ "$1" = --version ] && exec echo release 13.0, V13.0.88
        touch {toolkit}/started; while echo; do sleep 0.1; done""")
    (toolkit / "ptxas").chmod(0o755)
    monkeypatch.setenv("WARPSMITH_NO_CACHE", "1")

    before = contents()
    command = ["warpsmith", "inspect", "модель.ws", "--ptxas", toolkit]
    compiler = subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(interrupt, signal.SIG_DFL)
    )
    while compiler.poll() is None and not (toolkit / "started").exists():
        time.sleep(0.02)
    assert contents() != before
    compiler.send_signal(interrupt)
    assert compiler.wait() == -interrupt
    assert contents() == before
