# RUN: %pytest %s
"""Graphs with dynamic extents against onnxruntime, as imported and after simplification."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_text import parse, save
from oracle import assert_close, evaluate

SHAPES = [(1, 1), (2, 7), (9, 4)]

CONSTANTS = """<int64[1] zero = {0}, int64[1] one = {1}, int64[1] three = {3}, int64[1] last = {-1},
    int64[1] back = {-3}, int64[1] top = {9223372036854775807},
    int64[1] bottom = {-9223372036854775808}, int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {2},
    int64 down = {-2}, float half = {0.5}, int64[4] pads = {1, 3, 2, 0}>"""
PRELUDE = "s = Shape(x) n = Gather(s, i0) m = Gather(s, i1) n1 = Unsqueeze(n, zero)"

# Each computes y from x, of shape [n, m].
BODIES = {
    "last": "y = Slice(x, last, top, one)",
    "head": "y = Slice(x, zero, three, one)",
    "tail": "y = Slice(x, back, top, one)",
    "rest": "y = Slice(x, three, last, one)",
    "strided": "y = Slice(x, one, top, one, three)",
    "reversed": "y = Slice(x, last, bottom, one, back)",
    "by_other_extent": "y = Slice(x, zero, n1, one)",
    "from_other_extent": "k = Neg(n1) y = Slice(x, k, top, one)",
    "bound_of_either_sign": "k = Sub(n1, three) y = Slice(x, k, top, one)",
    "slice_of_concat": "z = Neg(x) c = Concat<axis=0>(x, z) y = Slice(c, n1, top, zero)",
    "flatten": "y = Reshape(x, last)",
    "float_detour": """f = Cast<to=1>(m) h = Mul(f, half) c = Ceil(h) k = Cast<to=7>(c)
        e = Unsqueeze(k, zero) y = Slice(x, zero, e, one)""",
    "negative_divisors": """q = Div(m, down) r = Mod(n, down) k = Add(q, r)
        e = Unsqueeze(k, zero) y = Slice(x, zero, e, one)""",
    "choice_of_fractions": """f = Cast<to=1>(m) d = Cast<to=1>(down) h = Div(f, d) c = Less(n, m)
        w = Where(c, h, f) k = Cast<to=7>(w) e = Unsqueeze(k, zero) y = Slice(x, zero, e, one)""",
    "extent_as_data": "f = Cast<to=1>(m) r = Sqrt(f) y = Div(x, r)",
    "expand_idiom": """t = Concat<axis=0>(n1, last, last) k = Shape(t)
        ones = ConstantOfShape<value=int64[1]{1}>(k) minus = Mul(ones, last) keep = Equal(t, minus)
        shape = Where(keep, ones, t) y = Expand(x, shape)""",
    "shape_by_condition": """c = Greater(n, m) k = Where(c, n, m) e = Unsqueeze(k, zero)
        y = ConstantOfShape(e)""",
    "counting_down": "e = Sub(m, i1) r = Range(e, i0, down) y = Gather<axis=1>(x, r)",
    "last_by_gather": "y = Gather<axis=1>(x, last)",
    "tile": "k = Concat<axis=0>(three, n1) y = Tile(x, k)",
    "pad": "y = Pad(x, pads, half)",
    "pad_edge": 'y = Pad<mode="edge">(x, pads)',
    "pad_to_multiple": """r = Mod(n1, three) d = Sub(three, r) p = Mod(d, three)
        k = Concat<axis=0>(zero, zero, p, zero) z = Pad(x, k)
        shape = Concat<axis=0>(last, three) y = Reshape(z, shape)""",
    "triangle": "k = Sub(m, n) y = Trilu<upper=0>(x, k)",
    "running_sum": "y = CumSum<exclusive=1, reverse=1>(x, i1)",
    "mean": "y = ReduceMean(x)",
    "argmax": "k = ArgMax<axis=1>(x) y = GatherElements<axis=1>(x, k)",
    "scatter_add": """k = ArgMax<axis=1>(x) v = GatherElements<axis=1>(x, k)
        y = ScatterElements<axis=1, reduction="add">(x, k, v)""",
    "overwrite_all": "r = Range(i0, n, i1) k = Unsqueeze(r, one) z = Neg(x) y = ScatterND(x, k, z)",
    "einsum": 'y = Einsum<equation="ij,kj,kl->li">(x, x, x)',
    "sequence": """e = SequenceEmpty() a = SequenceInsert(e, x) z = Neg(x)
        b = SequenceInsert(a, z, i0) y = ConcatFromSequence<axis=-1, new_axis=1>(b)""",
    "conv": """u = Unsqueeze(x, one) w = Constant<value=float[2, 1, 3]{1, 2, 3, -4, 5, 6}>()
        y = Conv<pads=[2, 2], strides=[2], dilations=[2]>(u, w)""",
    "depthwise": """u = Unsqueeze(x, one) v = Neg(u) c = Concat<axis=1>(u, v)
        w = Constant<value=float[2, 1, 3]{1, 2, 3, -4, 5, 6}>()
        y = Conv<group=2, auto_pad="SAME_LOWER", strides=[2]>(c, w)""",
    "pool": """u = Unsqueeze(x, one)
        y = AveragePool<kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1>(u)""",
    "resize": 'k = Concat<axis=0>(three, n1) y = Resize<mode="linear">(x, "", "", k)',
    "dynamic_head": "u = Unsqueeze(x, zero) q = Unsqueeze(u, zero) y = Attention(q, q, q)",
}


@pytest.mark.parametrize("name", BODIES)
def test_against_onnxruntime(name, tmp_path):
    model = parse(f"g (float[n, m] x) => (float[] y) {CONSTANTS} {{ {PRELUDE} {BODIES[name]} }}")
    path = save(model, tmp_path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    for shape in SHAPES:
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        for passes in ([], ["--graph-simplify"]):
            assert_close(evaluate(path, [x], tmp_path, *passes), session.run(None, {"x": x}))


def test_functions_and_branches(tmp_path):
    model = parse("""
        g (float[n, m] x) => (float[] y) {
          a = local.Leak<slope=0.25>(x)
          y = local.Leak(a)
        }
        <domain: "local", opset_import: ["": 23]>
        Leak <slope: float = 0.5> (x) => (y) {
          s = Shape(x) rank = Size(s) two = Constant<value_int=2>() flat = Equal(rank, two)
          y = If<then_branch = t () => (float[] r) { r = LeakyRelu<alpha: float = @slope>(x) },
                 else_branch = e () => (float[] r) { r = Neg(x) }>(flat)
        }""")
    (y,) = evaluate(save(model, tmp_path), [np.array([[-8, 3]], np.float32)], tmp_path)
    assert y.tolist() == [[-1, 3]]


def test_integers_are_exact_in_64_bits(tmp_path):
    model = parse("g (int64[1, 2] x, int64[2, 1] w) => (int64[] y) { y = MatMul(x, w) }")
    inputs = [np.array([[2**30 + 1, 1]]), np.array([[2**31 + 1], [2]])]
    (y,) = evaluate(save(model, tmp_path), inputs, tmp_path)
    assert y.tolist() == [[(2**30 + 1) * (2**31 + 1) + 2]]


@pytest.mark.parametrize("passes", [[], ["--graph-fuse"]])
@pytest.mark.parametrize("to", [onnx.TensorProto.INT64, onnx.TensorProto.UINT64])
def test_a_float_that_becomes_an_index_has_its_own_precision(tmp_path, to, passes):
    model = parse(f"""g (int64[1] i) => (y) <float scale = {{0.7}}> {{
        f = Cast<to=1>(i) p = Mul(f, scale) y = Cast<to={to}>(p) }}""")
    assert evaluate(save(model, tmp_path), [np.array([10])], tmp_path, *passes)[0].tolist() == [7]


@pytest.mark.parametrize("type", ["int8", "uint8", "uint32"])
def test_running_sums_of_narrow_integers_wrap(tmp_path, type):
    model = parse(f"""g ({type}[3] x) => (int64[] y) <int64 axis = {{0}}> {{
        sums = CumSum(x, axis) y = Cast<to=7>(sums) }}""")
    x = np.array([np.iinfo(type).max, 1, 5], type)
    assert_close(evaluate(save(model, tmp_path), [x], tmp_path), [np.cumsum(x, dtype=type)])
