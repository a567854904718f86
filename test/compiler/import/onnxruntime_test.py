# RUN: %pytest %s
"""onnxruntime's own operators, against its CPU kernels or their plain spellings."""

import re

import numpy as np
import pytest
from onnx_text import parse, save
from oracle import Refused, assert_close, opt
from single_node import (
    Fed,
    assert_agrees,
    build,
    integers,
    normal,
    run_fused,
    run_onnxruntime,
    run_simulated,
)

MS = "com.microsoft."


def tokens(width=16, length=5, dims="b s"):
    return Fed(normal(2, length, width), dims)


def ids(high):
    return Fed(integers(0, high, 2, 5, dtype=np.int32), "b s")


def ones_up_to(lengths, keys):
    return np.int32(np.arange(keys) < np.array(lengths)[:, None])


TABLES = [normal(9, 16), normal(7, 16), normal(2, 16), normal(16), normal(16)]
LAYERS = [
    ("Gelu", [tokens()], {}),
    ("BiasGelu", [tokens(), normal(16)], {}),
    ("FastGelu", [tokens(), normal(16)], {}),
    ("QuickGelu", [tokens()], {}),
    ("SkipLayerNormalization", [tokens(), tokens(), *normal(3, 16)], {"outputs": [0, 3]}),
    ("SkipLayerNormalization", [tokens(), Fed(normal(5, 16), "s"), normal(16)], {"epsilon": 0.1}),
    ("SkipSimplifiedLayerNormalization", [tokens(), tokens(), *normal(2, 16)], {"outputs": [0, 3]}),
    (
        "EmbedLayerNormalization",
        [ids(9), ids(2), *TABLES, Fed(ones_up_to([5, 2], 5), "b s")],
        {"outputs": 3},
    ),
    ("FusedMatMul", [tokens(), tokens()], {"transB": 1, "alpha": 0.25}),
    ("FusedMatMul", [Fed(normal(4, 2, 3)), normal(2, 4, 5)], {"transA": 1, "transBatchA": 1}),
    (
        "FusedGemm",
        [Fed(normal(3, 4)), normal(5, 4), normal(5)],
        {"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.3},
    ),
    (
        "FusedConv",
        [Fed(normal(1, 2, 5, 5)), normal(3, 2, 3, 3), normal(3), Fed(normal(1, 3, 3, 3))],
        {"activation": "Clip", "activation_params": [0.0, 2.0]},
    ),
    ("RotaryEmbedding", [tokens(), Fed(np.array([3])), *normal(2, 9, 4)], {}),
    (
        "RotaryEmbedding",
        [tokens(), Fed(integers(0, 9, 2, 5), "b s"), *normal(2, 9, 2)],
        {"num_heads": 2, "rotary_embedding_dim": 4, "interleaved": 1},
    ),
]


@pytest.mark.parametrize(("op", "inputs", "attributes"), LAYERS)
def test_layers(op, inputs, attributes, tmp_path):
    assert_agrees(build(MS + op, *inputs, **attributes), tmp_path)


@pytest.mark.parametrize(
    ("fused", "plain"),
    [
        ("SimplifiedLayerNormalization(x, g)", "y = RMSNormalization(x, g)"),
        (MS + "BiasAdd(x, g, z)", "a = Add(x, g) y = Add(a, z)"),
        (
            MS + "BiasSplitGelu(x, g)",
            "a = Add(x, g) l, r = Split<axis=3, num_outputs=2>(a) e = Gelu(r) y = Mul(e, l)",
        ),
        (
            MS + "GemmFastGelu(x, w, g)",
            'p = MatMul(x, w) a = Add(p, g) y = Gelu<approximate="tanh">(a)',
        ),
        (
            MS + "SkipGroupNorm<groups=2, activation=1>(x, g, g, z, g)",
            """a = Add(x, z) s = Add(a, g) t = Transpose<perm=[0, 3, 1, 2]>(s)
            r = GroupNormalization<num_groups=2>(t, g, g) u = Swish(r)
            y = Transpose<perm=[0, 2, 3, 1]>(u)""",
        ),
        (
            MS + "NhwcConv<pads=[1, 1, 1, 1]>(x, z)",
            """t = Transpose<perm=[0, 3, 1, 2]>(x) k = Transpose<perm=[0, 3, 1, 2]>(z)
            c = Conv<pads=[1, 1, 1, 1]>(t, k) y = Transpose<perm=[0, 2, 3, 1]>(c)""",
        ),
    ],
)
def test_layers_that_the_cpu_lacks(fused, plain, tmp_path):
    feeds = {"x": normal(2, 3, 3, 8), "z": normal(2, 3, 3, 8)}
    weights = {"g": normal(8), "w": normal(8, 8)}
    header = "g (float[2, 3, 3, 8] x, float[2, 3, 3, 8] z) => (y)"
    fused, plain = (parse(f"{header} {{ {b} }}", 24, weights) for b in (f"y = {fused}", plain))
    assert_agrees((fused, feeds), tmp_path, run_fused(plain, feeds, tmp_path))


@pytest.mark.parametrize(("bits", "has_zeros"), [(2, True), (4, False), (4, True), (8, True)])
def test_gather_block_quantized(bits, has_zeros, tmp_path):
    data, scales = integers(0, 256, 6, 6 * bits, dtype=np.uint8), normal(6, 3)
    zeros = integers(0, 256, 6, (3 * bits + 7) // 8, dtype=np.uint8) if has_zeros else None
    rows = Fed(np.array([[5, -2, 0], [6, -7, 1]]), "b s")
    built = build(MS + "GatherBlockQuantized", data, rows, scales, zeros, bits=bits, block_size=16)
    assert_agrees(built, tmp_path)


PADDINGS = {
    "none": lambda keys: None,
    "lengths": lambda keys: Fed(np.int32([keys, 2]), "b"),
    "ones": lambda keys: Fed(ones_up_to([keys, 2], keys), "b total"),
    "pairs": lambda keys: Fed(
        np.int32(normal(2, 5, keys) > -1) | (np.arange(keys) == 0).astype(np.int32), "b s total"
    ),
}


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("past", [0, 3])
@pytest.mark.parametrize("projects", [False, True])
def test_attention(padding, past, projects, tmp_path):
    mask, bias = PADDINGS[padding](past + 5), Fed(normal(1, 2, 5, past + 5), "_ _ s total")
    how = {"num_heads": 2, "unidirectional": int(past > 0), "scale": 0.2}
    if projects:
        rest = [Fed(normal(2, 2, 2, past, 8), "_ b _ past")] if past else [None, bias]
        inputs = tokens(), normal(16, 48) / 4, normal(48), mask, *rest
        built = build(MS + "Attention", *inputs, outputs=2 if past else 1, **how)
    else:
        caches = [Fed(normal(2, 2, past, 8), "b _ past") for _ in range(2 if past else 0)]
        inputs = tokens(), tokens(), tokens(), normal(48), mask, bias, *caches
        built = build(MS + "MultiHeadAttention", *inputs, outputs=1 + len(caches), **how)
    assert_agrees(built, tmp_path)


def test_attention_with_left_padding_and_narrow_values(tmp_path):
    inputs = tokens(dims=""), normal(16, 40) / 4, normal(40), Fed(np.int32([5, 4, 2, 0]))
    built = build(MS + "Attention", *inputs, num_heads=2, qkv_hidden_sizes=[16, 16, 8])
    assert_agrees(built, tmp_path)


def test_cross_attention_over_a_cache(tmp_path):
    caches = [Fed(normal(2, 2, 7, 8), "b _ frames") for _ in range(2)]
    assert_agrees(
        build(MS + "MultiHeadAttention", tokens(), *caches, normal(48), num_heads=2), tmp_path
    )


def test_the_projections_before_multi_head_attention_are_one_product(tmp_path):
    text = """g (float[b, s, 64] x) => (y) { q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)
        y = com.microsoft.MultiHeadAttention<num_heads=2>(q, k, v, bias) }"""
    weights = {f"w{name}": normal(64, 64) for name in "qkv"} | {"bias": normal(192)}
    fused = opt(save(parse(text, weights=weights), tmp_path), "--graph-simplify", "--graph-fuse")
    kinds = re.findall(r"= graph\.(\w+)\(", fused)
    assert kinds == ["fused_region", "attention"]


def test_packed_heads(tmp_path):
    packed, op = normal(2, 5, 2, 3, 8), MS + "MultiHeadAttention"
    q, k, v = (Fed(packed[:, :, :, part].reshape(2, 5, 16)) for part in range(3))
    expected = run_onnxruntime(*build(op, q, k, v, num_heads=2))
    assert_agrees(build(op, Fed(packed), num_heads=2), tmp_path, expected)
    assert_agrees(build(op, q, Fed(packed[:, :, :, 1:]), num_heads=2), tmp_path, expected)


def group_query(lengths, new, past, *, packed=False, fixed=False, extra=(), **attributes):
    """`lengths` are those of the samples, with their new tokens."""
    batch = len(lengths)
    widths = [128, None, None] if packed else [64, 32, 32]
    tensors = [width and Fed(normal(batch, new, width), "b s") for width in widths]
    tensors += [Fed(normal(batch, 2, past, 16), "b _ past") for _ in range(2)]
    tensors += [Fed(np.int32(lengths) - 1, "b"), Fed(np.array(max(lengths), np.int32))]
    how = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "outputs": 3} | attributes
    model, feeds = build(MS + "GroupQueryAttention", *tensors, *normal(2, 20, 8) / 2, *extra, **how)
    if fixed:
        model.graph.output[1].type.CopyFrom(model.graph.input[-3].type)
    return model, feeds


@pytest.mark.parametrize(("lengths", "new"), [([6, 6], 6), ([8, 8], 1), ([9], 3)])
@pytest.mark.parametrize(
    "how",
    [
        {},
        {"packed": True, "rotary_interleaved": 1, "scale": 0.1},
        {"local_window_size": 3, "softcap": 2.0, "do_rotary": 0},
        {"smooth_softmax": 1},
        {"extra": [None, None, normal(4)]},
    ],
)
def test_group_query_attention_appends(lengths, new, how, tmp_path):
    assert_agrees(group_query(lengths, new, lengths[0] - new, **how), tmp_path)


@pytest.mark.parametrize(("lengths", "new"), [([6, 4], 6), ([8, 3], 1), ([9], 3)])
def test_group_query_attention_fills_buffers(lengths, new, tmp_path):
    built = group_query(lengths, new, 12, fixed=True, local_window_size=5)
    actual, expected = run_simulated(*built, tmp_path), run_onnxruntime(*built)
    for sample, length in enumerate(lengths):
        valid = [np.s_[sample, :length], np.s_[sample, :, :length], np.s_[sample, :, :length]]
        assert_close(
            *([x[at] for x, at in zip(xs, valid, strict=True)] for xs in (actual, expected))
        )


@pytest.mark.parametrize("new", [1, 8])
def test_positions_and_a_bias_in_group_query_attention(new, tmp_path):
    extra = Fed(integers(0, 12, 2, new), "b s"), Fed(normal(2, 1, new, 8), "b _ s total")
    assert_agrees(group_query([8, 8], new, 8 - new, extra=extra), tmp_path)


def test_a_padded_prompt_is_right_and_a_ragged_step_is_a_fault(tmp_path):
    built = group_query([6, 4], 6, 0)
    actual, expected = run_fused(*built, tmp_path)[0], run_onnxruntime(*built)[0]
    assert_close([actual[0], actual[1, :4]], [expected[0], expected[1, :4]])
    with pytest.raises(
        Refused, match="input 'x5' holds .* different lengths need caches of a fixed"
    ):
        run_fused(*group_query([8, 5], 1, 7), tmp_path)


@pytest.mark.parametrize("fixed", [False, True])
def test_group_query_attention_is_one_attention_kernel(fixed, tmp_path):
    model, _ = group_query([8], 1, 7, packed=True, fixed=fixed)
    fused = opt(save(model, tmp_path), "--graph-simplify", "--graph-fuse")
    assert (fused.count("graph.attention"), fused.count("graph.matmul")) == (1, 0)


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"sliding_window_cache": 1}, "'sliding_window_cache' must be 0"),
        ({"k_quant_type": "PER_TENSOR"}, "must be one of NONE"),
        ({"num_heads": 0}, "'num_heads' must be from 1"),
        ({"num_heads": 3}, "the heads must divide the hidden size"),
    ],
)
def test_what_group_query_attention_refuses(how, cause, tmp_path):
    with pytest.raises(Refused, match=cause):
        opt(save(group_query([8], 1, 7, **how)[0], tmp_path))


SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "swiglu_limit": 1.5}
SWIGLU |= {"activation_alpha": 1.702, "activation_beta": 1.0, "normalize_routing_weights": 1}


@pytest.mark.parametrize(
    "how", [{}, {"activation_type": "gelu"}, {"activation_type": "silu"}, SWIGLU]
)
def test_experts(how, tmp_path):
    columns = 48 if how is SWIGLU else 24
    layers = normal(6, columns, 16) / 4, normal(6, columns), normal(6, 16, 24) / 4, normal(6, 16)
    built = build(MS + "MoE", tokens(), Fed(normal(10, 6), "t"), *layers, k=2, **how)
    assert_agrees(built, tmp_path)


def test_a_third_layer_is_the_gates_partner(tmp_path):
    inputs = tokens(), Fed(normal(10, 6), "t")
    first, second = normal(6, 48, 16) / 4, normal(6, 16, 24)
    fused = build(MS + "MoE", *inputs, first, None, second, k=2, **SWIGLU)
    layers = first[:, ::2], None, second, None, first[:, 1::2]
    apart = build(MS + "MoE", *inputs, *layers, k=2, **SWIGLU | {"swiglu_fusion": 0})
    assert_agrees(apart, tmp_path, run_onnxruntime(*fused))


@pytest.mark.parametrize(("bits", "blocks"), [(4, ()), (8, ()), (4, (2,))])
def test_quantized_experts(bits, blocks, tmp_path):
    layers, zeros = [], []
    for columns in (128, 64):
        codes = integers(0, 256, 6, columns, 8 * bits, dtype=np.uint8)
        layers += [codes, normal(6, columns, *blocks) / 2 ** (bits + 1), normal(6, columns)]
        zeros += [integers(0, 256, 6, columns, 1, dtype=np.uint8) for _ in blocks]
    how = SWIGLU | {"expert_weight_bits": bits, "weights_prepacked": 0, "k": 2}
    how |= {"block_size": 32} if blocks else {}
    inputs = Fed(normal(5, 64), "t"), Fed(normal(5, 6), "t"), *layers, None, None, None, *zeros
    built = build(MS + "QMoE", *inputs, **how)
    assert_agrees(built, tmp_path, run=run_simulated, tolerance=1e-3)
    # No kernel stores the weights of all experts, or those of each token.
    fused = opt(save(built[0], tmp_path), "--graph-simplify", "--graph-fuse")
    assert "128, 64] x f32" not in fused
