# RUN: %pytest %s
"""Repeated calls replay graphs, and give the bits that separate launches give.

The simulator never reuses an address, so a node that kept an old one would fault.
"""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from simulated import Simulated

import warpsmith

LAYERS = """(int64[n] ids) => (float16[n, 64] y, {more}) {{
    x = Gather(table, ids)
    a = MatMul(x, w)  b = Softmax(a)  c = MatMul(b, w)  d = Softmax(c)  y = MatMul(d, w)
    {last}
}}"""
MODELS = {
    "noise": {"more": "float16[n, 64] z", "last": "z = RandomUniformLike(y)"},
    "found": {"more": "int64[1, ?] z", "last": "z = NonZero(ids)"},
}
RANDOM = np.random.default_rng(0)
WEIGHTS = {name: RANDOM.normal(size=(64, 64)).astype(np.float16) for name in ("table", "w")}


@pytest.fixture(scope="module", params=MODELS)
def bundle(request, tmp_path_factory):
    text, folder = LAYERS.format(**MODELS[request.param]), tmp_path_factory.mktemp("model")
    options = "--dim", "n=1..100", "--force", "wgmma-64x64x64"
    return Simulated(folder, text, *options, weights=WEIGHTS).bundle


@pytest.fixture
def models(bundle, monkeypatch):
    """One that replays and logs, and one that does neither."""
    with monkeypatch.context() as setting:
        setting.setenv("WARPSMITH_LOG", "1")
        replayed = warpsmith.load(bundle, "sim")
    monkeypatch.setenv("WARPSMITH_NO_REPLAY", "1")
    return replayed, warpsmith.load(bundle, "sim")


def assert_same(ours, expected):
    for name, value in expected.items():
        np.testing.assert_array_equal(ours[name], value, strict=True)


def test_addresses_shapes_and_seeds_may_change(models, capfd):
    for rows in [3] * 14 + list(RANDOM.integers(1, 100, 10)):
        inputs = {"ids": RANDOM.integers(0, 64, rows)}
        assert_same(*(model(inputs) for model in models))
    graphs = re.findall(r"(\w+) graph of", capfd.readouterr().err)
    assert graphs[:12] == ["new", "kept", "kept"] * 4


def test_a_replay_reports_its_fault_and_recovers(models):
    good = {"ids": np.int64([1, 0, 2])}
    for _ in range(4):
        assert_same(*(model(good) for model in models))
    for model in models:
        with pytest.raises(warpsmith.FaultError, match=r"77[^(]*$"):
            model({"ids": np.int64([1, 77, 2])})
    assert_same(*(model(good) for model in models))


def test_threads_get_their_own_results(models):
    replayed, plain = models
    inputs = [{"ids": np.full(3, row)} for row in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for ours, given in zip(pool.map(replayed, inputs), inputs, strict=True):
            np.testing.assert_array_equal(ours["y"], plain(given)["y"])
