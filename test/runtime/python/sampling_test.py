# RUN: %pytest %s
"""`--sample`, against the distribution that NumPy works out."""

import numpy as np
import pytest
from onnx_text import parse, save

import warpsmith


def load(folder, method, size, element="float16", target="sm_90a"):
    graph = f"g ({element}[n,{size}] x) => ({element}[n,{size}] logits) {{ logits = Identity(x) }}"
    path = save(parse(graph), folder)
    bundle = warpsmith.compile(path, target, dims={"n": (1, 4096)}, flags=["--sample", method])
    return warpsmith.load(bundle, "sim")


def draw(model, x, first_seed=0, **given):
    settings = {"temperature": 1, "top_k": 0, "top_p": 1} | given
    inputs = {"x": x, "seeds": first_seed + np.arange(len(x))}
    for info in model.inputs[2:]:
        kind = np.int32 if info.name == "top_k" else np.float32
        inputs[info.name] = np.broadcast_to(kind(settings[info.name]), len(x)).copy()
    return model(inputs)["tokens"]


def chances(logits, temperature=1, top_k=0, top_p=1):
    logits = logits.astype(float)
    weights = np.exp((logits - logits.max()) / temperature)
    if 0 < top_k <= len(logits):
        weights[logits < np.sort(logits)[-top_k]] = 0
    above = (weights * (logits > logits[:, None])).sum(1) / weights.sum()
    weights[(above >= top_p) & (above > 0)] = 0
    return weights / weights.sum()


@pytest.fixture(scope="module", params=["float16", "float"])
def sampler(request, tmp_path_factory):
    return load(tmp_path_factory.mktemp("sampler"), "top-p", 12, request.param)


def logits_for(sampler, rows):
    row = [0.5, -1.25, 2, -0.0, 0, -np.inf, 1.5, -0.25, 1.5, -3, 1, 0.75]
    return np.tile(np.array(row, "e" if sampler.inputs[0].type == "f16" else "f"), (rows, 1))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"temperature": 3, "top_k": 2},
        {"temperature": 3, "top_k": 7},
        {"temperature": 9, "top_k": 10},
        {"top_k": 99, "top_p": 0.8},
        {"temperature": 2, "top_k": 6, "top_p": 0.7},
        {"top_p": 0},
    ],
)
def test_tokens_follow_the_filtered_softmax(sampler, settings):
    """Ties at a filter's edge stay."""
    x = logits_for(sampler, 1000)
    expected = len(x) * chances(x[0], **settings)
    counts = np.bincount(draw(sampler, x, **settings), minlength=12)
    assert (np.abs(counts - expected) <= 4 * np.sqrt(expected)).all()


def test_a_row_depends_only_on_its_own_settings(sampler):
    x = logits_for(sampler, 40)
    tokens = draw(sampler, x, temperature=np.arange(40) % 2 * 5)
    assert (tokens[::2] == 2).all()
    assert (tokens[21::2] == draw(sampler, x[:19], first_seed=21, temperature=5)[::2]).all()
    assert len(set(tokens)) > 4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"temperature": -1}, "'temperature' holds -1"),
        ({"top_k": -2}, "'top_k' holds -2"),
        ({"top_p": 1.5}, "'top_p' holds 1.5"),
    ],
)
def test_a_bad_setting_is_a_fault(sampler, settings, message):
    with pytest.raises(warpsmith.FaultError, match=message):
        draw(sampler, logits_for(sampler, 2), **settings)


def test_greedy_takes_the_first_of_the_largest(tmp_path):
    model = load(tmp_path, "greedy", 5003, target="sm_86")
    x = -np.abs(np.random.default_rng(0).normal(size=(3, 5003))).astype("e") - 1
    x[1, [4000, 77]] = 3
    x[2, -1] = np.inf
    assert (model({"x": x})["tokens"] == x.argmax(1)).all()
    x[0, 9] = np.nan
    with pytest.raises(warpsmith.FaultError, match="the logits hold nan"):
        model({"x": x})


def test_a_row_that_forbids_every_token_is_a_fault(tmp_path):
    model, x = load(tmp_path, "top-k", 12), np.full((2, 12), -np.inf, "e")
    x[:, 5] = -6e4
    assert list(draw(model, x, top_k=3)) == [5, 5]
    x[1, 5] = -np.inf
    with pytest.raises(warpsmith.FaultError, match="all others are -inf"):
        draw(model, x, top_k=3)


def test_top_k_over_a_long_row(tmp_path):
    x = np.random.default_rng(0).normal(size=9001).astype("e")
    tokens = draw(load(tmp_path, "top-k", 9001), np.tile(x, (24, 1)), temperature=50, top_k=3)
    assert set(tokens) == set(np.argsort(x)[-3:])


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("g (float[2,9] x) => (float[2,9] y) { y = Neg(x) }", "has no output 'logits'"),
        ("g (float[9] x) => (float[9] logits) { logits = Neg(x) }", "must be a batch of rows"),
        ("g (float[2,9] seeds) => (float[2,9] logits) { logits = Neg(seeds) }", "already called"),
    ],
)
def test_refusals(tmp_path, graph, message):
    with pytest.raises(warpsmith.CompileError, match=message):
        warpsmith.compile(save(parse(graph), tmp_path), "sm_86", flags=["--sample", "top-k"])
