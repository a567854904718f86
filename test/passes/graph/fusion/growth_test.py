# RUN: %pytest %s
"""However long or wide a graph is, its kernels and its extents stay small, and right."""

import numpy as np
import pytest
from commands import warpsmith
from onnx_text import parse, save
from oracle import assert_close, evaluate, opt

FUSED = ["--graph-simplify", "--graph-fuse"]


def draw(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def chain(steps, count):
    """Nodes that lead from t0 to y."""
    nodes = [f"t{i + 1} = {steps[i % len(steps)].format(f't{i}')}" for i in range(count)]
    return f"{' '.join(nodes)} y = Identity(t{count})"


@pytest.fixture
def kernels_of(tmp_path):
    """The text of each kernel, once the model has given the expected values."""

    def kernels_of(inputs, body, values, expected, **weights):
        path = save(parse(f"g ({inputs}) => (y) {{ {body} }}", weights=weights), tmp_path)
        assert_close(evaluate(path, values, tmp_path, *FUSED), [expected])
        return [text.split("\n    }")[0] for text in opt(path, *FUSED).split(" over ")[1:]]

    return kernels_of


@pytest.mark.parametrize("head", ["Identity(x)", "MatMul(x, w)", "Softmax(x)"])
def test_a_long_chain_is_cut(kernels_of, head):
    x, w, c = draw(3, 8), draw(8, 8), np.float32(1.01)
    y = {"I": x, "M": x @ w, "S": np.exp(x) / np.exp(x).sum(1, keepdims=True)}[head[0]]
    for _ in range(1000):
        y = np.sin(y) * c
    body = f"t0 = {head} {chain(['Sin({})', 'Mul({}, c)'], 2000)}"
    kernels = kernels_of("float[n, 8] x", body, [x], y, w=w, c=c)
    assert len(kernels) < 20
    assert max(kernel.count("math.sin") for kernel in kernels) < 128


@pytest.mark.parametrize("count", [64, 65, 2100])
def test_a_wide_concat_becomes_a_tree(kernels_of, count):
    x, factors = draw(2, 3), {f"c{i}": np.float32(i + 2) for i in range(count)}
    body = " ".join(f"t{i} = Mul(x, c{i})" for i in range(count))
    body += f" y = Concat<axis=1>({', '.join(f't{i}' for i in range(count))})"
    expected = np.hstack([x * factor for factor in factors.values()])
    kernels = kernels_of("float[n, 3] x", body, [x], expected, **factors)
    assert len(kernels) <= 1 + count // 30
    assert max(kernel.count("graph.load") for kernel in kernels) <= 80


def test_a_concat_of_many_dynamic_extents_has_short_guards(kernels_of):
    parts = [draw(i % 4, 2) + i for i in range(400)]
    inputs = ", ".join(f"float[d{i}, 2] x{i}" for i in range(400))
    body = f"y = Concat<axis=0>({', '.join(f'x{i}' for i in range(400))})"
    assert sum(map(len, kernels_of(inputs, body, parts, np.vstack(parts)))) < 400 * 1500


def test_a_kernel_makes_few_passes_over_a_dynamic_row(kernels_of):
    y = x = draw(3, 5)
    for _ in range(9):
        y = np.exp(4 * y) / np.exp(4 * y).sum(1, keepdims=True)
    body = chain(["Mul({}, c)", "Softmax({})"], 18)
    kernels = kernels_of("float[n, m] t0", body, [x], y, c=np.float32(4))
    assert [kernel.count("row_reduce") for kernel in kernels] == [4, 4, 4, 4, 2]


@pytest.mark.parametrize(
    ("start", "end", "extent"),
    [
        (2, -2, "-min(-n + 160, 0)"),
        (3, 2**63 - 1, "-min(-n + 120, 0)"),
        (-7, 2**63 - 1, "min(n, 7)"),
    ],
)
def test_slices_of_slices_have_the_extent_of_one(tmp_path, start, end, extent):
    text = f"g (float[n] t0) => (y) {{ {chain(['Slice({}, start, end)'], 40)} }}"
    path = save(parse(text, weights={"start": np.int64([start]), "end": np.int64([end])}), tmp_path)
    assert f"-> (!graph.tensor<[{extent}] x f32>" in warpsmith("compile", path, "--emit", "graph")
