# RUN: %pytest %s
"""The distributions of the random operators, and what their numbers depend on."""

import numpy as np
from commands import run
from onnx_text import parse
from simulated import Simulated
from single_node import Fed, build, run_fused

COUNT = 40000


def draw(folder, op, *inputs, **attributes):
    return run_fused(*build(op, *inputs, **attributes), folder)[0]


def test_uniform(tmp_path):
    x = draw(tmp_path, "RandomUniform", shape=[COUNT], low=-1.0, high=3.0)
    assert x.min() >= -1 and x.max() < 3
    np.testing.assert_allclose(np.histogram(x, 8, (-1, 3))[0], COUNT / 8, rtol=0.05)
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 0.02


def test_normal(tmp_path):
    like = Fed(np.zeros((COUNT // 4, 4), np.int32), "n")
    x = (draw(tmp_path, "RandomNormalLike", like, dtype=1, mean=2.0, scale=3.0) - 2) / 3
    moments = [np.mean(x**power) for power in (1, 2, 3, 4)]
    np.testing.assert_allclose(moments, [0, 1, 0, 3], atol=0.06, rtol=0.03)


def test_bernoulli(tmp_path):
    chances = np.float32([0, 0.25, 0.9, 1])
    x = draw(tmp_path, "Bernoulli", Fed(np.tile(chances, (COUNT // 4, 1))), dtype=9)
    np.testing.assert_allclose(x.mean(0), chances, rtol=0.05)


def test_multinomial(tmp_path):
    logits = np.float32([[0, 1, -np.inf, 2]])
    x = draw(tmp_path, "Multinomial", Fed(logits), sample_size=COUNT)
    shares = np.bincount(x[0], minlength=4) / COUNT
    np.testing.assert_allclose(shares, np.exp(logits[0]) / np.exp(logits).sum(), rtol=0.05)


def test_numbers_differ_by_seed_node_and_round(tmp_path):
    compiled = Simulated(
        tmp_path,
        """(float[n] x) => (float[n] a, float[n] b, float[n] c, float[n] d, float[2, n] rows) {
            a = RandomNormalLike(x)
            b = RandomNormalLike(x)
            c = RandomUniformLike<seed = 1.0>(x)
            d = RandomUniformLike<seed = 1.0>(x)
            rows = Loop(two, "") <body = step(int64 i, bool go) => (bool on, float[n] row) {
                on = Identity(go)
                row = RandomUniformLike(x)
            }>
        }""",
        weights={"two": np.array(2)},
    )
    first = compiled(x=np.zeros(20, np.float32))
    assert (first["a"] != first["b"]).all() and (first["c"] == first["d"]).all()
    assert (first["rows"][0] != first["rows"][1]).all()
    for seed in (0, 2**32 - 1):
        folders = "--inputs", tmp_path / "inputs", "--outputs", tmp_path / "seeded"
        run("warpsmith", "run", compiled.bundle, "--device", "sim", "--seed", str(seed), *folders)
        for name, value in first.items():
            assert ((np.load(tmp_path / f"seeded/{name}.npy") == value) == (seed == 0)).all()
    # The oracle draws the same numbers.
    run("warpsmith", "check", compiled.path, "--target", "sm_90a")


def test_a_seeded_node_draws_afresh_in_each_unrolled_round(tmp_path):
    model = parse(
        """g (float[4] x) => (float[?] y) {
            y = Loop(two, "", x) <body = step(int64 i, bool go, float[?] h)
                                         => (bool on, float[?] longer) {
                on = Identity(go)
                row = RandomUniformLike<seed = 1.0>(x)
                longer = Concat<axis = 0>(h, row)
            }>
        }""",
        weights={"two": np.array(2)},
    )
    _, first, second = run_fused(model, {"x": np.zeros(4, np.float32)}, tmp_path)[0].reshape(3, 4)
    assert (first != second).all()
