# RUN: %pytest %s
"""Each form of the rows schedule on the work that it is for, against the reference evaluator."""

import numpy as np
import pytest


def draw(*shape, type="f2"):
    return np.random.default_rng(shape).normal(size=shape).astype(type)


def reduction(shape, axes, op="ReduceSum", type="float16"):
    numbers = ",".join(map(str, axes))
    return f"({type}{shape} x) => (y) <int64[{len(axes)}] axes = {{{numbers}}}> {{ y = {op}(x, axes) }}"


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
