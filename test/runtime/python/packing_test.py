# RUN: %pytest %s
"""`--pack`, against ONNX's reference on the padded batch."""

import numpy as np
import onnx.reference
import pytest
from onnx_text import parse, save

import warpsmith

ENCODER = """
g (int64[b,s] ids, int64[b,s] mask) => (float[] y) {{
    zero = Constant<value_ints=[0]>()  one = Constant<value_ints=[1]>()
    two = Constant<value_ints=[2]>()  both = Constant<value_ints=[1, 2]>()
    length = Shape<start=1>(ids)  places = Slice(table, zero, length)
    words = Gather(table, ids)  x = Add(words, places)
    real = Cast<to=1>(mask)  unit = Constant<value_float=1.0>()
    fill = Constant<value_float={fill}>()
    padded = Sub(unit, real)  fills = Mul(padded, fill)  bias = Unsqueeze(fills, both)
    q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)
    split = Constant<value_ints=[0, 0, 2, 8]>()  whole = Constant<value_ints=[0, 0, 16]>()
    qs = Reshape(q, split)  ks = Reshape(k, split)  vs = Reshape(v, split)
    qt = Transpose<perm=[0,2,1,3]>(qs)  kt = Transpose<perm=[0,2,3,1]>(ks)
    vt = Transpose<perm=[0,2,1,3]>(vs)
    scores = MatMul(qt, kt)  masked = Add(scores, bias)  p = Softmax(masked)  o = MatMul(p, vt)
    ot = Transpose<perm=[0,2,1,3]>(o)  joined = Reshape(ot, whole)  out = MatMul(joined, wo)
    sum = Add(out, x)  h = LayerNormalization(sum, gain)
    {ending}
}}"""
MEAN = "m = Unsqueeze(real, two)  kept = Mul(h, m)  y = ReduceSum(kept, one)"
ENDINGS = {
    "sum": MEAN,
    "first": "y = Slice(h, zero, one, one)",
    "product": "m = Unsqueeze(real, one)  y = MatMul(m, h)",
    "select": "m = Unsqueeze(mask, two)  is = Cast<to=9>(m)  y = Where(is, h, fill)",
    "after a selection": """m = Unsqueeze(mask, two)  is = Cast<to=9>(m)  w = Where(is, h, fill)
        e = Exp(w)  y = ReduceSum(e, one)""",
    "after a product": """m = Unsqueeze(real, two)  kept = Mul(h, m)  r = Relu(kept)
        above = Add(r, unit)  y = Log(above)""",
}


def build(ending, fill=-10000.0, change=("", "")):
    generator = np.random.default_rng(0)
    shapes = {"table": (100, 16), "gain": (16,)} | {f"w{name}": (16, 16) for name in "qkvo"}
    weights = {name: generator.normal(0, 0.4, shape).astype("f") for name, shape in shapes.items()}
    weights["table"][99] = np.nan
    return parse(ENCODER.format(ending=ending, fill=fill).replace(*change), weights=weights)


def load(model, folder, *flags):
    flags = ["--pack", "mask", "--dim", "b=1..8", "--dim", "s=1..90", *flags]
    return warpsmith.load(warpsmith.compile(save(model, folder), "sm_86", flags=flags), "sim")


def draw_batch():
    """Whole, padded on either side, with holes, of one token, and empty."""
    at = np.arange(90)
    mask = np.int64([at >= 0, at < 37, at >= 20, at % 3 != 1, at < 1, at < 0])
    return {"ids": np.random.default_rng(1).integers(90, size=mask.shape), "mask": mask}


@pytest.mark.parametrize("ending", ENDINGS)
def test_results_are_those_of_the_padded_batch(tmp_path, ending):
    model, inputs = build(ENDINGS[ending]), draw_batch()
    (expected,) = onnx.reference.ReferenceEvaluator(model).run(None, inputs)
    np.testing.assert_allclose(load(model, tmp_path)(inputs)["y"], expected, atol=1e-3)


def test_a_count_over_the_whole_batch_is_not_taken_for_positions(tmp_path):
    counted = """shape = Shape(ids)  n = ReduceProd<keepdims=0>(shape)
        first = Constant<value_int=0>()  step = Constant<value_int=1>()  all = Range(first, n, step)
        numbers = Reshape(all, shape)  places = Gather(table, numbers)"""
    model = build(MEAN, change=("places = Slice(table, zero, length)", counted))
    inputs = {name: tensor[:, 17:22].copy() for name, tensor in draw_batch().items()}
    (expected,) = onnx.reference.ReferenceEvaluator(model).run(None, inputs)
    np.testing.assert_allclose(load(model, tmp_path)(inputs)["y"], expected, atol=1e-3)


def test_padding_is_not_computed_and_sequences_stay_apart(tmp_path):
    """Token 99 is NaN. It fills the padding, and is one real token of the third sequence."""
    model, inputs = build(MEAN), draw_batch()
    (expected,) = onnx.reference.ReferenceEvaluator(model).run(None, inputs)
    inputs["ids"][inputs["mask"] == 0] = inputs["ids"][2, 20] = 99
    expected[2] = np.nan
    actual = load(model, tmp_path, "--precision", "bf16")(inputs)["y"]
    np.testing.assert_allclose(actual, expected, atol=0.1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (build("y = Identity(h)"), "output 'y' can show what .* computes at the padding"),
        (build("y = ReduceSum(h, one)"), "output 'y' can show"),
        (build("y = Slice(h, one, two, one)"), "output 'y' can show"),
        (build(MEAN, fill=-20.0), "no attention whose mask leaves out the padding"),
        (build(MEAN, change=("Sub(unit, real)", "Identity(real)")), "no attention whose mask"),
        (build(MEAN, change=("Softmax(masked)", "Softmax<axis=2>(masked)")), "mixes tokens"),
        (
            build(
                MEAN, change=("sum = Add(out, x)", "all = ReduceMax(out, one)  sum = Add(all, x)")
            ),
            "mixes tokens",
        ),
        (build(MEAN, change=("mask", "other")), "has no input 'mask'"),
    ],
)
def test_refusals(tmp_path, model, message):
    with pytest.raises(warpsmith.CompileError, match=message):
        load(model, tmp_path)
