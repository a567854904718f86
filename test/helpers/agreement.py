"""Compares a model in ONNX's text syntax with onnxruntime, on the oracle and on the simulator."""

import numpy as np
from onnx_text import parse
from oracle import assert_close, evaluate
from simulated import Simulated
from single_node import run_fused, run_onnxruntime


def assert_runs_agree(folder, text, *runs, weights=None, options=(), tolerance=1e-4):
    """Each run is a dict of inputs. Returns the compiled model."""
    model = parse(f"model {text}", opset=21, weights=weights)
    compiled = Simulated(folder, model, *options)
    scratch = folder / "oracle"
    scratch.mkdir()
    for feeds in runs:
        feeds = {given.name: np.asarray(feeds[given.name]) for given in model.graph.input}
        expected = run_onnxruntime(model, feeds)
        assert_close(evaluate(compiled.path, feeds.values(), scratch), expected, tolerance)
        assert_close(run_fused(model, feeds, scratch), expected, tolerance)
        actual = compiled(**feeds)
        assert_close([actual[output.name] for output in model.graph.output], expected, tolerance)
    return compiled
