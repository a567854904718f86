# RUN: %pytest %s
"""A finite mask needs no check at run time where the weights prove that the scores are moderate."""

import numpy as np
import pytest
from onnx_text import parse, save
from oracle import assert_close, evaluate, opt

WIDTH, SIZE, LENGTH = 64, 32, 300
PASSES = "--graph-simplify", "--graph-fuse"
NORM = "n = LayerNormalization(x, gain, shift)"
PLAIN = "{y} = Identity({x})"
ROTATED = "{y} = RotaryEmbedding({x}, cos, sin)"
NORMED = "{x}m = RMSNormalization({x}, head) {y} = RotaryEmbedding({x}m, cos, sin)"


def write(folder, first, each, **given):
    """`first` makes the projections' input `n`, and `each` makes `{y}` of their heads `{x}`."""
    random = np.random.default_rng(0)
    angles = random.uniform(0, 7, (1, LENGTH, SIZE // 2))
    heads = {"wq": 2, "wk": 1, "wv": 1}
    weights = {name: random.normal(size=(WIDTH, n * SIZE)) / 8 for name, n in heads.items()}
    weights |= {"gain": random.normal(1, 0.1, WIDTH), "shift": random.normal(0, 0.1, WIDTH)}
    weights |= {"head": random.normal(1, 0.1, SIZE), "cos": np.cos(angles), "sin": np.sin(angles)}
    weights["mask"] = np.triu(np.full((LENGTH, LENGTH), -65504), 1)
    weights = {name: value.astype(np.float16) for name, value in (weights | given).items()}
    steps = [
        f"{n}0 = MatMul(n, w{n}) {n}1 = Reshape({n}0, heads) {n} = Transpose<perm=[0,2,1,3]>({n}1)"
        for n in "qkv"
    ]
    steps += [each.format(x=n, y=f"r{n}") for n in "qk"]
    text = f"""model (float16[1,{LENGTH},{WIDTH}] x) => (float16[] y)
        <int64[4] heads = {{0, 0, -1, {SIZE}}}>
        {{ {first} {" ".join(steps)} y = Attention(rq, rk, v, mask) }}"""
    return save(parse(text, weights=weights), folder)


def is_checked(path):
    fused = opt(path, *PASSES)
    assert "moderate" in fused
    return any("graph.rows" in line and "x i8>" in line for line in fused.splitlines())


@pytest.mark.parametrize(
    ("first", "each", "checked"),
    [
        (NORM, PLAIN, False),
        (NORM, ROTATED, False),
        (
            NORM,
            "{x}f = Cast<to=1>({x}) {x}h = Cast<to=10>({x}f) {y} = RotaryEmbedding({x}h, cos, sin)",
            False,
        ),
        ("n = Identity(x)", NORMED, False),
        ("n = Identity(x)", PLAIN, True),
        ("l = LayerNormalization(x, gain, shift) n = Add(l, x)", PLAIN, True),
        (NORM, "{y} = Mul({x}, {x})", True),
    ],
)
def test_what_is_proved(tmp_path, first, each, checked):
    path = write(tmp_path, first, each)
    assert is_checked(path) == checked
    inputs = [np.random.default_rng(1).normal(size=(1, LENGTH, WIDTH)).astype(np.float16)]
    assert_close(evaluate(path, inputs, tmp_path, *PASSES), evaluate(path, inputs, tmp_path))


@pytest.mark.parametrize(
    "large",
    [
        {"gain": np.arange(WIDTH) * 3.0},
        {"shift": np.arange(WIDTH) * 3.0},
        {"cos": np.arange(LENGTH * SIZE // 2).reshape(1, LENGTH, -1) / 50},
    ],
    ids=list,
)
def test_large_constants_keep_the_check(tmp_path, large):
    assert is_checked(write(tmp_path, NORM, ROTATED, **large))


@pytest.mark.parametrize(("score", "checked"), [(29000, False), (33000, True)])
def test_bound_is_tight_for_weights_of_rank_one(tmp_path, score, checked):
    """The row `signs` gets this score with itself."""
    signs = np.resize([1.0, -1.0], WIDTH)
    weights = np.outer(signs, np.ones(2 * SIZE)) * np.sqrt(score / np.sqrt(SIZE)) / WIDTH
    constants = {
        "wq": weights,
        "wk": weights[:, :SIZE],
        "gain": np.ones(WIDTH),
        "shift": np.zeros(WIDTH),
    }
    assert is_checked(write(tmp_path, NORM, PLAIN, **constants)) == checked
