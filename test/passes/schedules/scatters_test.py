# RUN: %pytest %s
"""Scatters with a reduction give NumPy's results, and the same bits in any order of the blocks."""

import numpy as np
import pytest
from simulated import Simulated

REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
NAMES = {
    "f2": "float16",
    "f4": "float",
    "f8": "double",
    "i1": "int8",
    "i8": "int64",
    "u8": "uint64",
}


def scatter(folder, reduction, type, positions, count, width=3):
    name = NAMES[type]
    inputs = f"{name}[{positions},{width}] x, int64[{count},1] at, {name}[{count},{width}] u"
    graph = f'({inputs}) => (y) {{ y = ScatterND<reduction="{reduction}">(x, at, u) }}'
    return Simulated(folder, graph)


def expected(reduction, x, at, u):
    y = x.astype(np.longdouble if x.dtype.kind == "f" else x.dtype)
    with np.errstate(all="ignore"):
        REDUCTIONS[reduction].at(y, at[:, 0], u)
        return y.astype(x.dtype)


@pytest.mark.parametrize("type", NAMES)
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_every_reduction_and_type(tmp_path, reduction, type):
    random = np.random.default_rng(0)
    if type[0] == "f":
        x, u = (random.normal(size=(rows, 3)).astype(type) for rows in (41, 200))
    else:
        limits = np.iinfo(type)
        x, u = (random.integers(limits.min, limits.max, (rows, 3), type) for rows in (41, 200))
    at = random.integers(-41, 41, (200, 1))
    y = scatter(tmp_path, reduction, type, 41, 200)(x=x, at=at, u=u)["y"]
    if type[0] == "f":
        close = {"f2": 1e-3, "f4": 3e-7, "f8": 2e-14}[type]
        np.testing.assert_allclose(y, expected(reduction, x, at, u), rtol=close, atol=close)
    else:
        np.testing.assert_array_equal(y, expected(reduction, x, at, u))


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_special_values_and_extreme_sizes(tmp_path, reduction):
    pairs = [
        *((a, b) for a in (np.inf, -np.inf, np.nan, 0, -2) for b in (np.inf, -np.inf, 3, -0.0)),
        (3e38, -3e38),
        (3e38, 3e38),
        (1e-42, 2e-42),
        (1e-30, 1e30),
    ]
    u = np.array(pairs, "f4").reshape(-1, 1)
    at = np.arange(len(u)).reshape(-1, 1) // 2
    x = np.full((len(pairs) + 1, 1), 1 if reduction == "mul" else -0.0, "f4")
    y = scatter(tmp_path, reduction, "f4", len(x), len(u), 1)(x=x, at=at, u=u)["y"]
    np.testing.assert_allclose(y, expected(reduction, x, at, u), rtol=2e-7)
    assert y[-1].tobytes() == x[-1].tobytes()


@pytest.mark.parametrize(
    ("reduction", "type", "olds", "update", "count"),
    [
        ("mul", "f4", [0, 1, -np.inf], 10, 400),
        ("mul", "f4", [np.inf, 0, 1], 0.1, 400),
        ("mul", "f8", [1e-300, 0, 1], 1e200, 2),
        ("add", "f4", [-np.inf, -3e38, 1], 3e38, 2),
    ],
)
def test_totals_may_pass_the_range(tmp_path, reduction, type, olds, update, count):
    x, u, at = np.array([olds], type), np.full((count, 3), update, type), np.zeros((count, 1), int)
    y = scatter(tmp_path, reduction, type, 1, count)(x=x, at=at, u=u)["y"]
    np.testing.assert_allclose(y, expected(reduction, x, at, u), rtol=1e-6)


@pytest.mark.parametrize("reduction", ["add", "mul"])
def test_the_order_of_the_updates_changes_no_bit(tmp_path, reduction):
    random = np.random.default_rng(1)
    x, at = np.ones((2, 3), "f4"), random.integers(0, 2, (3000, 1))
    u = np.exp(random.normal(0, 0.1, (3000, 3))).astype("f4")
    model = scatter(tmp_path, reduction, "f4", "m", "n")
    y = model(x=x, at=at, u=u)["y"]
    np.testing.assert_allclose(y, expected(reduction, x, at, u), rtol=2e-7)
    assert model(x=x, at=at[::-1], u=u[::-1])["y"].tobytes() == y.tobytes()
    assert model(x=x, at=at[:0], u=u[:0])["y"].tobytes() == x.tobytes()


@pytest.mark.parametrize("reduction", ["add", "mul"])
def test_few_updates_of_a_large_tensor_keep_few_totals(tmp_path, reduction):
    random = np.random.default_rng(2)
    x, u = (random.normal(size=(rows, 64)).astype("f4") for rows in (16384, 90))
    at = random.choice([0, 7, 16383, -2], (90, 1))
    model = scatter(tmp_path, reduction, "f4", 16384, 90, 64)
    assert "[16384, 64] x i64" not in model.emit("fused")
    y = model(x=x, at=at, u=u)["y"]
    np.testing.assert_allclose(y, expected(reduction, x, at, u), rtol=1e-6, atol=1e-6)
