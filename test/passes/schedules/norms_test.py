# RUN: %pytest %s
"""Norms that are folded into the products on both sides of them."""

import ml_dtypes
import numpy as np
import pytest
from simulated import FLOATS, Simulated

WIDTH, DEPTH = 384, 64
LAYER_NORM = "LayerNormalization<epsilon=1e-12>(x, gain, shift)"
RMS_NORM = "RMSNormalization<epsilon=1e-6>(x, gain)"


def draw_weights(dtype=np.float16):
    random = np.random.default_rng(0)
    weights = {
        "first": random.normal(size=(DEPTH, WIDTH)) / 8,
        "gain": random.normal(1, 0.3, WIDTH),
        "shift": random.normal(size=WIDTH),
        "up": random.normal(size=(WIDTH, 96)) / 20,
        "bias": random.normal(size=96),
        "gate": random.normal(size=(WIDTH, 96)) / 20,
        "down": random.normal(size=(96, WIDTH)) / 10,
    }
    return {name: value.astype(dtype) for name, value in weights.items()}


def write_layer(norm, added, element="float16", outputs="", gated=False):
    """`added` is x in a pre-norm layer, and the norm's result n in a post-norm one."""
    active = "g = MatMul(n, gate) h = Mul(g, biased)" if gated else "h = Relu(biased)"
    return f"""({element}[rows,{DEPTH}] a, {element}[rows,{WIDTH}] stream)
        => ({element}[] y, {element}[] h {outputs}) {{
        p = MatMul(a, first) x = Add(p, stream) n = {norm}
        u = MatMul(n, up) biased = Add(u, bias) {active}
        d = MatMul(h, down) y = Add(d, {added}) }}"""


@pytest.mark.parametrize(
    ("force", "target", "rows"),
    [
        ("wgmma-128x96x64-pingpong", "sm_90a", 300),
        ("wgmma-coop2-cluster1x2", "sm_90a", 130),
        ("wgmma", "sm_90a", 1030),
        ("wgmma-swap", "sm_90a", 1),
        ("wgmma-swap", "sm_90a", 21),
        ("tcgen05", "sm_100a", 130),
        ("tma", "sm_120a", 70),
        ("multistage", "sm_80", 70),
        ("generic", "sm_80", 3),
    ],
)
def test_every_schedule(model, force, target, rows):
    model(write_layer(LAYER_NORM, "n"), **draw_weights()).fuses_to(*["fused_region"] * 3).check(
        force, "--dim", f"rows={rows}", target=target
    )


@pytest.mark.parametrize(("force", "rows"), [("wgmma-split2-swap", 5), ("multistage-split2", 5)])
def test_split_consumer(model, force, rows):
    model(write_layer(RMS_NORM, "x", gated=True), **draw_weights()).fuses_to(
        "fused_region", "gated", "fused_region"
    ).check(f"gated={force}", "--dim", f"rows={rows}")


@pytest.mark.parametrize(
    "options", [["--dim", "rows=260"], ["--dim", "rows=5", "--quantize", "int8"]]
)
def test_scale_in_weights_or_beside_codes(model, options):
    model(write_layer(RMS_NORM, "n"), **draw_weights()).fuses_to(
        *["fused_region"] * 3, options=options
    ).check("wgmma", *options)


def test_codes_for_many_rows_keep_their_norm(model):
    model(write_layer(RMS_NORM, "x"), **draw_weights()).fuses_to(
        "fused_region", "rows", "fused_region", "fused_region", options=["--quantize", "int8"]
    )


def test_a_constant_row_gives_the_shift(tmp_path):
    """16 bits do not hold its value, and the norm would magnify the difference a millionfold."""
    weights = draw_weights() | {"first": np.full((DEPTH, WIDTH), 0.1, np.float16)}
    built = Simulated(tmp_path, write_layer(LAYER_NORM, "n"), "--dim", "rows=2", weights=weights)
    assert "graph.rows" not in built.emit("fused")
    got = built(a=np.eye(2, DEPTH, dtype=np.float16), stream=np.full((2, WIDTH), 3.3, np.float16))

    exact = {name: value.astype(np.float64) for name, value in weights.items()}
    h = np.maximum(exact["shift"] @ exact["up"] + exact["bias"], 0)
    np.testing.assert_allclose(got["h"], [h, h], atol=1e-2)
    np.testing.assert_allclose(got["y"], [h @ exact["down"] + exact["shift"]] * 2, atol=1e-2)


def draw_hard_rows(random):
    """Eight rows of each kind, as `(products, stream)`. The last kind has no variance at all."""
    noise = random.normal(size=(8, WIDTH))
    outliers = np.zeros(WIDTH)
    outliers[[5, 200]] = 30000, -4000
    kinds = [noise, noise + outliers, noise + 100, noise * 1e4, noise * 1e-3, noise * 0 + 3.3]
    a = np.concatenate([random.normal(size=(8, DEPTH)) * size for size in (1, 1, 1, 1, 1e-3, 0)])
    return a, np.concatenate(kinds)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("norm", "rows"), [(LAYER_NORM, 48), (RMS_NORM, 48), (RMS_NORM, 288)], ids=str
)
def test_hard_rows_lose_no_accuracy(tmp_path, norm, rows, dtype):
    """As in real models, the outliers' channels have tiny gains, and other gains are large."""
    weights = draw_weights(dtype)
    weights["gain"][[5, 200, 7]] = 1e-3, 0.02, 12
    a, stream = (np.resize(v, (rows, v.shape[1])) for v in draw_hard_rows(np.random.default_rng(1)))
    inputs = {"a": a.astype(dtype), "stream": stream.astype(dtype)}

    exact = {name: value.astype(np.float64) for name, value in (weights | inputs).items()}
    x = exact["a"] @ exact["first"] + exact["stream"]
    is_centred = norm == LAYER_NORM
    x -= x.mean(1, keepdims=True) * is_centred
    n = x / np.sqrt((x * x).mean(1, keepdims=True) + (1e-12 if is_centred else 1e-6))
    n = n * exact["gain"] + exact["shift"] * is_centred
    h = np.maximum(n @ exact["up"] + exact["bias"], 0)
    wanted = {"h": h, "y": h @ exact["down"] + n}

    def measure(name, outputs):
        text = write_layer(norm, "n", FLOATS[dtype][0], outputs)
        built = Simulated(tmp_path / name, text, "--dim", f"rows={rows}", weights=weights)
        assert ("graph.rows" in built.emit("fused")) == bool(outputs)
        got = built(**inputs)
        by_kind = lambda value: np.linalg.norm(value[:48].reshape(6, -1), axis=1)  # noqa: E731
        return np.stack(
            [by_kind(got[key] - value) / by_kind(value) for key, value in wanted.items()]
        )

    # A norm whose result is an output stays a kernel.
    folded, apart = measure("folded", ""), measure("apart", f", {FLOATS[dtype][0]}[] n")
    assert (folded[:, :-1] < 1.25 * apart[:, :-1]).all(), (folded, apart)
    assert (folded[:, -1] < 2 * float(ml_dtypes.finfo(dtype).eps)).all(), folded
