# RUN: %pytest %s
"""A large scatter with a reduction sorts its updates, and never pairs each with each position."""

import numpy as np
import pytest
from onnx_text import parse, save
from oracle import evaluate, opt

import warpsmith

POSITIONS, UPDATES = 2**18 + 5, 4100
REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def draw(width, type, *index_shape):
    """A few positions get hundreds of updates, and some are counted from the end."""
    random = np.random.default_rng(0)
    at = random.integers(-POSITIONS, POSITIONS, index_shape)
    at = np.where(random.random(index_shape) < 0.5, at % 3 - 1, at)
    x, updates = (random.integers(-9, 9, (rows, width)) for rows in (POSITIONS, UPDATES))
    return x.astype(type), at, updates.astype(type)


def write(folder, node, *values):
    names = {"float32": "float"}
    inputs = ", ".join(
        f"{names.get(value.dtype.name, value.dtype.name)}{list(value.shape)} {name}"
        for name, value in zip(["x", "at", "updates"], values, strict=True)
    )
    path = save(parse(f"g ({inputs}) => (y) {{ y = {node}(x, at, updates) }}"), folder)
    assert "graph.reduce" not in opt(path)
    return path


@pytest.mark.parametrize(
    ("reduction", "type"),
    [("add", "int8"), ("mul", "int32"), ("max", "uint64"), ("min", "float32")],
)
def test_rows(tmp_path, reduction, type):
    x, at, updates = values = draw(2, type, UPDATES, 1)
    path = write(tmp_path, f'ScatterND<reduction="{reduction}">', *values)
    (y,) = evaluate(path, values, tmp_path, "--graph-simplify")
    REDUCTIONS[reduction].at(x, at[:, 0], updates)
    np.testing.assert_array_equal(y, x)


def test_elements_along_the_last_axis(tmp_path):
    x, at, updates = values = [value.T.copy() for value in draw(2, "float32", UPDATES, 2)]
    path = write(tmp_path, 'ScatterElements<axis=1, reduction="add">', *values)
    (y,) = evaluate(path, values, tmp_path, "--graph-simplify")
    np.add.at(x, ([[0], [1]], at), updates)
    np.testing.assert_array_equal(y, x)


def test_the_kernels(tmp_path):
    x, at, updates = values = draw(2, "float32", UPDATES, 1)
    updates[7, 0], updates[8, 1] = np.nan, np.inf
    bundle = warpsmith.compile(write(tmp_path, 'ScatterND<reduction="add">', *values), "sm_86")
    y = warpsmith.load(bundle, "sim")({"x": x, "at": at, "updates": updates})["y"]
    np.add.at(x, at[:, 0], updates)
    np.testing.assert_array_equal(y, x)
