# RUN: %python -m pytest -q %s
"""What stays wider than `--quantize` and `--precision` say, and what `check` tells of the rest."""

import re

import numpy as np
import pytest
from commands import run
from simulated import TARGETS, Simulated
from single_node import normal

VOCABULARY, WIDTH = 200, 64
IDS = np.array([3, 199, 0, -2, 77])


def language_model(folder, *options, dtype=np.float16, target="sm_90a"):
    """Its embedding is tied to its head."""
    kind = "float16" if dtype == np.float16 else "float"
    text = f"""(int64[5] ids) => ({kind}[5, {VOCABULARY}] logits, {kind}[5, {WIDTH}] x) {{
        x = Gather(table, ids)
        [first] wide = MatMul(x, up)
        active = Relu(wide)
        [second] features = MatMul(active, down)
        [head] logits = Gemm<transB = 1>(features, table)
    }}"""
    random = np.random.default_rng(0)
    shapes = {"table": (VOCABULARY, WIDTH), "up": (WIDTH, 128), "down": (128, WIDTH)}
    weights = {n: (random.normal(size=s) / 3).astype(dtype) for n, s in shapes.items()}
    return Simulated(folder, text, *options, weights=weights, target=target), weights


def formats_of(notes):
    return {name: int(count) for name, count in re.findall(r"(\S+) takes (\d+) weight", notes)}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("dtype", "options"), [(np.float16, []), (np.float32, []), (np.float32, ["--precision=f16"])]
)
def test_a_tied_embedding_is_stored_once_in_int8(tmp_path, dtype, options, target):
    model, weights = language_model(
        tmp_path, "--quantize=int4", *options, dtype=dtype, target=target
    )
    assert formats_of(model.notes) == {"int4": 2, "int8-channel": 1}
    body = (weights["up"].size + weights["down"].size) * 5 / 8
    assert (model.bundle / "weights.safetensors").stat().st_size < body + 1.5 * VOCABULARY * WIDTH
    np.testing.assert_allclose(model(ids=IDS)["x"], weights["table"][IDS], atol=0.01)
    assert "ids" in model.fault(ids=IDS + 1)
    run("warpsmith", "check", model.path, *model.options)


@pytest.mark.parametrize(
    ("outputs", "expected"), [(10, {"nvfp4": 1, "int8-channel": 1}), (WIDTH, {"nvfp4": 2})]
)
def test_a_head_is_a_last_product_of_a_width_of_its_own(tmp_path, outputs, expected):
    text = f"""(float16[4, {WIDTH}] x) => (float16[4, {outputs}] y) {{
        h = MatMul(x, up) a = Relu(h) y = MatMul(a, down)
    }}"""
    weights = {"up": normal(WIDTH, 128), "down": normal(128, outputs)}
    weights = {name: matrix.astype(np.float16) for name, matrix in weights.items()}
    model = Simulated(tmp_path, text, "--quantize=nvfp4", weights=weights)
    assert formats_of(model.notes) == expected


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (["first"], {"int4": 1, "int8-channel": 1}),
        (["d*n=int8"], {"int4": 1, "int8": 1, "int8-channel": 1}),
        (["head=int4-g64"], {"int4": 2, "int4-g64": 1}),
        (["*", "second=fp8"], {"fp8": 1}),
    ],
)
def test_keep_names_nodes_or_weights(tmp_path, rules, expected):
    model, _ = language_model(tmp_path, "--quantize=int4", *(f"--keep={rule}" for rule in rules))
    assert formats_of(model.notes) == expected
    run("warpsmith", "check", model.path, *model.options)


def test_a_kept_product_keeps_f32_accuracy(tmp_path):
    text = """(float[8, 64] x) => (float[8, 64] a, float[8, 64] b) {
        [exact] a = MatMul(x, u) r = Relu(x) b = MatMul(r, v)
    }"""
    x, u, v = normal(8, 64), normal(64, 64), normal(64, 64)
    model = Simulated(tmp_path, text, "--precision=bf16", "--keep=exact", weights={"u": u, "v": v})
    assert "node 'exact' stays f32: --keep names it" in model.notes
    outputs = model(x=x)
    assert np.abs(outputs["a"] - x @ u).max() < 1e-4
    assert np.abs(outputs["b"] - np.maximum(x, 0) @ v).max() > 1e-3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--quantize=int4", "--keep=hea"], "no product has a node or weights of that name; the"),
        (["--quantize=int4", "--keep=head=int5"], "'int5' is not a format"),
        (["--keep=head"], "needs --quantize or --precision"),
        (["--precision=f16", "--keep=head=int8"], "needs --quantize"),
        (["--precision=tf32", "--keep=head"], "tf32 holds for the whole model"),
    ],
)
def test_a_rule_that_can_do_nothing_is_refused(tmp_path, options, cause):
    model, _ = language_model(tmp_path)
    done = run("warpsmith", "compile", model.path, "--emit=graph", *options, status=1)
    assert cause in done.stderr


@pytest.mark.parametrize("group", [32, 64, 128])
def test_scales_beat_those_that_fit_each_groups_peak(tmp_path, group):
    w = normal(128, 96).astype(np.float16)
    text = "(float16[128, 128] x) => (float16[128, 96] y) { y = MatMul(x, w) }"
    model = Simulated(tmp_path, text, f"--quantize=int4-g{group}", weights={"w": w})
    groups = w.astype(float).reshape(-1, group, 96)
    found = model(x=np.eye(128, dtype=np.float16))["y"].reshape(groups.shape)
    step = np.take_along_axis(groups, np.abs(groups).argmax(1, keepdims=True), 1) / -8
    plain = np.clip(np.round(groups / step), -8, 7) * step
    errors, plain_errors = (((each - groups) ** 2).sum(1) for each in (found, plain))
    assert (errors < 1.03 * plain_errors).all()
    assert errors.sum() < 0.93 * plain_errors.sum()
    assert max(len(np.unique(line)) for line in found[0].T) <= 16


def test_check_gives_the_divergence_of_logits_on_the_users_inputs(tmp_path):
    model, weights = language_model(tmp_path, "--quantize=int4")
    table, up, down = (matrix.astype(float) for matrix in weights.values())
    original = np.maximum(table[IDS] @ up, 0) @ down @ table.T
    actual = model(ids=IDS)["logits"].astype(float)
    then, now = (z - np.logaddexp.reduce(z, 1, keepdims=True) for z in (original, actual))
    told = run("warpsmith", "check", model.path, *model.options, "--inputs", tmp_path / "inputs")
    ((nats, percent),) = re.findall(
        r"divergence from the original is (\S+), and (\S+)%", told.stdout
    )
    assert float(nats) == pytest.approx((np.exp(then) * (then - now)).sum(1).mean(), rel=0.03)
    assert float(percent) == 100 * (then.argmax(1) == now.argmax(1)).mean()
