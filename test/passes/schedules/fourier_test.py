# RUN: %pytest %s
"""The fast Fourier transform, against NumPy's."""

import numpy as np
import pytest
from commands import run


def transform(model, x, force, attributes):
    graph = f"""(float[n, {x.shape[1]}, {x.shape[2]}] x) => (y) {{
        y = DFT{attributes}(x) }}"""
    y = model(graph).run(force, "--dim", f"n={len(x)}", x=x)["y"]
    return y[..., 0] + 1j * y[..., 1]


@pytest.mark.parametrize(
    ("length", "force"),
    [
        (2, "2"),
        (13, "13"),
        (16, "4x4"),
        (20, "20"),
        (45, "9x5"),
        (77, "11x7"),
        (256, "16x16"),
        (400, "20x20"),
        (400, "10x8x5"),
        (4096, "8x8x8x8"),
    ],
)
@pytest.mark.parametrize("form", ["forward", "inverse", "real"])
def test_radices(model, length, force, form):
    x = np.random.default_rng(length).normal(size=(5, length, 2)).astype(np.float32)
    signals = x[..., 0].astype(float) + 1j * x[..., 1]
    x, attributes, expected = {
        "forward": (x, "", np.fft.fft(signals)),
        "inverse": (x, "<inverse=1>", np.fft.ifft(signals)),
        "real": (x[..., :1], "<onesided=1>", np.fft.rfft(signals.real)),
    }[form]
    actual = transform(model, x, f"fourier-{force}", attributes)
    assert np.linalg.norm(actual - expected) < 5e-7 * np.linalg.norm(expected)
    if form == "real":
        assert (actual[:, 0].imag == 0).all()


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_a_product_of_its_result_is_narrowed(model, precision):
    spectra = model(
        """(float[n,16,1] x) => (y) <int64[2] flat = {-1, 32}> {
        d = DFT(x)  r = Reshape(d, flat)  rows = Shape<end=1>(x)  count = Cast<to=1>(rows)
        mean = Div(r, count)  y = MatMul(mean, w) }""",
        w=np.random.default_rng(0).normal(size=(32, 16)).astype("f"),
    )
    options = "--precision", precision, "--dim", "n=8"
    assert (
        f"[32, 16] x {precision}"
        in run("warpsmith", "compile", spectra.path, "--emit", "graph", *options).stdout
    )
    spectra.check("native", *options)
