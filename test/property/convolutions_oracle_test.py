# RUN: %pytest %s
"""The oracle evaluates what the importer made, so it is itself held against onnxruntime."""

import convolutions
import numpy as np
import onnxruntime
import oracle
import pytest
from onnx_text import save


@pytest.mark.parametrize("seed", range(30))
def test_a_random_convolution_is_imported_as_onnxruntime_reads_it(tmp_path, seed):
    graph, model = convolutions.draw(seed, "any", integers=False, dtype="f32")
    model.ir_version = 10
    actual = oracle.evaluate(save(model, tmp_path), graph.inputs.values(), tmp_path)
    # onnxruntime divides by an empty batch.
    if len(graph.inputs["x0"]) == 0:
        assert all(np.size(output) == 0 for output in actual)
        return
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    oracle.assert_close(actual, session.run(None, graph.inputs), 1e-3)
