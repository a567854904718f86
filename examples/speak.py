"""Turns phoneme ids into a WAV file with a published Piper voice.

Needs numpy, and huggingface_hub unless --voice names a file.
"""

import argparse
import json
import tempfile
import wave
from pathlib import Path
from typing import Any

import numpy as np

import warpsmith

REPOSITORY = "rhasspy/piper-voices"
VOICE_FILE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
HELLO_WORLD = "həlˈoʊ wˈɜːld."  # noqa: RUF001


def download() -> Path:
    from huggingface_hub import hf_hub_download

    hf_hub_download(REPOSITORY, f"{VOICE_FILE}.json")
    return Path(hf_hub_download(REPOSITORY, VOICE_FILE))


def to_ids(phonemes: str, table: dict[str, list[int]]) -> list[int]:
    """Piper puts a pad after each phoneme, and marks both ends."""
    if unknown := sorted(set(phonemes) - table.keys()):
        raise SystemExit(f"the voice has no phonemes {unknown}")
    return [number for mark in "_".join(f"^{phonemes}$") for number in table[mark]]


def write_wav(path: Path, samples: Any, rate: int) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the WAV file to write")
    parser.add_argument("--phonemes", default=HELLO_WORLD, help="in IPA, as espeak-ng gives them")
    parser.add_argument("--ids", type=int, nargs="+", help="phoneme ids, in place of --phonemes")
    parser.add_argument("--voice", type=Path, help="an .onnx file, with its .onnx.json beside it")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--target", default="native")
    parser.add_argument("--device", help="a card's number, or sim")
    options = parser.parse_args()

    voice = options.voice or download()
    config = json.loads(Path(f"{voice}.json").read_text(encoding="utf-8"))
    ids = options.ids or to_ids(options.phonemes, config["phoneme_id_map"])
    scales = [config["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
    inputs = {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array(scales, np.float32),
    }
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder) / "voice.ws"
        warpsmith.compile(voice, options.target, bundle, dims={"batch_size": 1})
        with warpsmith.load(bundle, options.device) as model:
            model.set_seed(options.seed)
            samples = model(inputs)["output"].reshape(-1)
    rate = config["audio"]["sample_rate"]
    write_wav(options.output, samples, rate)
    print(f"{options.output}: {len(samples) / rate:.2f} s")


if __name__ == "__main__":
    main()
