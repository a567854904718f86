# RUN: %pytest %s
"""Mixtures of experts, as products with groups."""

import re

import numpy as np
import pytest
from commands import run
from onnx_text import parse, save

EXPERTS, PICKS, WIDTH, INNER = 16, 2, 128, 96
CHUNK = 128


def launches(count):
    """The tokens are never copied, and a sort of one chunk needs no scan."""
    return *["rows"] * (3 + (count * PICKS > CHUNK)), "gated", "matmul", "rows"


def draw(*shape, type=np.float16):
    return (np.random.default_rng(shape).normal(size=shape) / 8).astype(type)


def mixture(model, steps, type="float16", inputs="", **weights):
    """`steps` make `each`, a row for each pair, from the pairs' `rows` and `experts`."""
    return model(
        f"""({type}[t,{WIDTH}] x, int64[t,{PICKS}] ids, {type}[t,{PICKS},1] shares {inputs})
            => ({type}[t,{WIDTH}] y) {{
        x1 = Unsqueeze(x, one) x2 = Expand(x1, picks) rows = Reshape(x2, matrix)
        experts = Reshape(ids, flat) {steps}
        pairs = Reshape(each, back) shared = Mul(pairs, shares)
        y = ReduceSum<keepdims=0>(shared, one) }}""",
        **weights,
        **{name: np.int64([n]) for n, name in enumerate(["zero", "one", "two"])},
        flat=np.int64([-1]),
        picks=np.int64([1, PICKS, 1]),
        matrix=np.int64([-1, WIDTH]),
        back=np.int64([-1, PICKS, WIDTH]),
    )


SWIGLU = "s = Sigmoid(gate) silu = Mul(gate, s) hidden = Mul(silu, up)"
HALVES = f"""r = Unsqueeze(rows, two) g1 = Gather(w1, experts) both = MatMul(g1, r)
    gate, up = Split<axis=1, num_outputs=2>(both) {SWIGLU}
    g2 = Gather(w2, experts) each = MatMul(g2, hidden)"""


def usual(model, type="float16"):
    """As transformers spells them: weights on the left, with gate and up one above the other."""
    element = np.float32 if type == "float" else np.float16
    first = draw(EXPERTS, 2 * INNER, WIDTH, type=element)
    return mixture(model, HALVES, type, w1=first, w2=draw(EXPERTS, WIDTH, INNER, type=element))


def routed(tokens, ids=None):
    """By default a skewed choice, which leaves some experts no token and gives one several runs."""
    if ids is None:
        ids = np.minimum(np.random.default_rng(0).geometric(0.4, (tokens, PICKS)) - 1, EXPERTS - 1)
    shares = 8 * draw(tokens, PICKS, 1)
    return {"x": 8 * draw(tokens, WIDTH), "ids": np.int64(ids), "shares": shares}


def deep(model):
    return model(
        """(float16[40,1,512] x, int64[40] ids) => (float16[40,1,64] y) {
        chosen = Gather(w, ids) y = MatMul(x, chosen) }""",
        w=draw(8, 512, 64),
    )


DEEP_INPUTS = {"x": draw(40, 1, 512), "ids": np.arange(40) % 3}


def tokens(count):
    return "--dim", f"t={count}"


@pytest.mark.parametrize(
    ("force", "target", "count"),
    [
        ("wgmma-coop2", "sm_90a", 300),
        ("wgmma-64x64x64-pingpong", "sm_90a", 300),
        ("wgmma-cluster2x1", "sm_90a", 300),
        ("matmul=wgmma-cluster1x2", "sm_90a", 70),
        ("wgmma-swap", "sm_90a", 20),
        ("tcgen05", "sm_100a", 70),
        ("tcgen05-pair", "sm_100a", 300),
        ("tma", "sm_120a", 70),
        ("multistage", "sm_86", 70),
        ("generic", "sm_80", 20),
    ],
)
def test_every_schedule(model, force, target, count):
    usual(model).fuses_to(*launches(count), options=tokens(count)).check(
        force, *tokens(count), target=target, **routed(count)
    )


