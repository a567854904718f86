# RUN: %pytest %s
"""The rows schedule in each of its forms, against the reference evaluator."""

import numpy as np
import pytest

SOFTMAX = "(float16[5,{0}] x) => (float16[5,{0}] y) {{ y = Softmax(x) }}"


@pytest.mark.parametrize("length", [1, 35, 520])
def test_pointwise_with_broadcasts_and_mixed_widths(model, length):
    model(f"""(float16[7,{length}] x, float16[{length}] row, float16[7,1] column)
        => (float[7,{length}] y, bool[7,{length}] above) {{
        scaled = Mul(row, column)  y = Cast<to = 1>(x)  above = Greater(x, scaled)
    }}""").check("rows-pointwise")


def test_rows_of_no_length(model):
    x = np.zeros((5, 0), "f2")
    assert model(SOFTMAX.format("n")).run("rows", "--dim", "n=0..300", x=x)["y"].shape == (5, 0)


@pytest.mark.parametrize("form", ["resident", "looped"])
@pytest.mark.parametrize("threads, length", [(4, 24), (32, 131), (128, 1000)])
def test_rows_within_a_warp_and_across_warps(model, form, threads, length):
    model(SOFTMAX.format(length)).fuses_to("rows").check(f"rows-{form}-{threads}threads")


def test_a_row_too_long_for_registers(model):
    model("""(float[70001] x, float[70001] w) => (float[70001] y) {
        y = LayerNormalization(x, w) }""").fuses_to("rows").check("rows")


@pytest.mark.parametrize("length", [1, 64, 67, 300])
def test_buckets_of_a_dynamic_length(model, length):
    x = np.random.default_rng(0).normal(size=(5, length)).astype("f2")
    model(SOFTMAX.format("n")).check("rows", "--dim", "n=0..300", x=x)


@pytest.mark.parametrize("form", ["resident", "looped"])
def test_reductions_keep_nan_and_infinities(model, form):
    x = -np.arange(1, 4 * 70 + 1, dtype="f4").reshape(4, 70)
    x[0, 69], x[1, 3], x[2] = np.nan, np.inf, -np.inf
    model("""(float[4,70] x) => (float[4,1] most, float[4,1] least, float[4,1] sum)
        <int64[1] last = {1}> {
        most = ReduceMax(x, last)  least = ReduceMin(x, last)  sum = ReduceSum(x, last)
    }""").check(f"rows-{form}-64threads", x=x)


@pytest.mark.parametrize("type", ["int8", "uint8", "uint32", "int64"])
def test_integer_reductions_over_the_whole_range(model, type):
    limits = np.iinfo(type)
    x = np.random.default_rng(0).integers(limits.min, limits.max, (3, 70), type)
    model(f"""({type}[3,70] x) => ({type}[3,1] most, {type}[3,1] least) <int64[1] last = {{1}}> {{
        most = ReduceMax(x, last)  least = ReduceMin(x, last) }}""").check("rows-64threads", x=x)


def test_an_empty_row_reduces_to_the_identity(model):
    model("""(float[3,n] x) => (float[3,1] y) <int64[1] last = {1}> {
        y = ReduceProd(x, last) }""").check("rows", "--dim", "n=0..8", x=np.zeros((3, 0), "f4"))


@pytest.mark.parametrize("type, axis", [("int64", 1), ("float", 1), ("float16", 0)])
def test_scans_carry_their_total_from_warp_to_warp(model, type, axis):
    model(f"""({type}[37,101] x) => ({type}[37,101] y) <int64 axis = {{{axis}}}> {{
        y = CumSum(x, axis) }}""").check("rows")


def test_a_gather_of_whole_rows(model):
    table = np.arange(9 * 40, dtype="f2").reshape(9, 40)
    model(
        "(float16[9,40] table, int64[4] ids) => (float16[4,40] y) { y = Gather(table, ids) }"
    ).check("rows", table=table, ids=np.array([8, 0, -1, 3]))


@pytest.mark.parametrize("type", ["int64", "double"])
def test_a_huge_odd_power_keeps_its_sign(model, type):
    x = np.array([-1, -1, 1, -2, -2], "f4")
    p = np.array([2**30 + 1, 2**30, 2**30 + 1, 2**30 + 1, 3], type)
    graph = f"(float[5] x, {type}[5] p) => (float[5] y) {{ y = Pow(x, p) }}"
    assert model(graph).run("rows", x=x, p=p)["y"].tolist() == [-1, 1, 1, -np.inf, -8]


def test_a_quotient_that_is_floored_is_not_approximated(model):
    by = np.arange(1, 200, dtype="f2")
    model("""(float16[199] x, float16[199] by) => (float16[199] y) {
        quotient = Div(x, by)  y = Floor(quotient) }""").check("rows", x=3 * by, by=by)


def test_approximate_division_takes_huge_and_tiny_divisors(model):
    x = np.array([2.0**126, 2.0**-126, -(2.0**100), 1], "f4")
    model("(bfloat16[4] x, bfloat16[4] by) => (bfloat16[4] y) { y = Div(x, by) }").check(
        "rows", x=x, by=x
    )


def test_a_confident_prediction_keeps_its_tiny_loss(model):
    graph = """(float[1,2] x, int64[1] label) => (float[1] y) {
        y = SoftmaxCrossEntropyLoss<reduction = "none">(x, label) }"""
    y = model(graph).run("rows", x=np.float32([[20, 0]]), label=np.int64([0]))["y"]
    np.testing.assert_allclose(y, np.exp(-20), rtol=1e-5)
