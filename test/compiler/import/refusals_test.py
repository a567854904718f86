# RUN: %pytest %s
"""Bad files, graphs and settings are refused with their cause."""

import re

import numpy as np
import onnx
import pytest
from onnx_text import parse, save
from oracle import Refused, evaluate, opt

RELU = "g (float[n, 4] x) => (float[] y) { y = Relu(x) }"


def refusal(path, dims=()):
    with pytest.raises(Refused) as refused:
        opt(path, dims=dims)
    return str(refused.value)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"\x1f\x8b\x08\x00", "compressed with gzip"),
        (b"PK\x03\x04" + bytes(30), "PyTorch checkpoint"),
        (b"\x80\x02\x8a\x0a", "pickled"),
        (b"\x10" + bytes(7) + b'{"w":{}}', "safetensors checkpoint"),
        (b"GGUF\x03", "GGUF checkpoint"),
        (b"<!DOCTYPE html>", "HTML"),
        (b"\xef\xbb\xbf\r\n\n  <html>", "HTML"),
        (parse(RELU).SerializeToString()[:30], "truncated or corrupt"),
    ],
)
def test_files_that_are_no_model(contents, cause, tmp_path):
    (tmp_path / "model.onnx").write_bytes(contents)
    assert cause in refusal(tmp_path / "model.onnx")


def with_external_weight(folder, **entries):
    model = parse("g (float[2] x) => (float[] y) { y = Add(x, w) }")
    weight = model.graph.initializer.add(name="w", dims=[2], data_type=onnx.TensorProto.FLOAT)
    weight.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        weight.external_data.add(key=key, value=value)
    folder.mkdir()
    (folder.parent / "blob").write_bytes(np.array([1, 2], np.float32).tobytes())
    (folder / "w.bin").symlink_to("../blob")
    (folder / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    return save(model, folder)


def test_external_data_may_be_behind_a_link(tmp_path):
    path = with_external_weight(tmp_path / "snapshot é", location="w.bin")
    assert evaluate(path, [np.ones(2, np.float32)], tmp_path)[0].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "../blob"}, "not inside the model's folder"),
        ({"location": "a/../../blob"}, "not inside the model's folder"),
        ({"location": "/blob"}, "not inside the model's folder"),
        ({"location": "missing.bin"}, "missing.bin"),
        ({"location": "pointer"}, "Git LFS pointer"),
        ({"location": "w.bin", "offset": "-4"}, "invalid external-data offset '-4'"),
        ({"location": "w.bin", "offset": str(2**64 - 1)}, "has only 8 bytes"),
        ({"location": "w.bin", "length": "4"}, "needs 8 bytes, but has 4"),
    ],
)
def test_bad_external_data(entries, cause, tmp_path):
    message = refusal(with_external_weight(tmp_path / "model", **entries))
    assert "tensor 'w'" in message
    assert cause in message


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Add(x, i)", "one element type, not f32 and i64"),
        ("y = Add(x, v)", "[n, 4] and [3] must broadcast, but 4 is not 3"),
        ("y = Add(x)", "input 1 is missing"),
        ("y = Add(x, x, x)", "takes at most 2"),
        ("y = Add(x, nothing)", "'nothing' is not an input"),
        ("y = Sqrt(i)", "input 0 must hold floats, not i64"),
        ("y = Relu<alpha=1.0>(x)", "attribute 'alpha' is not supported"),
        ("y = Softmax<axis=1.0>(x)", "attribute 'axis' has the wrong type"),
        ("y = Softmax<axis=2>(x)", "there is no axis 2 among 2"),
        ("y = Transpose<perm=[0, 0]>(x)", "axis 0 is given twice"),
        ("y, z = Relu(x)", "it has 2 outputs"),
        ("y = Squeeze(x, i)", "input 1 must follow from constants and shapes"),
        (
            "s = Shape(x) f = Cast<to=1>(s) r = Sqrt(f) k = Cast<to=7>(r) y = Expand(v, k)",
            "input 1 decides a shape, but is computed in a way that cannot be followed",
        ),
        ("s = Constant<value_ints=[2]>() y = Reshape(v, s)", "but 3 is not 2"),
        ("s = Constant<value_ints=[-1, -1]>() y = Reshape(v, s)", "only one extent may be -1"),
        ("k = Constant<value_int=3>() y = Gather(v, k)", "the indices must stay inside"),
        ("s = Constant<value_ints=[4294967296, 4294967296]>() y = ConstantOfShape(s)", "2^44"),
        ("q = Cast<to=7>(x) y = Gemm<alpha=1e30, transB=1>(q, q)", "integers cannot be scaled"),
        ("y = Cast<to=8>(x)", "element type string"),
        ("q = Cast<to=17>(x) y = MatMul(q, q)", "input 0 must hold numbers, not f8E4M3FN"),
        ("y = DequantizeLinear(x, v)", "there are no codes of f32"),
        ("y = QuantizeLinear(x, i)", "the scales must be floats of 32 bits or fewer, not i64"),
        ("y = QuantizeLinear(x, v)", "one for each position along the axis, but 3 is not 4"),
        ("y = QuantizeLinear<block_size=2>(x, x)", "a scale for each block, but 4 is not 2"),
        ("y = com.microsoft.MatMulNBits<K=4, N=1, bits=3, block_size=16>(x)", "4 or 8 bits, not 3"),
        ("y = com.microsoft.MatMulNBits<K=4, N=1, block_size=16>(x, i)", "an initializer of uint8"),
        ("y = Identity(i)", "output 'y': it is stated to be f32, but the graph computes i64"),
        ('y = Einsum<equation="ijk">(x)', "'ijk' does not describe the shape [n, 4]"),
        (
            """s = Shape<end=1>(x) k = Constant<value_int=1>() c = Equal(s, k)
            y = If<then_branch = t () => (x) {}, else_branch = e () => (v) {}>(c)""",
            "tensors of 2 and 1 axes, so the condition must be constant; fix n with --dim",
        ),
    ],
)
def test_ill_formed_nodes(body, cause, tmp_path):
    model = parse(f"g (float[n, 4] x, float[3] v, int64[2] i) => (float[] y) {{ {body} }}")
    assert cause in refusal(save(model, tmp_path))


