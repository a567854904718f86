# RUN: %pytest %s
"""Group norms and global pools of channels-last images. Dynamic images count as large, so small
inputs reach the kernels that sum pieces."""

import re

import numpy as np
import pytest

NORMS = {
    "group": "z = GroupNormalization<num_groups = 8>(t, gain, bias)",
    "instance": "z = InstanceNormalization(t, gain, bias)",
    "reshaped": """shape = Shape(t)  g = Reshape(t, groups)
        i = InstanceNormalization(g, eight, eight)  z = Reshape(i, shape)""",
    "spelt": """shape = Shape(t)  g = Reshape(t, groups)
        mean = ReduceMean(g, last)  d = Sub(g, mean)  dd = Mul(d, d)  var = ReduceMean(dd, last)
        deviation = Sqrt(var)  i = Div(d, deviation)  z = Reshape(i, shape)""",
    "pool": "mean = GlobalAveragePool(t)  z = Mul(t, mean)",
}
PRODUCT = "c = MatMul(x, w)"
CONCAT = "a = MatMul(x, w)  b = MatMul(x, v)  c = Concat<axis = 2>(a, b)"


def normalized(model, maker=PRODUCT, norm="group", kind="float16"):
    """`maker` gives the images `c`, of 80 channels."""
    width = 56 if maker == CONCAT else 80
    return model(f"""({kind}[2,p,32] x, {kind}[32,{width}] w, {kind}[32,24] v,
                      {kind}[80] gain, {kind}[80] bias, {kind}[8] eight) => ({kind}[] y)
        <int64[3] groups = {{0, 8, -1}}, int64[1] last = {{2}}> {{
        {maker}  t = Transpose<perm = [0, 2, 1]>(c)  {NORMS[norm]}
        s = Sigmoid(z)  silu = Mul(z, s)  y = Transpose<perm = [0, 2, 1]>(silu) }}""")


def normal(dtype=np.float16, **shapes):
    random = np.random.default_rng(0)
    return {name: random.normal(0, 0.5, shape).astype(dtype) for name, shape in shapes.items()}


def drawn(width=80, dtype=np.float16):
    return normal(dtype, x=(2, 150, 32), w=(32, width), v=(32, 24), gain=80, bias=80, eight=8)


def moments(built, *options):
    return "".join(re.findall(r"moment (\d)", built._run("compile", "--emit", "fused", *options)))


@pytest.mark.parametrize(
    ("target", "force"),
    [
        ("sm_90a", "wgmma-128x128x64-pingpong"),
        ("sm_90a", "wgmma-256x96x64-coop2"),
        ("sm_90a", "wgmma-swap"),
        ("sm_90a", "generic"),
        ("sm_100a", "tcgen05-64x64x64"),
        ("sm_100a", "tcgen05-128x128x64-swap"),
        ("sm_100a", "tcgen05-pair-swap"),
        ("sm_120a", "tma"),
        ("sm_86", "multistage-2x4warps"),
    ],
)
def test_each_schedule_sums_pieces_with_a_tail(model, target, force):
    built = normalized(model)
    assert moments(built) == "12"
    built.check(force, target=target, **drawn())


@pytest.mark.parametrize("force", ["wgmma-split2", "multistage-split2"])
def test_a_split_depth(model, force):
    built = model("""(float16[2,p,256] x, float16[256,96] w, float16[96] gain) => (float16[] y) {
        c = MatMul(x, w)  t = Transpose<perm = [0, 2, 1]>(c)
        z = InstanceNormalization(t, gain, gain)  y = Transpose<perm = [0, 2, 1]>(z) }""")
    assert moments(built) == "12"
    built.check(force, **normal(x=(2, 150, 256), w=(256, 96), gain=96))


@pytest.mark.parametrize("norm", ["instance", "reshaped", "spelt", "pool"])
def test_each_spelling(model, norm):
    built = normalized(model, norm=norm)
    assert moments(built) == ("1" if norm == "pool" else "12")
    built.check("wgmma", **drawn())


def test_a_group_that_straddles_a_concat(model):
    built = normalized(model, CONCAT)
    assert moments(built) == "1212"
    built.check("wgmma", **drawn(width=56))


@pytest.mark.parametrize("pixels", [1, 150])
def test_images_that_no_product_makes(model, pixels):
    built = model("""(float[n,p,80] c, float[80] gain) => (float[] y) {
        t = Transpose<perm = [0, 2, 1]>(c)  z = GroupNormalization<num_groups = 8>(t, gain, gain)
        y = Transpose<perm = [0, 2, 1]>(z) }""").fuses_to("rows", "rows", "rows")
    c = np.random.default_rng(0).normal(1000, 1, (2, pixels, 80)).astype(np.float32)
    built.check("rows", c=c, gain=np.ones(80, np.float32))


