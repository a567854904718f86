# RUN: %pytest %s
"""A bundle's ranges are true, and its refusals speak of the caller's tensors."""

import numpy as np
import pytest
from onnx_text import parse, save

import warpsmith

TABLE = np.arange(24 * 4, dtype=np.float32).reshape(24, 4)
DECODER = """g (float[seq, 4] x, float[past, 4] old) => (float[all, 4] new) <int64 one = {1}> {
    s = Shape<end=1>(x) p = Shape<end=1>(old) end = Add(p, s) at = Range(p, end, one)
    positions = Gather(table, at) placed = Add(x, positions) new = Concat<axis=0>(old, placed)
}"""


def load(folder, graph, *flags, **weights):
    path = save(parse(graph, weights=weights), folder)
    return warpsmith.load(warpsmith.compile(path, "sm_86", flags=flags), "sim")


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(("capacity", "length"), [(7, 5), (24, 22), (25, 5), (48, 22)])
def test_a_capacity_may_exceed_the_table_of_positions(tmp_path, capacity, length):
    model = load(tmp_path, DECODER, "--device-length", table=TABLE)
    cache, expected = np.zeros((2, capacity, 4), np.float32)
    expected[length : length + 2] = TABLE[length : length + 2] + 1
    model({"x": ones(2, 4), "old": cache, "past_length": np.int64([length])}, {"new": cache})
    np.testing.assert_array_equal(cache, expected)


def test_a_range_ends_where_runs_do(tmp_path):
    model = load(tmp_path, DECODER, "--dim", "seq=3..8", table=TABLE)
    assert model({"x": ones(3, 4), "old": ones(21, 4)})["new"].shape == (24, 4)
    with pytest.raises(
        warpsmith.Error, match=r"past = 22, .* for 0\.\.21; node 'Gather_positions'"
    ):
        model({"x": ones(3, 4), "old": ones(22, 4)})


def test_a_range_that_a_reshape_cuts_short_names_it(tmp_path):
    graph = """g (float[3, n] x) => (y) <int64[1] rest = {-1}> {
        n = Shape<start=1>(x) shape = Concat<axis=0>(n, rest) y = Reshape(x, shape) }"""
    with pytest.raises(warpsmith.Error, match=r"compiled for 1\.\.1048576; node 'Reshape_y'"):
        load(tmp_path, graph)({"x": ones(3, 0)})


def test_a_broken_constraint_names_the_inputs(tmp_path):
    model = load(tmp_path, DECODER, table=TABLE)
    with pytest.raises(warpsmith.Error) as refusal:
        model({"x": ones(5, 4), "old": ones(20, 4)})
    assert "past = 20, from axis 0 of input 'old'" in str(refusal.value)
    assert "seq = 5, from axis 0 of input 'x') is more than 24" in str(refusal.value)


def test_a_difference_is_written_as_one(tmp_path):
    graph = """g (float[n] x, float[m] rest) => (y) <int64[1] one = {1}, int64[1] end = {9999999}> {
        tail = Slice(x, one, end) y = Add(tail, rest) }"""
    model = load(tmp_path, graph.replace("[m]", '["n - 1"]').replace("Add", "Concat<axis=0>"))
    with pytest.raises(
        warpsmith.Error, match=r"'rest' has extent 4 .* must be 3 \(n - 1, with n = 4"
    ):
        model({"x": ones(4), "rest": ones(4)})


def test_a_cache_of_another_layout_is_told_the_rule(tmp_path):
    graph = """g (float[2, past, 4] a, float[2, past, 4] b, float[2, 1, 4] x) => (more_a, more_b) {
        more_a = Concat<axis=1>(a, x) more_b = Concat<axis=1>(b, x) }"""
    with pytest.raises(warpsmith.Error) as refusal:
        a, b = ones(2, 8, 4), ones(2, 9, 4)
        inputs = {"a": a[:, :3], "b": b[:, :3], "x": ones(2, 1, 4)}
        load(tmp_path, graph)(inputs, {"more_a": a[:, :4], "more_b": b[:, :4]})
    assert "input 'b' has stride 36 on axis 0, but it must be 32: a cache is" in str(refusal.value)
    assert str(refusal.value).endswith("one capacity, which is taken from input 'a'")


def test_an_input_whose_default_was_compiled_in_cannot_be_fed(tmp_path):
    graph = "g (float[2] x, float[1] temperature) => (y) { y = Div(x, temperature) }"
    model = load(tmp_path, graph, temperature=np.float32([4]))
    assert model({"x": ones(2)})["y"].tolist() == [0.25, 0.25]
    with pytest.raises(warpsmith.Error, match=r"temperature.*initializer"):
        model({"x": ones(2), "temperature": ones(1)})
