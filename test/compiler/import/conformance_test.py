# RUN: %pytest %s
"""ONNX's own test cases, for every operator of the registry. They have static shapes."""

import re
import subprocess
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx_text import save
from oracle import assert_close, evaluate

# The inputs that decide shapes must be known while importing, so they become initializers.
SHAPING = {
    "ConstantOfShape|If|.*Window": [0],
    "Range": [0, 1, 2],
    "Dropout": [2],
    "Pad|STFT": [1, 3],
}
SHAPING |= {"Resize": [1, 2, 3], "Slice": [1, 2, 3, 4], "Col2Im|DFT": [1, 2]}
SHAPING["MelWeightMatrix"] = [0, 1, 2, 3, 4]
SHAPING["Reduce.*|Cum.*|Expand|OneHot|Reshape|Split.*|Squeeze|Tile|Unsqueeze|Unpack"] = [1]
SHAPING["AffineGrid|CenterCropPad|TopK|Upsample"] = [1]

DOCUMENTED_LIMITS = "training|scan_sum|scatter.*mean"
# This has no pads, yet its expected values count what ceil_mode adds as such. onnxruntime does not.
DISPUTED = "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# These cast floats that the integer type cannot hold, which ONNX leaves undefined.
UNDEFINED = "cast.*_to_U?INT4"
# These expect the very numbers that NumPy once drew.
RANDOM = "bernoulli"


def is_plain(value):
    types = "bool|u?int(4|8|16|32|64)|b?float(16|32|64)|float[48]_(e2m1fn|e4m3fn|e5m2|e8m0fnu)"
    return isinstance(value, np.ndarray | np.generic) and re.fullmatch(types, value.dtype.name)


def as_npy_holds_it(value):
    if value.dtype.isbuiltin == 1:
        return value
    return value.astype({"int4": np.int8, "uint4": np.uint8}.get(value.dtype.name, np.float32))


def collect():
    table = subprocess.check_output(["warpsmith-opt", "/dev/null", "--print-operators"], text=True)
    operators = set(re.findall(r"\b[A-Z]\w+", table.split("### Refused")[0]))
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    for case in cases:
        skipped = f"expanded|{DOCUMENTED_LIMITS}|{DISPUTED}|{UNDEFINED}|{RANDOM}"
        if re.search(skipped, case.name):
            continue
        inputs, outputs = (
            [onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in side]
            for side in case.data_sets[0]
        )
        known = all(node.op_type in operators for node in case.model.graph.node)
        are_tensors = all(value.type.HasField("tensor_type") for value in case.model.graph.input)
        if known and are_tensors and all(is_plain(value) for value in inputs + outputs):
            yield pytest.param(case.model, inputs, outputs, id=case.name)


CASES = list(collect())


def test_the_cases_were_found():
    assert len(CASES) > 1200


@pytest.mark.parametrize(("model", "inputs", "expected"), CASES)
def test_case(model, inputs, expected, tmp_path):
    node = model.graph.node[0]
    shaping = next((v for ops, v in SHAPING.items() if re.fullmatch(ops, node.op_type)), [])
    fed = []
    for declared, value in zip(model.graph.input, inputs, strict=True):
        if declared.name in [name for i, name in enumerate(node.input) if i in shaping]:
            constant = onnx.numpy_helper.from_array(np.asarray(value), declared.name)
            model.graph.initializer.append(constant)
        else:
            fed.append(as_npy_holds_it(value))
    tolerance = {"float16": 3e-3, "bfloat16": 2e-2}.get(expected[0].dtype.name, 1e-4)
    actual = evaluate(save(model, tmp_path), fed, tmp_path, "--graph-simplify")
    assert_close(actual, expected, tolerance)
