# RUN: %pytest %s
"""Kernels that nvcc compiled give the right answers, in any order of warps."""

import numpy as np
import pytest
from simulated_card import INPUTS, mutate, run

PTX = (INPUTS / "nvcc_kernels.ptx").read_text()


def matmul_is_right(ptx):
    m, n, k = 37, 21, 50
    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 9, shape).astype("f") for shape in [(m, k), (k, n)])
    c = np.zeros((m, n), "f")
    run(ptx, a, b, c, m, n, k, name="matmul", target="sm_80", grid=(2, 3), block=(16, 16))
    return np.array_equal(c, a @ b)


@pytest.mark.parametrize("seed", range(3))
def test_tiled_matmul(seed, monkeypatch):
    monkeypatch.setenv("WARPSMITH_SIM_SEED", str(seed))
    assert matmul_is_right(PTX)


def test_matmul_without_its_barriers_goes_wrong():
    assert not matmul_is_right(mutate(PTX, r"bar.sync\s+0;", ""))


def test_reduction():
    values, total = np.arange(-500, 2503, dtype="i"), np.zeros(1, "i")
    run(PTX, values, total, len(values), name="reduce", target="sm_86", grid=3, block=160)
    assert total[0] == values.sum()


def test_calls_tables_and_libdevice():
    index = np.arange(40)
    x = (1.7 * 9.0**index).astype("f")
    weights = np.array([0.5, -2, 3])
    expected = weights[index % 3] * np.sin(x.astype("d")) + index % 2 * 3 * np.sin(
        np.exp(index / 8)
    )
    run(PTX, x, name="waves", block=40)
    np.testing.assert_allclose(x, expected, atol=1e-4)
