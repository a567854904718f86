# RUN: %pytest %s
"""ONNX's Attention operator from the file to the simulator, against the reference evaluator."""

import numpy as np
import pytest

pytestmark = pytest.mark.parametrize("force", ["flashwgmma", "flash"])

QKV = "float16[1,4,70,32] q, float16[1,2,300,32] k, float16[1,2,300,32] v"


def test_packed_heads_need_no_transposes(model, force):
    model("""(float16[2,90,288] q, float16[2,90,96] k, float16[2,90,40] v) => (float16[] y) {
        y = Attention<q_num_heads=3, kv_num_heads=1, is_causal=1>(q, k, v)
    }""").fuses_to("attention").check(force)


def test_softcap_and_a_bias_for_each_score(model, force):
    model(f"""({QKV}, float16[1,4,70,300] bias) => (float16[] y) {{
        y = Attention<softcap=2.0>(q, k, v, bias)
    }}""").fuses_to("attention").check(force)


def test_a_mask_known_only_at_run_time(model, force):
    """Padding on the left, a diagonal, a hole, and one query with no key."""
    query, key = np.ogrid[:70, :300]
    mask = (key >= 140) & (key <= query + 230) & (key != 200) & (query != 66)
    draw = np.random.default_rng(0).standard_normal
    q, k, v = (draw((1, *shape, 32)).astype(np.float16) for shape in [(4, 70), (2, 300), (2, 300)])
    model(f"""({QKV}, bool[70,300] mask) => (float16[] y) {{
        y = Attention(q, k, v, mask)
    }}""").fuses_to("rows", "rows", "attention").check(force, q=q, k=k, v=v, mask=mask)


def test_past_and_present(model, force):
    model("""(float16[2,6,3,64] q, float16[2,2,3,64] k, float16[2,2,3,64] v,
              float16[2,2,150,64] oldK, float16[2,2,150,64] oldV)
             => (float16[] y, float16[] newK, float16[] newV) {
        y, newK, newV = Attention<is_causal=1>(q, k, v, , oldK, oldV)
    }""").check(force)
