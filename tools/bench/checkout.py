"""Where the scripts of this folder find the checkout and what it has built."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
WARPSMITH = BUILD / "bin/warpsmith"
