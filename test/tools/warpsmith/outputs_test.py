# RUN: %pytest %s
"""No command's output replaces one of its inputs, or widens permissions."""

import shutil
from pathlib import Path

import numpy as np
import onnx_text
import pytest
from commands import run

ROOT = Path(__file__).parents[3]
COMPARE = "warpsmith spills compare --device=none --target=sm_80"
PRODUCT = "product.mlir --dim=m=32 --dim=n=16 --dim=k=32"
COMPILE = f"warpsmith compile {PRODUCT} --target=sm_80"
HEADER = '{"format":"warpsmith-tuning","version":1}\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "test/compiler/pipeline/Inputs/product.mlir", ".")
    shutil.copy(ROOT / "examples/candidates/thread_matmul.ptx", "own.ptx")
    shutil.copytree(ROOT / "test/runtime/Inputs/format-1.ws", "old.ws")
    shutil.copytree(ROOT / "test/compiler/ptxas/Inputs", "src")
    Path("src/k.json").write_text('{"num_warps": 4, "shared": 0}')
    Path("t.jsonl").write_text(HEADER)
    Path("soft.html").symlink_to("src/k.ptx")
    Path("hard.html").hardlink_to("src/k.ptx")


def assert_spares_all(command, cause="the input"):
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = contents()
    assert cause in run(*command.split(), status=1).stderr
    assert contents() == before


@pytest.mark.parametrize(
    "command",
    [
        f"{COMPARE} src/k.ptx -o src/k.ptx",
        f"{COMPARE} src -o soft.html",
        f"{COMPARE} src -o hard.html",
        f"{COMPARE} src -o src/k.json",
        f"{COMPARE} old.ws -o old.ws/manifest.json",
        f"{COMPARE} old.ws -o old.ws/sm_80/scale_add.cubin",
        f"{COMPARE} {PRODUCT} -o product.mlir",
        f"{COMPARE} {PRODUCT} --candidate=own.ptx -o own.ptx",
        f"{COMPARE} {PRODUCT} --tuning=t.jsonl -o t.jsonl",
        f"{COMPILE} --emit=ptx -o product.mlir",
        f"{COMPILE} --candidate=old.ws/sm_80/scale_add.ptx -o old.ws",
        "warpsmith-opt product.mlir -o product.mlir",
    ],
)
def test_an_input_is_refused_as_the_output(command):
    assert_spares_all(command)


def test_external_data_is_an_input():
    text = "g (float[2] x) => (float[2] y) { y = Add(x, w) }"
    model = onnx_text.parse(text, weights={"w": np.ones(2, np.float32)})
    (weight,) = model.graph.initializer
    weight.ClearField("raw_data")
    weight.data_location = weight.EXTERNAL
    for key, value in [("location", "old.ws/weights.safetensors"), ("length", "8")]:
        weight.external_data.add(key=key, value=value)
    onnx_text.save(model, Path())
    assert_spares_all(f"{COMPARE} model.onnx -o old.ws/weights.safetensors")
    assert_spares_all("warpsmith compile model.onnx --target=sm_80 -o old.ws")


def test_tune_replaces_only_a_tuning_file():
    assert_spares_all(f"warpsmith tune {PRODUCT} --device=sim:sm_80 -o product.mlir", "not be repl")


def test_a_failure_keeps_the_earlier_output():
    assert_spares_all("warpsmith-opt own.ptx -o t.jsonl", "error")


@pytest.mark.parametrize(
    "command",
    [
        f"{COMPARE} src -o t.jsonl",
        f"warpsmith tune {PRODUCT} --device=sim:sm_80 --breadth=1 -o t.jsonl",
        "warpsmith-opt product.mlir -o t.jsonl",
    ],
)
def test_a_private_output_stays_private(command):
    output = Path("t.jsonl")
    output.chmod(0o600)
    run(*command.split())
    assert output.read_text() != HEADER
    assert output.stat().st_mode & 0o777 == 0o600
