# RUN: %pytest %s
"""Opsets from the oldest to the newest and beyond, and the standard's functions."""

import numpy as np
import onnx
import pytest
from commands import warpsmith
from onnx_text import parse, save
from oracle import Refused, opt
from single_node import Fed, assert_agrees, build, normal

RELU = "g (float[n] x) => (float[] y) { y = Relu(x) }"
IMAGE = Fed(normal(2, 3, 5, 6), "n")
STATISTICS = [np.abs(normal(3, 5, 6)) for _ in range(4)]
SCALES = [1.0, 1.0, 1.6, 2.5]


@pytest.mark.parametrize(
    ("opset", "op", "inputs", "attributes"),
    [
        (7, "BatchNormalization", STATISTICS, {"spatial": 0}),
        (8, "BatchNormalization", [each[:, 0, 0] for each in STATISTICS], {"epsilon": 0.1}),
        (7, "Clip", [], {"min": -0.5}),
        (10, "Clip", [], {"min": -0.5, "max": 0.25}),
        (7, "Dropout", [], {"ratio": 0.5}),
        (7, "Pad", [], {"pads": [0, 1, 2, -1, 1, 0, 0, 3], "value": 1.5}),
        (10, "Pad", [], {"pads": [0, 0, 2, 1, 0, 0, 1, 3], "mode": "reflect"}),
        (9, "Slice", [], {"starts": [1, -4], "ends": [1000, -1], "axes": [1, 3]}),
        (7, "Slice", [], {"starts": [1], "ends": [2]}),
        (7, "Upsample", [], {"scales": SCALES}),
        (9, "Upsample", [np.float32(SCALES)], {"mode": "linear"}),
        (10, "Resize", [np.float32([1, 1, 0.6, 2.5])], {}),
        (10, "Resize", [np.float32([1, 1, 0.6, 2.5])], {"mode": "linear"}),
        (7, "Softmax", [], {}),
        (9, "MeanVarianceNormalization", [], {}),
        (7, "LRN", [], {"size": 3, "alpha": 0.5}),
    ],
)
def test_earlier_forms(opset, op, inputs, attributes, tmp_path):
    assert_agrees(build(op, IMAGE, *inputs, opset=opset, **attributes), tmp_path)


@pytest.mark.parametrize(("opset", "last"), [(9, [0, 0, 0]), (11, [0, 0, 1])])
def test_negative_classes_count_from_opset_11(opset, last, tmp_path):
    built = build("OneHot", Fed(np.array([1, -1])), 3, [0, 1], opset=opset)
    assert_agrees(built, tmp_path, [np.array([[0, 1, 0], last])])


def test_only_an_opset_beyond_the_standard_is_warned_of(tmp_path):
    def compile_at(opset):
        path = save(parse(RELU, opset), tmp_path)
        return warpsmith("compile", path, "--target", "sm_90a", "--emit", "graph")

    newest = onnx.defs.onnx_opset_version()
    assert "warning" not in compile_at(newest)
    assert f"opset {newest + 1}; its operators are read as opset {newest}" in compile_at(newest + 1)


def test_a_newer_node_must_fit_the_known_form(tmp_path):
    with pytest.raises(Refused, match="attribute 'leak' is not supported"):
        opt(save(parse(RELU.replace("Relu", "Relu<leak=1>"), 99), tmp_path))


def test_an_older_opset_does_for_operators_that_have_not_changed(tmp_path):
    assert "graph.map" in opt(save(parse(RELU, 6), tmp_path))
    with pytest.raises(Refused, match="has changed since opset 5; export the model with an opset"):
        opt(save(parse(RELU, 5), tmp_path))


@pytest.mark.parametrize("op", ["BlackmanWindow", "HammingWindow", "HannWindow"])
def test_a_window_of_dynamic_length(op, tmp_path):
    text = f"g (float[n] x) => (float[] y) {{ n = Size(x) w = {op}<periodic=0>(n) y = Mul(x, w) }}"
    assert_agrees((parse(text, 17), {"x": normal(11)}), tmp_path)


def test_a_function_of_the_standard_checks_its_attributes(tmp_path):
    with pytest.raises(Refused, match="attribute 'alpha' is not supported"):
        opt(save(build("HammingWindow", 8, opset=17, alpha=0.5)[0], tmp_path))


def test_strings_training_and_classical_models_are_refused_at_once(tmp_path):
    model = parse("""g (string[2] s, seq(float[2]) list, float[2] x) => (float[] y) {
        a = StringConcat(s, s)  b = ai.onnx.ml.Scaler(x)  y = ai.onnx.preview.training.Adam(b) }""")
    with pytest.raises(Refused) as refused:
        opt(save(model, tmp_path))
    for cause in [
        "StringConcat is not supported (node StringConcat_a); it needs strings",
        "Scaler is not supported (node Scaler_b); it needs classical machine learning",
        "Adam is not supported (node Adam_y); it needs training",
        "input 's': the element type string",
        "input 'list': it must be a tensor",
    ]:
        assert cause in str(refused.value)