@pytest.mark.parametrize(("force", "target"), [("wgmma", "sm_90a"), ("multistage", "sm_86")])
def test_one_token_is_not_sorted(model, force, target):
    kinds = "rows", "gated", "fused_region", "rows"
    usual(model).fuses_to(*kinds, options=tokens(1)).check(
        force, *tokens(1), target=target, **routed(1, [[9, -1]])
    )


@pytest.mark.parametrize(
    ("force", "target"), [("wgmma-split2", "sm_90a"), ("multistage-split2", "sm_80")]
)
def test_surplus_blocks_of_a_split_leave(model, force, target):
    deep(model).check(force, target=target, **DEEP_INPUTS)


@pytest.mark.parametrize("count", [1, 65, 140])
@pytest.mark.parametrize("expert", [0, EXPERTS - 1])
def test_a_dynamic_count_of_tokens_that_all_choose_one_expert(model, count, expert):
    inputs = routed(count, np.full((count, PICKS), expert))
    usual(model).check("wgmma-64x64x64-12stages-solo", **inputs)


def test_no_tokens(model):
    assert usual(model).run("wgmma-64x64x64-12stages-solo", **routed(0))["y"].shape == (0, WIDTH)


def test_a_token_gets_the_same_bits_wherever_it_is_sorted_to(model):
    inputs, built = routed(70), usual(model)
    forwards = built.run("wgmma", *tokens(70), **inputs)["y"]
    backwards = built.run("wgmma", *tokens(70), **{n: v[::-1] for n, v in inputs.items()})["y"]
    np.testing.assert_array_equal(forwards, backwards[::-1])


def test_an_expert_that_does_not_exist_is_a_fault(model):
    built, inputs = usual(model), routed(20)
    inputs["ids"][7, 1] = 99
    for name, value in inputs.items():
        np.save(built.folder / f"{name}.npy", value)
    folders = "--inputs", built.folder, "--outputs", built.folder / "out"
    bundle = built.compile("wgmma", *tokens(20))
    assert "99" in run("warpsmith", "run", bundle, "--device", "sim", *folders, status=1).stderr


@pytest.mark.parametrize("options", [(), ("--quantize", "int4-g32")])
def test_transposed_weights_with_biases_and_interleaved_gates(model, options):
    """As gpt-oss has them."""
    steps = f"""r = Unsqueeze(rows, one) g1 = Gather(w1, experts) p = MatMul(r, g1)
        c1 = Gather(b1, experts) both = Add(p, c1)
        gate = Slice(both, zero, end, two, two) up = Slice(both, one, end, two, two) {SWIGLU}
        g2 = Gather(w2, experts) q = MatMul(hidden, g2)
        c2 = Gather(b2, experts) each = Add(q, c2)"""
    weights = {"w1": draw(EXPERTS, WIDTH, 2 * INNER), "b1": draw(EXPERTS, 1, 2 * INNER)}
    weights |= {"w2": draw(EXPERTS, INNER, WIDTH), "b2": draw(EXPERTS, 1, WIDTH)}
    options = (*options, *tokens(40))
    mixture(model, steps, end=np.int64([2 * INNER]), **weights).fuses_to(
        *launches(40), options=options
    ).check("wgmma", *options, **routed(40))


def contributed(tmp_path, operator, attributes, inputs, **weights):
    """One of onnxruntime's operators, on 40 tokens."""
    header = '<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>'
    text = f"""{header} model (float16[40,{WIDTH}] x, float16[40,{EXPERTS}] logits)
        => (float16[] y) {{ y = com.microsoft.{operator}
            <k=2, activation_type="swiglu", {attributes}>(x, logits, {inputs}) }}"""
    path = save(parse(text, weights=weights), tmp_path)
    assert "PASS" in run("warpsmith", "check", path, "--device", "sim:sm_90a").stdout
    fused = run("warpsmith", "compile", path, "--emit", "fused").stdout
    return [line for line in fused.splitlines() if " groups <" in line]


