"""Makes `python3 tools/bench` work in a checkout, with nothing installed."""

import sys
from pathlib import Path

if __name__ == "__main__":
    root = Path(__file__).resolve().parents[2]
    sys.path[:1] = [str(root / "tools"), str(root / "runtime" / "python")]

    from bench.cli import main

    sys.exit(main())
