"""Makes `python3 -m tools.bench.layers` work in a checkout, with nothing installed."""

import sys

from ..checkout import ROOT

if __name__ == "__main__":
    sys.path[:0] = [str(ROOT / "tools"), str(ROOT / "runtime/python")]

    from bench.layers.cli import main

    sys.exit(main())