@pytest.mark.parametrize("fusion", [1, 2])
def test_onnxruntimes_operator(tmp_path, fusion):
    weights = {"w1": draw(EXPERTS, 2 * INNER, WIDTH), "w2": draw(EXPERTS, WIDTH, INNER)}
    weights["b2"] = draw(EXPERTS, WIDTH)
    first, second = contributed(
        tmp_path, "MoE", f"swiglu_fusion={fusion}", "w1, , w2, b2", **weights
    )
    assert "graph.gated" in first and second.endswith("x f16> {")


@pytest.mark.parametrize("bits", [4, 8])
def test_onnxruntimes_codes_stay_narrow(tmp_path, bits):
    weights = {}
    for name, columns, depth in (("1", 2 * INNER, WIDTH), ("2", WIDTH, INNER)):
        shape = EXPERTS, columns, depth * bits // 8
        weights[f"w{name}"] = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        weights[f"s{name}"] = draw(EXPERTS, columns, depth // 32) / 2**bits
    attributes = f"swiglu_fusion=1, weights_prepacked=0, block_size=32, expert_weight_bits={bits}"
    products = contributed(tmp_path, "QMoE", attributes, "w1, s1, , w2, s2", **weights)
    assert [f"x i{bits}>" in line for line in products] == [True, True]


def test_separate_gates_in_weights_that_are_inputs(model):
    steps = f"""r = Unsqueeze(rows, one) g1 = Gather(w1, experts) gate = MatMul(r, g1)
        g3 = Gather(w3, experts) up = MatMul(r, g3) {SWIGLU}
        g2 = Gather(w2, experts) each = MatMul(hidden, g2)"""
    given = {"w1": draw(EXPERTS, WIDTH, INNER), "w2": draw(EXPERTS, INNER, WIDTH)}
    given["w3"] = given["w1"][::-1]
    inputs = "".join(f", float16{list(value.shape)} {name}" for name, value in given.items())
    mixture(model, steps, inputs=inputs).check("wgmma", *tokens(40), **routed(40), **given)


@pytest.mark.parametrize(
    ("format", "target"),
    [
        ("int4-g32", "sm_90a"),
        ("int8-channel", "sm_86"),
        ("fp8", "sm_90a"),
        ("mxfp4-weights", "sm_90a"),
        ("mxfp4", "sm_120a"),
        ("nvfp4", "sm_121a"),
    ],
)
@pytest.mark.parametrize("count", [1, 40])
def test_every_format_of_weights(model, format, target, count):
    built, options = usual(model), ("--quantize", format, *tokens(count))
    fused = run("warpsmith", "compile", built.path, "--emit", "fused", *options).stdout
    grouped = [line for line in fused.splitlines() if " groups <" in line]
    assert len(grouped) == 2 and "graph.gated" in grouped[0]
    assert all(re.search(r" x (i4|i8|f8E4M3FN|f4E2M1FN)>", line) for line in grouped)
    # Rounding the tokens takes a launch in any case, which sorts them too.
    assert (" sources " in grouped[0]) == (format not in ("fp8", "mxfp4", "nvfp4"))
    tier = "native" if target == "sm_90a" else "portable"
    built.check(tier, *options, target=target, **routed(count))


@pytest.mark.parametrize(("format", "target"), [("mxfp4", "sm_121a"), ("nvfp4", "sm_120a")])
def test_fp4_experts_use_block_scaled_products(model, format, target):
    options = "--quantize", format, "--target", target, "--emit", "ptx", *tokens(40)
    entries = run("warpsmith", "compile", usual(model).path, *options).stdout.split(".entry")
    assert sum("mxf4nvf4.block_scale" in entry for entry in entries) == 2


@pytest.mark.parametrize(("keep", "codes"), [((), 1), (("--keep", "router=int4"), 2)])
def test_the_router_stays_wide(model, keep, codes):
    built = model(
        """(float16[40,64] x) => (float16[40,1,32] y) {
        logits = MatMul(x, router) ids = ArgMax<axis=1, keepdims=0>(logits)
        rows = Unsqueeze(x, one) chosen = Gather(w, ids) y = MatMul(rows, chosen) }""",
        router=draw(64, 16),
        w=draw(16, 64, 32),
        one=np.int64([1]),
    )
    done = run("warpsmith", "compile", built.path, "--quantize", "int4", *keep, "--emit", "fused")
    assert len(re.findall(r"graph.constant .*xi4>", done.stdout)) == codes
    assert ("that choose experts" in done.stderr) == (not keep)


@pytest.mark.parametrize("force", ["wgmma", "multistage", "generic"])
def test_a_source_outside_the_tokens_reads_as_zeros(tmp_path, force):
    """The depth ends within a stage, and the tokens have an offset and a wider pitch."""
    x, w, list, y = (
        f"!graph.tensor<{shape}>"
        for shape in ("[3, 96] x f16", "[16, 72] x f16", "[5] x i32", "[5, 16] x f16")
    )
    (tmp_path / "model.mlir").write_text(
        f"""func.func @model(%x: {x} {{graph.name = "x"}}, %w: {w} {{graph.name = "w"}},
            %s: {list} {{graph.name = "s"}}) -> ({y} {{graph.name = "y"}}) {{
        %y = graph.matmul(%x, %w, %s) over [5, 16] depth 72 a <0[8] by [96, 1]> b <1[0] by [1, 72]>
            groups <2 of 1 by 16 sources 2> : ({x}, {w}, {list}) -> {y} {{
        ^bb0(%sum: f32): graph.store %sum to 0[16*i0 + i1] : f32 }}
        return %y : {y} }}"""
    )
    given = {"x": draw(3, 96), "w": draw(16, 72), "s": np.int32([2, -1, 0, 3, 2**31 - 1])}
    for name, value in given.items():
        np.save(tmp_path / f"{name}.npy", value)
    model, bundle, inputs = tmp_path / "model.mlir", tmp_path / "model.ws", ("--inputs", tmp_path)
    assert "PASS" in run("warpsmith", "check", model, "--device", "sim:sm_90a", *inputs).stdout
    run("warpsmith", "compile", model, "--target", "sm_90a", "--force", force, "-o", bundle)
    run("warpsmith", "run", bundle, "--device", "sim", *inputs, "--outputs", tmp_path / "out")
    rows = given["x"][[2, 0, 0, 0, 0], 8:80] * np.float32([[1], [0], [1], [0], [0]])
    np.testing.assert_allclose(np.load(tmp_path / "out/y.npy"), rows @ given["w"].T, atol=1e-3)


def test_an_epilogue_that_reads_the_sorted_tokens(model):
    steps = """r = Unsqueeze(rows, one) g = Gather(w, experts) gate = MatMul(r, g)
        gated = Mul(gate, r) each = MatMul(gated, g)"""
    mixture(model, steps, w=draw(EXPERTS, WIDTH, WIDTH)).check("wgmma", *tokens(40), **routed(40))


def test_more_experts_than_a_chunk_usually_has(model):
    built = model(
        """(float16[300,1,16] x, int64[300] ids) => (float16[300,1,16] y) {
        chosen = Gather(w, ids) y = MatMul(x, chosen) }""",
        w=draw(130, 16, 16),
    )
    built.check("multistage", x=draw(300, 1, 16), ids=np.arange(300) ** 2 % 130 - 1)


def test_tma_fetches_the_scales_of_a_group(model):
    deep(model).check("tma", "--quantize", "mxfp4", target="sm_120a", **DEEP_INPUTS)


@pytest.mark.parametrize("options", [(), ("--precision", "f16"), ("--precision", "bf16")])
def test_f32(model, options):
    built, options = usual(model, "float"), (*options, *tokens(20))
    fused = run("warpsmith", "compile", built.path, "--emit", "fused", *options).stdout
    assert fused.count(" groups <") == 2
    inputs = {n: v if n == "ids" else np.float32(v) for n, v in routed(20).items()}
    built.check("multistage", *options, **inputs)
