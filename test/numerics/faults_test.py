# RUN: %pytest %s
"""A fault on the device is reported with its node, its input and its value, and only a real one."""

import numpy as np
import pytest
from commands import run, warpsmith
from onnx_text import parse, save
from simulated import TARGETS, Simulated

TABLE = np.arange(80, dtype=np.float32).reshape(10, 8)
LOOKUP = '(int64[n] ids) => (float[] y) { ["embed"] y = Gather(table, ids) }'


@pytest.mark.parametrize("target", TARGETS)
def test_a_token_outside_its_table(tmp_path, target):
    model = Simulated(tmp_path, LOOKUP, target=target, weights={"table": TABLE})
    for token in (10, -11, 2**40, -(2**63)):
        expected = f"node 'embed' (Gather): input 'ids' holds {token}, which is out of range"
        assert expected in model.fault(ids=[1, token, 2])
    assert not (tmp_path / "outputs" / "y.npy").exists()
    np.testing.assert_array_equal(model(ids=[9, -10, 0])["y"], TABLE[[9, 0, 0]])


@pytest.mark.parametrize("table", [TABLE[:1], np.ones_like(TABLE)])
def test_a_table_whose_rows_do_not_differ(tmp_path, table):
    graph = "(int64[n] ids) => (float[] y) { rows = Gather(table, ids)\ny = Abs(rows) }"
    model = Simulated(tmp_path, graph, weights={"table": table})
    assert "'ids' holds 10" in model.fault(ids=[0, 10])
    np.testing.assert_array_equal(model(ids=[-1])["y"], table[:1])


def test_check_fails_with_the_fault(tmp_path):
    model = Simulated(tmp_path, LOOKUP, weights={"table": TABLE})
    model.fault(ids=[12])
    assert "'ids' holds 12" in warpsmith(
        "check", model.path, "--inputs", tmp_path / "inputs", status=1
    )


@pytest.mark.parametrize(
    ("node", "shape"),
    [
        ("GatherElements(x, at)", "2, 2"),
        ("GatherND(x, at)", "2, 2"),
        ("ScatterElements(x, at, two)", "2, 2"),
        ('ScatterElements<reduction="add">(x, at, two)', "2, 2"),
        ("ScatterND(x, at, one)", "2, 2"),
        ('ScatterND<reduction="max">(x, at, one)', "2, 2"),
    ],
)
def test_every_indexed_operator(tmp_path, node, shape):
    graph = f"(float[3, 3] x, int64[{shape}] at) => (float[] y) {{ y = {node} }}"
    weights = {"one": np.ones(2, np.float32), "two": np.ones((2, 2), np.float32)}
    model, x = Simulated(tmp_path, graph, weights=weights), np.zeros((3, 3), np.float32)
    model(x=x, at=[[0, -3], [2, 1]])
    assert "'at'" in model.fault(x=x, at=[[0, 1], [2, 3]])
    assert "holds -4" in model.fault(x=x, at=[[-4, 1], [2, 0]])


def test_a_computed_index_names_where_it_comes_from(tmp_path):
    graph = """(int32[n] ids) => (float[] y) <int32 two = {2}> {
      ["shift"] later = Add(ids, two)
      y = Gather(table, later)
    }"""
    message = Simulated(tmp_path, graph, weights={"table": TABLE}).fault(ids=np.int32([8]))
    assert "the result of node 'shift', from input 'ids', holds 10" in message


def test_ops_that_share_a_kernel_keep_their_own_messages(tmp_path):
    graph = """(int64[4] a, int64[4] b, float[10, 8] t) => (float[] x, float[] y, float[] z) {
      z = Neg(t)
      ["first"] x = Gather(t, a)
      ["second"] y = Gather(t, b)
    }"""
    model, good, bad = Simulated(tmp_path, graph), [0, 1, 2, 3], [0, 1, 2, 30]
    assert len(list(model.bundle.glob("*/*.cubin"))) == 2
    assert "'first'" in model.fault(a=bad, b=good, t=TABLE)
    assert "'second'" in model.fault(a=good, b=bad, t=TABLE)


