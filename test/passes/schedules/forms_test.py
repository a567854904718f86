# RUN: %pytest %s
"""Each form of the rows schedule on the work that it is for, against the reference evaluator."""

import numpy as np
import pytest
from simulated import Simulated


def draw(*shape, type="f2"):
    return np.random.default_rng(shape).normal(size=shape).astype(type)


def reduction(shape, axes, op="ReduceSum", type="float16"):
    numbers = ",".join(map(str, axes))
    given = f"<int64[{len(axes)}] axes = {{{numbers}}}>"
    return f"({type}{shape} x) => (y) {given} {{ y = {op}(x, axes) }}"


def cumsum(shape, axis, type="float"):
    return f"({type}{shape} x) => (y) <int64 axis = {{{axis}}}> {{ y = CumSum(x, axis) }}"


def unary(shape, node):
    return f"(float16{shape} x) => (y) {{ y = {node} }}"


POOL = "MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)"
CONCAT = (
    "(float16[33,85] a, float16[33,4] b, float16[33,32] c) => (y) { y = Concat<axis=1>(a, b, c) }"
)
PRODUCTS = "(float[1100,3,3] a, float[1100,3,3] b) => (y) { y = MatMul(a, b) }"
CASES = [
    (CONCAT, "patch-8wide"),
    (CONCAT, "patch-1wide-4along0"),
    (CONCAT, "wrapped-8wide-2each"),
    (CONCAT.replace("33", "40"), "wrapped-8wide-shifted"),
    ("(float16[9,301] x, int64[7] at) => (y) { y = Gather(x, at) }", "wrapped-8wide"),
    ("(int8[16,37] x, int64[70] at) => (y) { y = Gather(x, at) }", "wrapped-16wide-shifted"),
    ("(float[8,37] x, int64[70] at) => (y) { y = Gather(x, at) }", "wrapped-4wide-shifted"),
    ("(float[5,7,19] x, float[5,1,19] s) => (y) { y = Less(x, s) }", "wrapped-16wide"),
    (unary([2, 3, 13, 32], POOL), "patch-8wide-2along1"),
    (unary([2, 3, 13, 31], POOL), "patch-2wide"),
    (unary([2, 8, 5, 8], "DepthToSpace<blocksize=2>(x)"), "patch-8wide"),
    (unary([2, 3, 40], "Transpose<perm=[0,2,1]>(x)"), "patch-24wide"),
    (unary([77, 3], "Softmax(x)"), "patch-8wide"),
    (cumsum([50, 5], 1), "patch-4wide"),
    ("(float16[9,301] x, int64[7] at) => (y) { y = Gather(x, at) }", "patch-1wide-8along1"),
    ("(float16[3,1048] x, float16[3,1] s) => (y) { y = Mul(x, s) }", "patch-8wide-4along1"),
    (PRODUCTS, "patch-36wide"),
    (unary([72, 136], "Transpose(x)"), "staged-64x64"),
    (unary([3, 67, 45], "Transpose<perm=[0,2,1]>(x)"), "staged-32x64"),
    (unary([5, 6, 7, 40], "Transpose<perm=[3,1,0,2]>(x)"), "staged"),
    (unary([9, 203], "Softmax(x)"), "resident-8threads-ragged"),
    (unary([9, 1203], "Softmax(x)"), "looped-32threads-ragged"),
    (unary([70, 10], "Softmax(x)"), "resident-8threads-4each"),
    (unary([2, 9000], "Softmax(x)"), "resident-128threads-cluster4"),
    (unary([2, 9001], "Softmax(x)"), "looped-ragged-cluster2"),
    (unary([2, 9001], "Softmax(x)"), "looped-ragged-phased"),
    (unary([2, 21, 72], "Softmax<axis=1>(x)"), "resident-down8"),
    (unary([2, 150, 35], "Softmax<axis=1>(x)"), "looped-down32"),
    (reduction([700, 264], [0]), "down32-phased"),
    (reduction([700, 41], [0], "ReduceMax"), "down32-cluster4"),
    (reduction([6, 5, 2, 800], [0, 2, 3]), "phased"),
    (cumsum([3, 9000], 1), "looped-128threads-phased"),
    (cumsum([3, 701], 1, "int64"), "resident-128threads"),
    (cumsum([900, 40], 0), "down8-phased"),
    (cumsum([90, 33], 0, "float16"), "looped-down32"),
]


