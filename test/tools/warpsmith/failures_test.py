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
INSPECT = ["warpsmith", "inspect", "модель.ws"]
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


@pytest.fixture
def toolkit_that(tmp_path_factory, monkeypatch):
    """Makes a toolkit whose ptxas runs a script. The model needs nothing from its libdevice."""

    def make(script):
        monkeypatch.setenv("WARPSMITH_NO_CACHE", "1")
        toolkit = tmp_path_factory.mktemp("toolkit")
        for folder in ("bin", "nvvm/libdevice"):
            (toolkit / folder).mkdir(parents=True)
        (toolkit / "nvvm/libdevice/libdevice.10.bc").touch()
        (toolkit / "bin/ptxas").write_text(f"""#!/bin/sh
            [ "$1" = --version ] && exec echo release 13.0, V13.0.88
            {script}""")
        (toolkit / "bin/ptxas").chmod(0o755)
        return toolkit

    return make


def test_compiling_on_a_full_disk():
    before = contents()
    done = fail_on_small_disk(COMPILE, 100)
    assert "File too large" in done.stderr
    assert contents() == before


@pytest.mark.parametrize("command", [COMPILE, INSPECT])
def test_a_cubin_that_ptxas_cut_short_is_refused(command, toolkit_that):
    # When the disk fills during its last write, ptxas reports success.
    toolkit = toolkit_that("""for output; do :; done
        head -c -1 модель.ws/sm_80/"$(ls модель.ws/sm_80 | head -n 1)" > "$output"
        """)
    done = run(*command, "--ptxas", toolkit, status=1)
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


def test_a_ptxas_that_is_killed(toolkit_that):
    before = contents()
    done = run(*COMPILE, "--ptxas", toolkit_that("kill -KILL $$"), status=1)
    assert "ptxas was killed by signal 9" in done.stderr
    assert contents() == before


@pytest.mark.parametrize("command", [COMPILE, INSPECT])
@pytest.mark.parametrize("interrupt", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
def test_an_interrupt(interrupt, command, toolkit_that):
    toolkit = toolkit_that('touch "$0.started"; while echo; do sleep 0.1; done')
    before = contents()
    compiler = subprocess.Popen(
        [*command, "--ptxas", toolkit], preexec_fn=lambda: signal.signal(interrupt, signal.SIG_DFL)
    )
    while compiler.poll() is None and not (toolkit / "bin/ptxas.started").exists():
        time.sleep(0.02)
    assert contents() != before
    compiler.send_signal(interrupt)
    assert compiler.wait() == -interrupt
    assert contents() == before
