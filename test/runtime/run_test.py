# RUN: %pytest %s
"""`warpsmith run` on the simulator.

Inputs/format-1.ws computes y = 2 * x + ids. Never regenerate it, or format-1-compiled.ws beside
it: every release must load them.
"""

import json
import shutil
from pathlib import Path

import commands
import numpy as np
import pytest

BUNDLE = Path(__file__).parent / "Inputs" / "format-1.ws"
X = np.arange(40, dtype=np.float32)
IDS = np.arange(40, dtype=np.int64) % 3


@pytest.fixture
def run(tmp_path):
    inputs, outputs = tmp_path / "in put", tmp_path / "größe" / "out"
    inputs.mkdir()

    def run(x=X, ids=IDS, device="sim", bundle=BUNDLE, **others):
        for name, array in {"x": x, "in%2Fids": ids, **others}.items():
            if array is not None:
                np.save(inputs / f"{name}.npy", array)
        folders = ["--inputs", inputs, "--outputs", outputs]
        done = commands.run("warpsmith", "run", bundle, "--device", device, *folders, status=None)
        assert done.returncode == (0 if outputs.exists() else 1)
        return np.load(outputs / "y%25.npy") if outputs.exists() else None, done.stderr

    return run


def test_bf16_comes_back_as_float32(run):
    y, messages = run()
    assert y.dtype == np.float32
    assert np.array_equal(y, 2 * X + IDS)
    assert messages == ""


def test_empty_tensors(run):
    y, _ = run(X[:0], IDS[:0])
    assert y.shape == (0,)


def test_other_widths_and_byte_orders_are_converted(run):
    y, messages = run(X.astype(">f8"), IDS.astype(np.int32))
    assert np.array_equal(y, 2 * X + IDS)
    assert "input 'x' was converted from f64 to f32" in messages
    assert "input 'in/ids' was converted from i32 to i64" in messages


def test_a_later_card_gets_the_ptx_and_is_told(run):
    y, messages = run(device="sim:sm_120a")
    assert np.array_equal(y, 2 * X + IDS)
    assert "the driver compiled the PTX for sm_80" in messages


def test_the_log_names_each_launch(run, monkeypatch):
    monkeypatch.setenv("WARPSMITH_LOG", "1")
    _, messages = run()
    assert "with n=40" in messages
    assert "kernel scale_add (handwritten), grid 2x1x1" in messages


@pytest.mark.parametrize(
    "arguments, words",
    [
        ({"ids": IDS[:39]}, "'in/ids' has extent 39 on axis 0, but it must be 40"),
        ({"x": X.reshape(4, 10)}, "input 'x' has rank 2"),
        ({"ids": X}, "for input 'in/ids': it holds f32, which is not converted to i64"),
        ({"x": np.full(40, 1e300)}, "element 0 is 1e+300, which does not fit in f32"),
        ({"x": X.astype(np.complex64)}, "x.npy': its type '<c8'"),
        ({"ids": None, "idz": IDS}, "lacks in%2Fids.npy for input 'in/ids'"),
        ({"ids": None, "idz": IDS}, "no input for idz.npy"),
        ({"device": "gpu"}, "'gpu' is not a device"),
        ({"bundle": BUNDLE / "manifest.json"}, "is a file, not a bundle"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(run, arguments, words):
    y, messages = run(**arguments)
    assert y is None
    assert words in messages


@pytest.mark.parametrize("name", ["manifest.json", "weights.safetensors", "sm_80/scale_add.ptx"])
def test_a_truncated_bundle_is_refused(run, tmp_path, name):
    bundle = shutil.copytree(BUNDLE, tmp_path / "copy.ws")
    (bundle / name).write_bytes((BUNDLE / name).read_bytes()[:-2])
    y, messages = run(bundle=bundle)
    assert y is None
    assert name in messages


@pytest.mark.parametrize(
    "edit, words",
    [
        (lambda arguments: arguments.pop(), "is missing"),
        (lambda arguments: arguments.append(arguments[0]), "arguments to kernel 'scale_add'"),
        (
            lambda arguments: arguments.insert(0, {"kind": "scalar", "type": "i64", "value": 0}),
            "gives 8 bytes as argument 0 of kernel 'scale_add', which takes 4",
        ),
    ],
)
def test_arguments_that_the_kernel_does_not_take_are_refused(run, tmp_path, edit, words):
    bundle = shutil.copytree(BUNDLE, tmp_path / "copy.ws")
    manifest = json.loads((bundle / "manifest.json").read_text())
    edit(manifest["targets"][0]["operations"][0]["variants"][0]["steps"][-1]["arguments"])
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    y, messages = run(bundle=bundle)
    assert y is None
    assert words in messages


@pytest.mark.parametrize("name", ["manifest.json", "weights.safetensors", "sm_80/scale_add.ptx"])
def test_a_git_lfs_pointer_in_a_bundle_is_named(run, tmp_path, name):
    bundle = shutil.copytree(BUNDLE, tmp_path / "copy.ws")
    (bundle / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\n")
    y, messages = run(bundle=bundle)
    assert y is None
    assert f"{name}' is a Git LFS pointer" in messages


def test_what_the_first_release_compiled_still_runs(tmp_path):
    """It has tensor maps, a weight and a dependent launch. Its product rotates each row."""
    x = np.random.default_rng(0).normal(size=(37, 64)).astype(np.float16)
    np.save(tmp_path / "x.npy", x)
    bundle, folders = BUNDLE.with_stem("format-1-compiled"), ["--inputs", ".", "--outputs", "out"]
    commands.warpsmith("run", bundle, "--device=sim", *folders, cwd=tmp_path)
    rotated = np.roll(x, 1, axis=1)
    assert np.array_equal(np.load(tmp_path / "out/y.npy"), rotated)
    assert np.array_equal(np.load(tmp_path / "out/most.npy")[0], rotated.max(axis=0))


def renamed_output(tmp_path, name):
    bundle = shutil.copytree(BUNDLE, tmp_path / "copy.ws")
    manifest = bundle / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"y%"', f'"{name}"'))
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "in%2Fids.npy", IDS)
    return bundle


def test_an_output_never_overwrites_an_input(tmp_path):
    bundle = renamed_output(tmp_path, "x")
    (tmp_path / "link").symlink_to(tmp_path)
    folders = ["--inputs", ".", "--outputs", "link"]
    said = commands.warpsmith("run", bundle, "--device=sim", *folders, cwd=tmp_path, status=1)
    assert "the output 'link/x.npy' is the input './x.npy'" in said
    assert np.array_equal(np.load(tmp_path / "x.npy"), X)


def test_an_output_keeps_the_permissions_of_the_last(tmp_path):
    bundle = renamed_output(tmp_path, "y")
    (tmp_path / "y.npy").touch(0o600)
    commands.warpsmith("run", bundle, "--device=sim", "--inputs=.", "--outputs=.", cwd=tmp_path)
    assert np.array_equal(np.load(tmp_path / "y.npy"), 2 * X + IDS)
    assert (tmp_path / "y.npy").stat().st_mode & 0o777 == 0o600


def test_a_file_for_an_initializer_is_refused(run):
    y, messages = run(bundle=BUNDLE.with_stem("format-2"), gain=X[:1])
    assert y is None
    assert "input 'gain' has an initializer" in messages
