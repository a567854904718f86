# RUN: %pytest %s
"""examples/speak.py, with a toy voice that has the inputs of Piper's."""

import json
import sys
import wave
from pathlib import Path

import numpy as np
from commands import run
from onnx_text import parse, save

EXAMPLE = Path(__file__).parents[2] / "examples" / "speak.py"
# It says a tenth of each id, except for the pads, so the length depends on data.
VOICE = """voice (int64[batch_size, phonemes] input, int64[batch_size] input_lengths,
    float[3] scales) => (output) {
    isSpoken = Cast<to = 9>(input)  mask = Reshape(isSpoken, flat)
    ids = Compress(input, mask)  levels = Cast<to = 1>(ids)  output = Mul(levels, tenth) }"""


def test_phonemes_become_a_wav_file(tmp_path):
    voice = save(parse(VOICE, weights={"flat": np.array([-1]), "tenth": np.float32(0.1)}), tmp_path)
    config = {
        "phoneme_id_map": {"_": [0], "^": [1], "$": [2], "a": [5]},
        "inference": {"noise_scale": 0, "length_scale": 1, "noise_w": 0},
        "audio": {"sample_rate": 8000},
    }
    Path(f"{voice}.json").write_text(json.dumps(config))
    options = "--voice", voice, "--phonemes", "aa", "--target", "sm_90a", "--device", "sim"
    run(sys.executable, EXAMPLE, tmp_path / "out.wav", *options)
    with wave.open(str(tmp_path / "out.wav")) as file:
        assert file.getframerate() == 8000
        samples = np.frombuffer(file.readframes(9), "<i2")
    np.testing.assert_allclose(samples / 32767, [0.1, 0.5, 0.5, 0.2], atol=1e-4)
