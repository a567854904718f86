# RUN: %pytest %s
"""Files as converters leave them."""

import random

import numpy as np
import pytest
from onnx_text import parse, save
from oracle import Refused, opt
from single_node import Fed, assert_agrees, build, normal, run_fused, run_simulated

END = 2**63 - 1

TANGLED = """g (float[n] x) => (float[] y) {
    a = Neg(x)  b = Exp(a)  c = Add(a, b)  yes = Constant<value=bool{1}>()
    d = If<then_branch = t () => (r) { r = Mul(s, c)  s = Abs(b) },
           else_branch = e () => (a) {}>(yes)
    y = local.F(d, b)
}
<domain: "local", opset_import: ["": 23]> F (p, q) => (r) { r = Sub(t, q)  t = Neg(p) }"""


@pytest.mark.parametrize("seed", range(8))
def test_nodes_in_any_order(seed, tmp_path):
    model, x = parse(TANGLED), normal(5)
    nodes = list(model.graph.node)
    random.Random(seed).shuffle(nodes)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    b = np.exp(-x)
    assert_agrees((model, {"x": x}), tmp_path, [-b * (b - x) - b])


def test_a_long_chain_backwards(tmp_path):
    chain = " ".join(f"v{i + 1} = Identity(v{i})" for i in reversed(range(50_000)))
    assert "return %arg0" in opt(
        save(parse(f"g (float[2] v0) => (v50000) {{ {chain} }}"), tmp_path)
    )


def test_a_cycle(tmp_path):
    with pytest.raises(Refused, match="node 'Add_y' depends on its own output"):
        opt(save(parse("g (float[2] x) => (y) { y = Add(x, z) z = Neg(y) }"), tmp_path))


@pytest.mark.parametrize("name", ["None", "?", "-1", "dynamic", "unk", "N/A"])
def test_a_placeholder_names_unrelated_extents(name, tmp_path):
    assert_agrees(build("Relu", Fed(normal(2, 3, 4), f"{name} _ {name}")), tmp_path)


def test_other_names_are_kept(tmp_path):
    model, _ = build("Relu", Fed(normal(2, 3, 3), "None side side"))
    assert "[None, side, side]" in opt(save(model, tmp_path))


@pytest.mark.parametrize(("rows", "others"), [(3, 1), (3, 3), (1, 1), (0, 1), (0, 0)])
@pytest.mark.parametrize("run", [run_fused, run_simulated])
def test_a_dynamic_extent_of_one_broadcasts(rows, others, run, tmp_path):
    built = build("Sub", Fed(normal(rows, 4), "n"), Fed(normal(others, 4), "m"))
    assert_agrees(built, tmp_path, run=run)


def test_the_extent_that_an_output_names_is_the_full_one(tmp_path):
    model = parse("g (float[m] a, float[n] b) => (float[n] y) { y = Sub(a, b) }")
    assert_agrees((model, {"a": normal(1), "b": normal(3)}), tmp_path)
    with pytest.raises(Refused, match="m must be 1 or n"):
        run_fused(model, {"a": normal(2), "b": normal(3)}, tmp_path)


def test_one_time_step_for_a_batch(tmp_path):
    model = parse("""g (float[batch, 2] x, float[steps] t) => (float[] y, float[] total) {
        n = Shape<end=1>(x)  y = Expand(t, n)  total = ReduceSum(t) }""")
    assert_agrees((model, {"x": normal(3, 2), "t": normal(1)}), tmp_path)


@pytest.mark.parametrize("length", [0, 1, 2, 5])
@pytest.mark.parametrize(
    ("start", "end", "step"), [(1, END, 1), (0, -1, 1), (1, -1, 2), (-1, -END, -1), (-1, -END, -2)]
)
def test_slices_of_short_axes(length, start, end, step, tmp_path):
    x = normal(length)
    built = build("Slice", Fed(x, "n"), [start], [end], [0], [step])
    assert_agrees(built, tmp_path, [x[start:end:step]])


def test_a_dynamic_mask_that_is_short_is_padded(tmp_path):
    q, k, v, mask = normal(1, 2, 3, 8), normal(1, 2, 6, 8), normal(1, 2, 6, 8), normal(3, 4)
    first = build("Attention", Fed(q), Fed(k[:, :, :4]), Fed(v[:, :, :4]), Fed(mask), opset=24)
    built = build("Attention", Fed(q), Fed(k), Fed(v), Fed(mask, "_ length"), opset=24)
    assert_agrees(built, tmp_path, run_fused(*first, tmp_path))
