# RUN: %pytest %s
"""Scans, sampling, signals and packing at dynamic and awkward sizes, which ONNX's cases lack."""

import numpy as np
import pytest
from onnx_text import parse, save
from oracle import Refused, opt
from single_node import Fed, assert_agrees, build, integers, normal, run_fused, run_simulated


@pytest.mark.parametrize(("length", "dims"), [(0, "n m"), (16, ""), (300, ""), (4100, "n m")])
def test_scans_in_blocks(length, dims, tmp_path):
    x = normal(2, length) * 30
    expected = np.logaddexp.accumulate(x.astype(float), 1).astype(np.float32)
    assert_agrees(build("LogCumSumExp", Fed(x, dims), opset=29, axis=1), tmp_path, [expected])
    odd = 2 * integers(-9, 9, length, 2, dtype=np.int32) + 1
    built = build("CumProd", Fed(odd, dims), 0, opset=26, reverse=1)
    assert_agrees(built, tmp_path, [np.cumprod(odd[::-1], 0, np.int32)[::-1]])


def test_infinities_in_a_scan(tmp_path):
    x = np.full(70, -np.inf, np.float32)
    x[[20, 40, 60]] = 1, np.inf, np.nan
    expected = np.repeat(np.float32([-np.inf, 1, np.inf, np.nan]), 20)[:70]
    assert_agrees(build("LogCumSumExp", Fed(x), opset=29), tmp_path, [expected], run_simulated)


def test_a_confident_prediction_keeps_its_small_loss(tmp_path):
    x = np.float32([[0, -18, -19], [5, 5, -np.inf], [np.inf, 0, 0]])
    (y,) = run_simulated(*build("LogSoftmax", Fed(x)), tmp_path)
    expected = [-np.exp(-18) - np.exp(-19), -np.log(2), np.nan]
    np.testing.assert_allclose(y[:, 0], expected, rtol=1e-5)
    assert np.isnan(y[2]).all()


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "rank"), [("nearest", 2), ("linear", 3), ("cubic", 2)])
def test_grid_sample(mode, rank, padding_mode, align_corners, tmp_path):
    x, grid = normal(2, 3, *[5, 4, 2][:rank]), 1.5 * normal(2, *[6, 7, 2][:rank], rank)
    how = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    assert_agrees(build("GridSample", Fed(x, "n _ h w"), Fed(grid, "n q"), **how), tmp_path)


def test_nothing_is_sampled_from_outside(tmp_path):
    x = np.full((1, 1, 2, 2), np.nan, np.float32)
    grid = np.float32([[[[9, 0], [0, -1e30], [np.inf, -np.inf]]]])
    expected = np.zeros((1, 1, 1, 3), np.float32)
    assert_agrees(build("GridSample", Fed(x), Fed(grid)), tmp_path, [expected], run_simulated)


@pytest.mark.parametrize("align_corners", [0, 1])
def test_the_affine_grid_of_one_image(align_corners, tmp_path):
    built = build("AffineGrid", Fed(normal(1, 2, 3)), [1, 3, 4, 5], align_corners=align_corners)
    assert_agrees(built, tmp_path)


@pytest.mark.parametrize(("opset", "mode"), [(10, "avg"), (16, "avg"), (16, "max")])
@pytest.mark.parametrize("ratio", [2, 0])
def test_roi_align(opset, mode, ratio, tmp_path):
    corners = np.sort(8 + 9 * normal(5, 2, 2), 1).reshape(5, 4)
    corners[0, 2] = corners[0, 0]
    inputs = Fed(normal(2, 3, 9, 7), "n _ h w"), Fed(corners, "r"), Fed(integers(0, 2, 5), "r")
    how = {"output_height": 2, "output_width": 3, "sampling_ratio": ratio, "spatial_scale": 0.5}
    assert_agrees(build("RoiAlign", *inputs, opset=opset, mode=mode, **how), tmp_path)


def test_roi_align_takes_its_samples_from_the_regions(tmp_path):
    corners = np.float32([[0, 0, 6, 8], [1.5, 2, 3, 2.5], [-4, 3, 12, 5]])
    inputs = Fed(normal(2, 3, 9, 7)), Fed(corners), Fed(np.int64([1, 0, 1]))
    built = build("RoiAlign", *inputs, output_height=2, output_width=2)
    assert_agrees(built, tmp_path, run=run_simulated)


@pytest.mark.parametrize("run", [run_fused, run_simulated])
def test_max_roi_pool(run, tmp_path):
    regions = np.float32(
        [
            [0, 0, 0, 13, 17],
            [1, 3, 5, 9, 7],
            [1, 8, 2, 4, 2],
            [0, -9, 10, 30, 40],
            [1, 20, 0, 25, 9],
        ]
    )
    inputs = Fed(normal(2, 3, 9, 7)), Fed(regions, "r" * (run is run_fused))
    built = build("MaxRoiPool", *inputs, pooled_shape=[2, 3], spatial_scale=0.5)
    assert_agrees(built, tmp_path, run=run)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("extents", [(9,), (5, 6), (4, 5, 3)])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_the_indices_of_a_pool(extents, order, dtype, tmp_path):
    """Most windows have several maxima, of which the first counts."""
    rank, x = len(extents), Fed(integers(1, 4, 2, 3, *extents).astype(dtype), "n _ h")
    how = {"kernel_shape": [3] * rank, "strides": [2] * rank, "pads": [1] * 2 * rank}
    assert_agrees(build("MaxPool", x, outputs=2, storage_order=order, **how), tmp_path)