def test_all_problems_are_listed_at_once(tmp_path):
    model = parse("""g (float[2] x, float[3] v) => (float[] y) {
        a = StringNormalizer(x)  b = com.microsoft.BeamSearch(a)
        c = Add(x, v)  d = Relu(c)  y = local.F(d)
    }
    <domain: "local", opset_import: ["": 23]> F (x) => (y) { y = Det(x) }""")
    errors = re.findall("error: .*", refusal(save(model, tmp_path)))
    assert [error.split("): ", 1)[1] for error in errors] == [
        "operator Det is not supported (node F_y/Det_y)",
        "operator StringNormalizer is not supported (node StringNormalizer_a); it needs strings",
        "operator com.microsoft.BeamSearch is not supported (node BeamSearch_b); it is private to "
        "onnxruntime, so use the unoptimised export of the model",
        "node 'Add_c' (Add): [2] and [3] must broadcast, but 2 is not 3",
    ]


def test_an_output_that_is_left_out(tmp_path):
    model = parse("""g (float[2] x) => (float[] y) { y = local.F(x) }
        <domain: "local", opset_import: ["": 23]> F (x, optional) => (optional) { a = Neg(x) }""")
    assert "an input of a function that the call leaves out" in refusal(save(model, tmp_path))
    model = parse(RELU)
    model.graph.node[0].output[0] = model.graph.output[0].name = ""
    assert "output '': '' is not an input" in refusal(save(model, tmp_path))


def test_a_recursive_function(tmp_path):
    model = parse("""g (float[2] x) => (float[] y) { y = local.F(x) }
        <domain: "local", opset_import: ["": 23]> F (x) => (y) { a = local.F(x) y = local.F(a) }""")
    assert "nests more than 64 deep" in refusal(save(model, tmp_path))


@pytest.mark.parametrize(
    ("dims", "cause"),
    [
        (["seq=4"], "the model has no such dimension; it has n"),
        (["n"], "is not NAME=N or NAME=LO..HI"),
        (["n=1.."], "is not NAME=N or NAME=LO..HI"),
        (["n=8..4"], "needs 0 <= LO <= HI"),
        (["n=-1"], "needs 0 <= LO <= HI"),
        (["n=1", "n=2"], "is given twice"),
    ],
)
def test_bad_settings(dims, cause, tmp_path):
    assert cause in refusal(save(parse(RELU), tmp_path), dims)


SUMS = "*".join(f"(a{i} + b{i})" for i in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("module {" * 100_000, "more than 256 deep"),
        ("module attributes {a.b = " + '["]", // ]\n' * 100_000, "more than 256 deep"),
        (f"func.func @f(%x: !graph.tensor<[{SUMS}] x f32>)", "too many terms"),
    ],
    ids=["regions", "attributes", "terms"],
)
def test_text_past_the_limits(text, cause, tmp_path):
    (tmp_path / "model.mlir").write_text(text)
    assert cause in refusal(tmp_path / "model.mlir")
