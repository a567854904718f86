"""Times a plain export of a text encoder beside what onnxruntime's tools make of it.

Those are its optimiser, its dynamic quantiser and its default QDQ form. Further files, such as a
published quantised model, are timed as they are. Needs a GPU, onnx and onnxruntime.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.transformers.optimizer import optimize_model

from warpsmith._locate import compiler_path

# The quantiser gives no axis to the DequantizeLinear of older opsets.
_QDQ_OPSET = 13


class Sample(quantization.CalibrationDataReader):  # type: ignore[misc]
    """One batch of random tokens, without padding."""

    def __init__(self, model: onnx.ModelProto) -> None:
        ids = np.random.default_rng(0).integers(1000, 20000, (2, 16))
        values = {"input_ids": ids, "attention_mask": ids * 0 + 1}
        self._batches = iter([{x.name: values.get(x.name, ids * 0) for x in model.graph.input}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)


def write_forms(plain: Path, folder: Path) -> dict[str, Path]:
    forms = {name: folder / f"{name}.onnx" for name in ("optimised", "dynamic", "QDQ")}
    optimize_model(str(plain), "bert", opt_level=0).save_model_to_file(str(forms["optimised"]))
    quantization.quantize_dynamic(plain, forms["dynamic"])
    model = onnx.load(plain)
    if next(entry.version for entry in model.opset_import if not entry.domain) < _QDQ_OPSET:
        model = onnx.version_converter.convert_version(model, _QDQ_OPSET)
    quantization.quantize_static(model, forms["QDQ"], Sample(model))
    return {"plain": plain, **forms}


def warpsmith(*words: str | Path) -> str:
    done = subprocess.run([compiler_path(), *words], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"exports: {done.stderr.strip()}")
    return done.stdout


def compile_form(model: Path, size: str, target: str, bundle: Path) -> Path:
    axes = onnx.load(model).graph.input[0].type.tensor_type.shape.dim
    dims = [f"--dim={axis.dim_param}={n}" for axis, n in zip(axes, size.split("x"), strict=True)]
    warpsmith("compile", model, "--target", target, "-o", bundle, *dims)
    return bundle


def measure(bundle: Path, device: str) -> str:
    profile = json.loads(warpsmith("bench", bundle, "--device", device, "--json"))
    launches = sum(kernel["launches"] for kernel in profile["kernels"])
    return f"{profile['seconds'] * 1e6:.0f} ({launches})"


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m tools.bench.exports", description=__doc__)
    add = parser.add_argument
    add("plain", type=Path, help="an f32 model whose inputs are [batch, tokens]")
    add("others", type=Path, nargs="*")
    add("--sizes", nargs="+", default=["1x16", "8x128"], metavar="BATCHxTOKENS")
    add("--target", default="native")
    add("--device", default="0")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        folder = Path(scratch)
        forms = write_forms(options.plain, folder) | {path.name: path for path in options.others}
        jobs = {
            name: [
                pool.submit(compile_form, model, size, options.target, folder / f"{name}{size}.ws")
                for size in options.sizes
            ]
            for name, model in forms.items()
        }
        bundles = {name: [job.result() for job in row] for name, row in jobs.items()}
        print(f"| Microseconds (launches) | {' | '.join(options.sizes)} |")
        print("|---|" + "--:|" * len(options.sizes))
        for name, row in bundles.items():
            print(f"| {name} | {' | '.join(measure(bundle, options.device) for bundle in row)} |")


if __name__ == "__main__":
    main()