@pytest.mark.parametrize(("graph", "form"), CASES)
def test_form(model, graph, form):
    model(graph).check(f"rows-{form}", target="sm_90a")


def test_a_shared_index_comes_from_a_point_inside_the_domain(tmp_path):
    """Gathers of one name share their index, so loads of both make up the vectors."""
    graph = """(float[9,7,12] x, int64[5] i) => (y)
        <int64 lo = {0}, int64 hi = {8}, int64[2] pads = {1,0}, int64[2] axes = {1,2},
         int64[2] s0 = {0,0}, int64[2] e0 = {5,8}, int64[2] s1 = {1,0}, int64[2] e1 = {6,8}> {
        padded = Pad(i, pads)  at = Clip(padded, lo, hi)
        a = Slice(x, s0, e0, axes)  b = Slice(x, s1, e1, axes)
        [same] g = Gather(a, at)  [same] h = Gather(b, at)  y = Add(g, h) }"""
    x, i = draw(9, 7, 12, type="f4"), np.array([3, 4, 5, 6, 8])
    y = Simulated(tmp_path, graph, "--force", "rows-4wide-2along1")(x=x, i=i)["y"]
    np.testing.assert_array_equal(y, (x[:, :5, :8] + x[:, 1:6, :8])[[0, *i]])


@pytest.mark.parametrize(
    ("graph", "form", "shape"),
    [
        (unary("[m,n]", "Softmax(x)"), "looped-phased", (1, 20000)),
        (unary("[m,n]", "Softmax(x)"), "looped-phased", (700, 3)),
        (cumsum("[m,n]", 1, "float16"), "looped-phased", (2, 5000)),
        (unary("[m,2,h,w]", POOL), "patch", (3, 2, 9, 21)),
    ],
)
def test_dynamic_extents(model, graph, form, shape):
    model(graph).check(f"rows-{form}", x=draw(*shape))


@pytest.mark.parametrize(
    ("node", "shapes"),
    [
        ("Max(x, s)", [(3, 5, 98), (9, 4, 2), (9, 4, 3), (2, 3, 4), (3, 1, 9), (0, 2, 11)]),
        ("Max(x, s)", [(5, 600, 91), (3, 1000, 96)]),
        ("Softmax<axis=1>(x)", [(2, 9, 16), (2, 9, 41), (5, 3, 11), (2, 70, 3), (60, 70, 64)]),
        ("Transpose<perm=[0,2,1]>(x)", [(2, 16, 24), (2, 9, 24), (2, 16, 41), (3, 2, 3)]),
    ],
)
def test_each_shape_finds_a_kernel_of_its_regime(tmp_path, node, shapes):
    model = Simulated(tmp_path, f"(float16[a,b,c] x, float16[a,1,c] s) => (y) {{ y = {node} }}")
    for shape in shapes:
        x, s = draw(*shape), draw(shape[0], 1, shape[2])
        powers = np.exp(x.astype("f8"))
        expected = {
            "M": np.maximum(x, s),
            "S": powers / powers.sum(1, keepdims=True),
            "T": x.transpose(0, 2, 1),
        }
        np.testing.assert_allclose(model(x=x, s=s)["y"], expected[node[0]], rtol=2e-3, atol=1e-6)


@pytest.mark.parametrize(("form", "count"), [("1wide", 1), ("4wide", 1), ("5wide", 5)])
def test_idle_threads_report_no_fault(tmp_path, form, count):
    graph = f"(int32[6,5] x, int32[{count}] by) => (y) {{ y = Mod(x, by) }}"
    model = Simulated(tmp_path, graph, "--force", f"rows-{form}")
    x, by = np.arange(30, dtype="i4").reshape(6, 5), np.full(count, 7, "i4")
    np.testing.assert_array_equal(model(x=x, by=by)["y"], x % 7)
    assert "divided by zero" in model.fault(x=x, by=0 * by)
