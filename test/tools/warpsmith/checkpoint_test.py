# RUN: %pytest %s
"""`compile FOLDER`, with a script for the exporter. pretrained_test.py runs the real one."""

import os
import sys

import pytest
from commands import warpsmith
from onnx_text import parse, save


@pytest.fixture
def compile_folder(tmp_path):
    (folder := tmp_path / "checkpoint").mkdir()
    (folder / "config.json").write_text("{}")

    def run(script, *options, status=0):
        (python := tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
        python.chmod(0o700)
        command = "compile", folder, "--target", "sm_86", "-o", tmp_path / "t5.ws", *options
        environment = os.environ | {"WARPSMITH_PYTHON": str(python)}
        return warpsmith(*command, status=status, env=environment, cwd=tmp_path)

    return run


def test_each_part_gets_a_bundle(compile_folder, tmp_path):
    save(parse("m (float[n] x) => (float[n] y) { y = Neg(x) }"), tmp_path)
    script = """echo "$6 $7" > arguments
        cp model.onnx "$5/encoder.onnx" && cp model.onnx "$5/decoder.onnx"
        printf 'encoder n=2..5\\ndecoder n=3..7' > "$5/parts.txt" """
    printed = compile_folder(script, "--dim", "seq=9")
    assert (tmp_path / "arguments").read_text() == "auto seq=9\n"
    assert "n: 2..5" in printed and "n: 3..7" in printed
    assert {each.name for each in tmp_path.glob("*.ws")} == {"t5.encoder.ws", "t5.decoder.ws"}


def test_a_refusal_is_passed_on_without_the_libraries_noise(compile_folder):
    printed = compile_folder("echo noise; echo 'error: no such model'; exit 1", status=1)
    assert printed.endswith("error: no such model\n") and "noise" not in printed


def test_what_to_install_is_named(compile_folder):
    # With -S, Python sees no installed package.
    printed = compile_folder(f'exec {sys.executable} -S "$@"', status=1)
    assert "pip install torch onnxscript transformers" in printed
    printed = compile_folder(f'exec {sys.executable} -S -E "$@"', status=1)
    assert "install Warpsmith's wheel with its `transformers` extra" in printed


def test_another_folder_is_refused(tmp_path):
    assert "has no config.json" in warpsmith("compile", tmp_path, "--emit", "graph", status=1)
