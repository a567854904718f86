"""Prints the error of Warpsmith's attention and of cuDNN's against float64. Needs a GPU.

Run it as `python3 -m tools.bench.attention_error`, with runtime/python on PYTHONPATH.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

import warpsmith

from .models import write_model
from .peers import TORCH_TYPES, peer_function, reference_attention
from .tsv import format_line
from .workloads import Workload, read_workloads, select

# Standard deviations of the scores. The larger ones give nearly all weight to a few keys.
SPREADS = (1, 4, 16)


def _compile(workload: Workload, scratch: Path) -> Path:
    folder = scratch / workload.name
    folder.mkdir()
    return Path(warpsmith.compile(write_model(workload, folder, dynamic=False)))


def _errors(workload: Workload, model: warpsmith.Model, spread: float) -> list[float]:
    """Ours and cuDNN's relative L2 error, over the first batch entry."""
    q, k, v = (torch.randn(operand.shape, device="cuda") for operand in workload.operands())
    q, k, v = (x.to(TORCH_TYPES[workload.dtype]) for x in (q * spread, k, v))
    exact = reference_attention(workload.is_causal, *(x[:1].double() for x in (q, k, v)))
    outputs = model({"q": q, "k": k, "v": v})["y"], peer_function("cudnn", workload)(q, k, v)
    return [float((y[:1] - exact).norm() / exact.norm()) for y in outputs]


def main() -> None:
    rows = read_workloads(Path(__file__).with_name("workloads.tsv"))
    workloads = select(rows, ["attention", "decode-attention"])
    print("name\tspread\tours\tcudnn\tours/cudnn")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as compilers:
        bundles = compilers.map(lambda workload: _compile(workload, Path(scratch)), workloads)
        for workload, bundle in zip(workloads, bundles, strict=True):
            with warpsmith.load(str(bundle)) as model:
                for spread in SPREADS:
                    ours, cudnn = _errors(workload, model, spread)
                    figures = [f"{ours:.2e}", f"{cudnn:.2e}", f"{ours / cudnn:.2f}"]
                    print(format_line([workload.name, str(spread), *figures]), end="")


if __name__ == "__main__":
    main()