def test_a_mean_of_a_thousand_deviations(model):
    inputs = drawn(dtype=np.float32)
    inputs["x"][..., 0], inputs["w"][0] = 1, 1000
    c = (inputs["x"].astype(np.float64) @ inputs["w"]).reshape(2, -1, 8, 10)
    z = ((c - c.mean((1, 3), keepdims=True)) / c.std((1, 3), keepdims=True)).reshape(2, -1, 80)
    z = z * inputs["gain"] + inputs["bias"]
    y = normalized(model, kind="float").run("multistage", **inputs)["y"]
    np.testing.assert_allclose(y, z / (1 + np.exp(-z)), atol=3e-3)


def test_moments_are_those_of_the_rounded_elements(model):
    """The sums are all 100.03 and are stored as 100, which a mean of 100.03 would blow up."""
    inputs = {name: np.zeros_like(value) for name, value in drawn().items()}
    inputs["x"][..., :2], inputs["w"][0], inputs["w"][1], inputs["gain"][:] = 1, 100, 0.03, 1
    assert not normalized(model).run("wgmma", **inputs)["y"].any()


def test_the_phases_of_an_interleaved_result(model):
    built = model("""(float16[4,n,h,24,32] x, float16[4,1,32,80] w, float16[80] gain)
        => (float16[] y) <int64[4] flat = {4, 0, -1, 32}, int64[6] phases = {2, 2, 0, -1, 24, 80},
         int64[3] images = {0, -1, 80}, int64[1] first = {0}> {
        rows = Reshape(x, flat)  p = MatMul(rows, w)  wide = Unsqueeze(p, first)
        q = Reshape(wide, phases)  mixed = Transpose<perm = [2, 3, 0, 4, 1, 5]>(q)
        c = Reshape(mixed, images)  t = Transpose<perm = [0, 2, 1]>(c)
        z = GroupNormalization<num_groups = 8>(t, gain, gain)
        y = Transpose<perm = [0, 2, 1]>(z) }""")
    assert moments(built) == "12"
    built.check("wgmma", **normal(x=(4, 2, 3, 24, 32), w=(4, 1, 32, 80), gain=80))


@pytest.mark.parametrize("size", ["h,w", "h,64"])
def test_a_convolution_of_any_size(model, size):
    built = model(f"""(float16[n,16,{size}] x, float16[80,16,3,3] f, float16[80] gain)
        => (float16[] y) {{
        c = Conv<pads = [1, 1, 1, 1]>(x, f)
        y = GroupNormalization<num_groups = 8>(c, gain, gain) }}""")
    assert moments(built) == "12"
    built.check(
        "wgmma", **normal(x=(2, 16, 3, 64 if "64" in size else 25), f=(80, 16, 3, 3), gain=80)
    )


@pytest.mark.parametrize("target", ["sm_86", "sm_90a", "sm_120a"])
def test_a_small_norm_is_one_kernel(model, target):
    model("""(float16[2,5,7,80] c) => (float16[] y)
        <int64[5] groups = {2, 8, 10, 5, 7}, int64[3] axes = {2, 3, 4},
         int64[4] shape = {2, 80, 5, 7}> {
        t = Transpose<perm = [0, 3, 1, 2]>(c)  g = Reshape(t, groups)
        mean = ReduceMean(g, axes)  d = Sub(g, mean)  dd = Mul(d, d)  var = ReduceMean(dd, axes)
        deviation = Sqrt(var)  i = Div(d, deviation)  z = Reshape(i, shape)
        y = Transpose<perm = [0, 2, 3, 1]>(z) }""").fuses_to("rows").check("rows", target=target)


def test_stores_that_are_checked_for_overflow(model):
    built = normalized(model, kind="float")
    assert moments(built, "--precision", "f16") == "12"
    built.check("wgmma", "--precision", "f16", **drawn(dtype=np.float32))


@pytest.mark.parametrize("target", ["sm_86", "sm_90a"])
def test_a_chain_of_two_convolutions(model, target):
    built = model(
        """(float16[n,16,32,32] x) => (float16[] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, f)  b = Relu(a)  c = Conv(b, g)
        y = GroupNormalization<num_groups = 32>(c, gain, gain) }""",
        **normal(f=(64, 16, 3, 3), g=(320, 64, 1, 1), gain=320),
    )
    assert re.search("chain.*moment 2", built._run("compile", "--emit", "fused"), re.DOTALL)
    built.check("rows", target=target, **normal(x=(1, 16, 32, 32)))


@pytest.mark.parametrize("width", [64, 20])
def test_a_folded_upsampling(model, width):
    built = model(
        f"""(float16[n,16,h,{width}] x) => (float16[] y) <float[4] twice = {{1, 1, 2, 2}}> {{
        a = Conv<pads = [1, 1, 1, 1]>(x, f)  b = Resize<mode = "nearest">(a, "", twice)
        c = Conv<pads = [1, 1, 1, 1]>(b, g)  d = GroupNormalization<num_groups = 8>(c, gain, gain)
        y = Conv<pads = [1, 1, 1, 1]>(d, k) }}""",
        **normal(f=(16, 16, 3, 3), g=(80, 16, 3, 3), k=(8, 80, 3, 3), gain=80),
    )
    assert moments(built) == "12"
    built.check("rows", **normal(x=(2, 16, 4, width)))
