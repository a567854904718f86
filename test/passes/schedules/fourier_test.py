# RUN: %pytest %s
"""The fast Fourier transform, against NumPy's."""

import numpy as np
import pytest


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