def test_a_pool_is_undone(tmp_path):
    text = """g (float[2, 3, 7, 6] x) => (y) {
        top, at = MaxPool<kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0]>(x)
        y = MaxUnpool<kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0]>(top, at) }"""
    assert_agrees((parse(text), {"x": normal(2, 3, 7, 6)}), tmp_path, run=run_simulated)


@pytest.mark.parametrize(
    ("strides", "dilations"), [([1, 1], [1, 2]), ([2, 3], [1, 1]), ([4, 2], [1, 3])]
)
def test_col2im(strides, dilations, tmp_path):
    image, block, pads = np.array([8, 9]), np.array([3, 2]), np.array([1, 0, 2, 1])
    counts = (image + pads[:2] + pads[2:] - (block - 1) * dilations - 1) // strides + 1
    x = Fed(normal(2, 12, counts.prod()), "n")
    how = {"strides": strides, "dilations": dilations, "pads": pads.tolist()}
    assert_agrees(build("Col2Im", x, image, block, **how), tmp_path)


def as_parts(x):
    return np.stack([x.real, x.imag], -1).astype(np.float32)


# One product, two and three factors, a prime, and a large prime factor.
@pytest.mark.parametrize("length", [1, 15, 1024, 17 * 1024, 521, 2 * 521])
def test_fourier_transforms(length, tmp_path):
    def check(x, expected, **how):
        built = build("DFT", Fed(x, "n"), length, **how)
        assert_agrees(built, tmp_path, [expected], tolerance=1e-5 * length**0.5)

    x = normal(1, length + 2) + 1j * normal(1, length + 2)
    check(as_parts(x), as_parts(np.fft.ifft(x, length)), inverse=1)
    check(x.real[..., None], as_parts(np.fft.rfft(x.real, length)), onesided=1)
    signal = np.fft.irfft(x[:, :5], length)[..., None].astype(np.float32)
    check(as_parts(x[:, :5]), signal, onesided=1, inverse=1)


def test_a_long_transform_has_no_quadratic_table(tmp_path):
    model, _ = build("DFT", Fed(normal(1, 2**16, 2)))
    assert opt(save(model, tmp_path)).count("graph.fourier") == 2


def test_every_bin_of_a_steady_signal_has_a_phase(tmp_path):
    x = np.linspace(-1, 1, 200, dtype=np.float32)[:, None, None].repeat(20, 1)
    window = 0.5 - 0.5 * np.cos(np.arange(20, dtype=np.float32) * np.float32(np.pi / 10))
    (y,) = run_simulated(*build("STFT", Fed(x), 5, window), tmp_path)
    expected = np.fft.rfft(x[:, None, :, 0].astype(float) * window)
    np.testing.assert_allclose(y, as_parts(expected), rtol=1e-6, atol=1e-14)
    assert y.any(-1).all()


def test_a_real_bin_that_is_negative_has_a_phase_of_pi(tmp_path):
    (y,) = run_simulated(*build("STFT", Fed(normal(1, 400, 1)), 5, None, 20), tmp_path)
    real, imaginary = np.moveaxis(y[0, :, [0, 10]], -1, 0)
    assert (real < 0).any(1).all() and ((imaginary > 0) == (real < 0)).all()
    assert (abs(imaginary) < 1e-17 * abs(real)).all()


@pytest.mark.parametrize("length", [40, 600])
def test_a_spectrogram_of_any_duration(length, tmp_path):
    x, window = normal(2, 1000, 1), normal(length)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], length, 1)[:, ::160]
    expected = as_parts(np.fft.rfft(frames * window))
    built = build("STFT", Fed(x, "n samples"), 160, window)
    assert_agrees(built, tmp_path, [expected], run_simulated)


@pytest.mark.parametrize(("bands", "length"), [(80, 400), (128, 512), (8, 2048)])
def test_mel_filters(bands, length, tmp_path):
    built = build("MelWeightMatrix", bands, length, 16000, np.float32(20), np.float32(7600))
    assert_agrees(built, tmp_path)


