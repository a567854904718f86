"""Runs every GoogleTest binary in bin/unit, in the environment of the main suite."""

import os

import lit.formats

lit_config.load_config(config, os.path.join(config.source_root, "test", "lit.cfg.py"))

config.name = "Warpsmith-unit"
config.test_format = lit.formats.GoogleTest(".", "")
config.test_source_root = config.test_exec_root = os.path.join(config.build_root, "bin", "unit")

# These binaries are not in bin/, so they would not find a toolkit that the build fetched.
if os.path.isdir(toolkit := os.path.join(config.build_root, "cuda")):
    config.environment.setdefault("WARPSMITH_PTXAS", toolkit)
