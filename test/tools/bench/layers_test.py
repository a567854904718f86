# RUN: %pytest %s
from collections import Counter
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import warpsmith
from bench.entries import Entry, Status
from bench.layers.bundles import build_entries
from bench.layers.draw import draw_layers
from bench.layers.layer import Layer
from bench.layers.summary import format_layers
from bench.report import Outcome

LAYERS = draw_layers(seed=1, count=60)


def test_layers_follow_from_the_seed_alone():
    assert draw_layers(1, 20) == LAYERS[:20] != draw_layers(2, 20)


def test_layers_are_of_every_sort():
    ranks = Counter(len(layer.sizes) for layer in LAYERS)
    assert ranks == {2: 54, 1: 3, 3: 3}
    assert {layer.dtype for layer in LAYERS} == {"f16", "bf16", "tf32"}
    assert {layer.batch for layer in LAYERS} == {1, 2, 4, 8, 16, 32, 64}
    assert any(layer.channels % 8 for layer in LAYERS if layer.kind != "stem")


@pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: layer.name)
def test_a_layers_output_has_the_size_that_onnx_infers(layer):
    (output,) = replace(layer, channels=1, filters=1, groups=1).case().model().graph.output
    shape = [axis.dim_value for axis in output.type.tensor_type.shape.dim]
    assert shape == [layer.batch, *layer.output_sizes(), 1] and min(shape) > 0


def test_every_entry_of_a_layer_matches_the_reference(tmp_path):
    layer = Layer("dense", 16, 8, (6, 5), (3, 3), stride=2, batch=2)
    entries = build_entries(layer.case(), tmp_path, "sm_90a", [], 1)
    assert [entry.name for entry in entries] == ["fixed", "dynamic", "candidate 1"]
    assert "(estimate " in entries[2].detail

    inputs = {"a": np.random.default_rng(0).normal(size=(2, 6, 5, 16)).astype("f2")}
    (expected,) = ReferenceEvaluator(onnx.load(tmp_path / "fixed.onnx")).run(None, inputs)
    for entry in entries:
        with warpsmith.load(entry.bundle, "sim") as model:
            np.testing.assert_allclose(model(inputs)["y"], expected, atol=1e-2)


def test_the_summary_names_the_layers_that_miss_a_bar():
    def outcome(layer, **times):
        entries = [Entry(name, name == "cudnn", microseconds=t) for name, t in times.items()]
        return Outcome(layer, entries)

    text = format_layers(
        [
            outcome(LAYERS[0], cudnn=20, fixed=10, dynamic=15),
            outcome(LAYERS[1], cudnn=5, fixed=10, dynamic=10, candidate=8),
            Outcome(LAYERS[2], [Entry("fixed", status=Status.WRONG, microseconds=1)]),
        ]
    )
    assert f"over ours: 1.000 over 2 layers\n  0.500  {LAYERS[1].name}" in text
    assert f"over fixed: 1.225 over 2 layers\n  1.500  {LAYERS[0].name}\n\n" in text
    assert f"1.250  {LAYERS[1].name}" in text and f"WRONG        {LAYERS[2].name}" in text
