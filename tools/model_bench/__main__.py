"""Makes `python3 tools/model_bench` work in a checkout, with nothing installed."""

import sys
from pathlib import Path

if __name__ == "__main__":
    checkout = Path(__file__).resolve().parents[2]
    sys.path[:1] = [str(checkout / folder) for folder in ("tools", "runtime/python")]

    from model_bench.cli import main

    sys.exit(main())