@pytest.mark.parametrize("operator", ["Div", "Mod"])
@pytest.mark.parametrize("name", ["int8", "int32", "uint32", "int64", "uint64"])
def test_integer_division_by_zero(tmp_path, operator, name):
    graph = f"({name}[n] a, {name}[n] b) => ({name}[] y) {{ y = {operator}(a, b) }}"
    model, a = Simulated(tmp_path, graph), np.array([7, 8, 9], name)
    assert "input 'b' holds 0, and an integer cannot be divided by zero" in model.fault(
        a=a, b=a % 2
    )
    # The threads past the end load zeros.
    assert model(a=a, b=a)["y"].tolist() == [operator == "Div"] * 3


def test_a_divisor_that_is_known_to_be_zero(tmp_path):
    graph = "m (int64[2] a) => (int64[] y) <int64[2] b = {1, 0}> { y = Div(a, b) }"
    path = save(parse(graph), tmp_path)
    assert "'b' holds 0" in warpsmith("compile", path, "--emit", "graph", status=1)


def test_a_constant_index_that_is_computed(tmp_path):
    graph = """(float[2000, 8] x) => (float[] y) {
      at = Mul(counts, counts)
      rows = Gather(table, at)
      y = Add(x, rows)
    }"""
    weights = {"table": TABLE, "counts": np.arange(2000) % 5}
    model = Simulated(tmp_path, graph, weights=weights)
    assert "holds 16" in model.fault(x=np.zeros((2000, 8), np.float32))


def test_no_fault_outside_the_part_of_a_concat_or_the_rows_of_a_product(tmp_path):
    graph = """(int32[n] a, int32[n] b, float16[n, 16] x) => (int32[] y, float16[] z) {
      q = Div(a, b)
      y = Concat<axis=0>(a, q, b)
      p = MatMul(x, w)
      f = Cast<to=10>(q)
      column = Unsqueeze(f, one)
      z = Mul(p, column)
    }"""
    weights = {"w": np.eye(16, dtype=np.float16), "one": np.array([1])}
    model = Simulated(tmp_path, graph, "--dim", "n=1..64", weights=weights)
    out = model(a=np.int32([6, 8, 9]), b=np.int32([3, 2, 1]), x=np.ones((3, 16), np.float16))
    assert out["y"].tolist() == [6, 8, 9, 2, 4, 9, 3, 2, 1]
    assert out["z"][:, 0].tolist() == [2, 4, 9]


def test_a_static_cache_that_is_full(tmp_path):
    graph = """(float[2, 4, 8] cache, float[2, 2, 8] new, int64[2] at) => (float[] y) {
      y = TensorScatter(cache, new, at)
    }"""
    model = Simulated(tmp_path, graph)
    given = {"cache": np.zeros((2, 4, 8), np.float32), "new": np.ones((2, 2, 8), np.float32)}
    assert model(at=[0, 2], **given)["y"][:, :, 0].tolist() == [[1, 1, 0, 0], [0, 0, 1, 1]]
    for start in (3, -1):
        message = model.fault(at=[0, start], **given)
        assert f"'at' holds {start}, and 2 positions from there do not fit a cache of 4" in message


def test_a_length_in_device_memory(tmp_path):
    graph = """(float[past, 8] keys, float[seq, 8] new) => (float[] more) {
      more = Concat<axis=0>(keys, new)
    }"""
    model = Simulated(tmp_path, graph, "--device-length")
    given = {"keys": np.zeros((6, 8), np.float32), "new": np.ones((2, 8), np.float32)}
    assert model(past_length=[4], **given)["more"][:, 0].tolist() == [0, 0, 0, 0, 1, 1]
    for length in (5, -1, 2**32):
        assert f"'past_length' holds {length}" in model.fault(past_length=[length], **given)


def test_a_graph_file_gets_checks_once(tmp_path):
    source = tmp_path / "lookup.mlir"
    source.write_text("""
      func.func @model(%table: !graph.tensor<[4] x i32>, %ids: !graph.tensor<[2] x i32>)
          -> !graph.tensor<[2] x i32> {
        %rows = graph.gather %table[%ids : i32] : <[4] x i32> -> <[2] x i32>
        %y = graph.map(%a = %ids : i32, %b = %rows : i32) -> <[2] x i32> {
          %quotient = arith.divsi %a, %b : i32
          graph.yield %quotient : i32
        }
        return %y : !graph.tensor<[2] x i32>
      }""")
    for _ in range(2):
        source.write_text(run("warpsmith", "compile", source, "--emit", "graph").stdout)
        assert source.read_text().count("graph.check") == 2
