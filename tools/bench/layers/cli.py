"""Times seeded random convolution layers, and prints the ratio of cuDNN's time to ours. Needs a
GPU, PyTorch and onnx."""

import functools
import sys

from ..sweep.cli import make_parser, parse_arguments, sweep
from .bundles import build_entries
from .draw import draw_layers
from .summary import format_layers

_PEERS = ("cudnn",)


def main() -> int:
    parser = make_parser("layers", __doc__, _PEERS, rows=60)
    parser.add_argument("--no-dynamic", action="store_true", help="time only fixed shapes")
    options = parse_arguments(parser, sys.argv[1:], _PEERS)
    build = functools.partial(build_entries, dynamic=not options.no_dynamic)
    return sweep(draw_layers(options.seed, options.rows), options, build, format_layers)
