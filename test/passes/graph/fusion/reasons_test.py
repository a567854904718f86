# RUN: %pytest %s
"""`--explain` prints the reason that the planner gave when it kept two ops apart."""

import numpy as np
import pytest
from commands import warpsmith
from onnx_text import parse, save

PRODUCT = "p = MatMul(x, x)"


def repeated(step, count):
    steps = (f"t{i + 1} = {step.format(f't{i}')}" for i in range(count))
    return f"t0 = Softmax(x) {' '.join(steps)} y = Identity(t{count})"


REASONS = {
    "together they would be too large a kernel": repeated("Mul({}, c)", 600),
    "it reduces, and 16 reductions fill this kernel": repeated("Softmax({})", 8),
    "it scans along rows": f"{PRODUCT} y = CumSum(p, one)",
    "it reduces along other rows": f"{PRODUCT} y = Softmax<axis=0>(p)",
    "it also needs the result of a later kernel": (
        f"{PRODUCT} s = CumSum(x, one) q = Transpose(s) y = Add(p, q)"
    ),
    "it reads elements at other points": f"{PRODUCT} q = Transpose(p) y = Add(p, q)",
    "this result is costly": "e = Erf(x) t = Transpose(e) y = Add(e, t)",
}


@pytest.mark.parametrize("reason", REASONS)
def test_explain_gives_the_reason(tmp_path, reason):
    text = f"g (float[32, 32] x) => (y) {{ {REASONS[reason]} }}"
    path = save(parse(text, weights={"c": np.float32(1.01), "one": np.int64(1)}), tmp_path)
    assert reason in warpsmith("compile", path, "--target", "sm_80", "--explain")
