"""Imports and evaluates models through warpsmith-opt."""

import numpy as np
from commands import run


class Refused(Exception):
    pass


def opt(path, *passes, dims=()):
    """The imported model after `passes`, as text."""
    options = " ".join([f"path={{{path}}}", *(f"dim={dim}" for dim in dims)])
    quiet = ["--mlir-elide-resource-strings-if-larger=0", "--mlir-print-op-on-diagnostic=false"]
    command = ["warpsmith-opt", "/dev/null", f"--import-model={options}", *passes, *quiet]
    done = run(*command, status=None, errors="replace")
    assert done.returncode in (0, 1), done.stderr
    if done.returncode:
        raise Refused(done.stderr)
    return done.stdout


def evaluate(path, inputs, folder, *passes):
    for index, value in enumerate(inputs):
        np.save(folder / f"{index}.npy", value)
    outputs = folder / "outputs"
    opt(path, *passes, f"--evaluate-model=inputs={{{folder}}} outputs={{{outputs}}}")
    return [np.load(outputs / f"{index}.npy") for index in range(len(list(outputs.iterdir())))]


def assert_close(actual, expected, tolerance=1e-4):
    assert [a.shape for a in actual] == [np.shape(e) for e in expected]
    for a, e in zip(actual, expected, strict=True):
        if a.dtype.kind == "f":
            np.testing.assert_allclose(a, np.asarray(e, float), rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(a, e)