def top_k(x, k, largest=True):
    """Along the first axis. Equal values keep their order, and a NaN is the largest."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, 0, stable=True)[:k]
    return [np.take_along_axis(x, order, 0), order]


@pytest.mark.parametrize("dims", ["", "n m"])
@pytest.mark.parametrize(("length", "k"), [(1, 1), (5, 0), (128, 8), (129, 129), (2100, 50)])
def test_top_k(length, k, dims, tmp_path):
    x = np.round(9 * normal(length, 2))
    x[::40] = np.resize([np.nan, -0.0, np.inf, -np.inf, 0.0], x[::40].shape)
    assert_agrees(build("TopK", Fed(x, dims), [k], outputs=2, axis=0), tmp_path, top_k(x, k))


@pytest.mark.parametrize(("length", "k"), [(1021, 1), (2003, 8), (900, 50), (300, 2)])
def test_top_k_selects_among_groups(length, k, tmp_path):
    """Ties span groups, and the last group is partly padding, which ties with the least integer."""
    x = np.round(3 * normal(length, 3)).astype(np.int32)
    x[:, 1], x[-1, 2] = np.iinfo(np.int32).min, 99
    built = build("TopK", Fed(x, "_ m"), [k], outputs=2, axis=0)
    assert_agrees(built, tmp_path, top_k(x, k), run_simulated)


@pytest.mark.parametrize("scale", [3, 0.1, 1 - 2**-24, 1 + 2**-23, -7e-43, 1e-25, 2e36, 0, np.inf])
def test_quantising_rounds_as_a_true_division_does(scale, tmp_path):
    scale = np.float32(scale)
    with np.errstate(all="ignore"):
        ties = (np.arange(-140, 140, dtype=np.float32) + 0.5) * scale
        odd = np.float32([0, np.inf, -np.inf, np.nan, 3e38, -3e38, 1e-45, 2**22, -(2**24) - 2])
        x = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), odd])
        expected = np.fmin(np.fmax(np.rint(x / scale) + 3, -128), 127).astype(np.int8)
    built = build("QuantizeLinear", Fed(x), Fed(scale), Fed(np.int8(3)))
    assert_agrees(built, tmp_path, [expected], run_simulated)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    "type", ["float16", "float64", "int8", "int32", "uint32", "int64", "uint64"]
)
def test_top_k_of_every_type(type, largest, tmp_path):
    x = np.frombuffer(integers(0, 4, 1200, dtype=np.uint8) * 85, type)[:150]
    built = build("TopK", Fed(x), [70], outputs=2, largest=largest)
    assert_agrees(built, tmp_path, top_k(x, 70, largest), run_simulated)


def test_top_k_sees_the_ties_of_rounded_values(tmp_path):
    model = parse("""g (float16[300] a, float16[300] b) => (float16[] y, int64[] i)
        <int64[1] k = {300}> { x = Add(a, b) y, i = TopK(x, k) }""")
    a, b = np.full(300, 512, np.float16), normal(300, dtype=np.float16)
    assert_agrees((model, {"a": a, "b": b}), tmp_path, top_k(a + b, 300), run_simulated)


@pytest.mark.parametrize("length", [0, 3, 300])
def test_sorting_a_dynamic_length(length, tmp_path):
    model = parse("g (float[n] x) => (float[] y, int64[] i) { k = Shape(x) y, i = TopK(x, k) }")
    x = normal(length)
    assert_agrees((model, {"x": x}), tmp_path, top_k(x, length), run_simulated)


@pytest.mark.parametrize("word", [2, 12])
@pytest.mark.parametrize(("radix", "group_size"), [(2, 1), (32, 1), (3, 5), (3, 39)])
def test_packing_round_trips(radix, group_size, word, tmp_path):
    codes = integers(0, radix, 83, 2, dtype=np.uint8)
    how = {"radix": radix, "group_size": group_size, "axis": 0, "opset": 29}
    (words,) = run_fused(*build("Pack", Fed(codes, "n"), output_type=word, **how), tmp_path)
    assert_agrees(build("Unpack", Fed(words), 83, **how), tmp_path, [codes])


@pytest.mark.parametrize("shape", [(2, 9), (7, 4), (0, 5)])
def test_a_centre_crop_of_any_size(shape, tmp_path):
    assert_agrees(build("CenterCropPad", Fed(normal(*shape), "h w"), [5, 5]), tmp_path)


@pytest.mark.parametrize(
    ("op", "inputs", "cause"),
    [
        ("SoftmaxCrossEntropyLoss", [normal(2, 3), [0, -1]], "holds .*, but there are 3 classes"),
        ("ReverseSequence", [normal(3, 2), [4, 1]], "holds .*, but there are 3 steps"),
        (
            "GroupedMatMul",
            [normal(1, 2), normal(3, 2, 2), [[3]]],
            "holds .*, but there are 3 groups",
        ),
        ("MaxRoiPool", [normal(1, 1, 2, 2), normal(1, 5)], "'pooled_shape' must have 2 values"),
        ("MaxUnpool", [normal(1, 1, 2), [[[0, 1]]]], "'kernel_shape' is missing"),
        ("DFT", [normal(1, 4, 3)], "1 or 2 parts of a number, not 3"),
    ],
)
def test_bad_values(op, inputs, cause, tmp_path):
    with pytest.raises(Refused, match=cause):
        run_fused(*build(op, *(Fed(np.asarray(x)) for x in inputs), opset=29), tmp_path)
