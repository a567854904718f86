# RUN: %pytest %s
"""Whatever lies between a product and a group norm, it sums the right pixels."""

import numpy as np
import pytest
from onnx_text import parse, save
from oracle import assert_close, evaluate, opt

# How the images `c` come from the product `a`, and how many products can store their moments.
SOURCES = {
    "some channels": ("c = Slice(a, eight, end, two)", 1),
    "twice the same": ("c = Concat<axis = 2>(a, a)", 1),
    "three parts": ("b = MatMul(x, v)  c = Concat<axis = 2>(b, a, b)", 2),
    "a part that is given": ("c = Concat<axis = 2>(a, x)", 0),
    "more pixels": ("c = Concat<axis = 1>(a, a)", 0),
    "more images": ("c = Concat<axis = 0>(a, a)", 0),
    "fewer pixels": ("c = Slice(a, eight, end, one)", 0),
    "every other pixel": ("c = Slice(a, zero, end, one, two)", 0),
    "fewer images": ("c = Slice(a, one, end, zero)", 0),
    "images and pixels swapped": ("c = Transpose<perm = [1, 0, 2]>(a)", 0),
    "a row reduction": ("c = Softmax(a)", 0),
}


@pytest.mark.parametrize("name", SOURCES)
def test_fusion_changes_no_result(tmp_path, name):
    source, products = SOURCES[name]
    model = parse(f"""model (float[n,p,16] x, float[16,72] w, float[16,24] v) => (float[] y)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] eight = {{8}},
         int64[1] end = {{9223372036854775807}}, float[4] gain = {{1, 2, 3, 4}},
         int64[3] groups = {{0, 4, -1}}> {{
        a = MatMul(x, w)  {source}  t = Transpose<perm = [0, 2, 1]>(c)  g = Reshape(t, groups)
        y = InstanceNormalization(g, gain, gain) }}""")
    path = save(model, tmp_path)
    random = np.random.default_rng(0)
    inputs = [random.normal(1, 1, s).astype(np.float32) for s in [(3, 134, 16), (16, 72), (16, 24)]]
    passes = "--graph-simplify", "--graph-fuse"
    assert opt(path, *passes).count("moment 2") == products
    expected = evaluate(path, inputs, tmp_path)
    assert_close(evaluate(path, inputs, tmp_path, *passes), expected)
