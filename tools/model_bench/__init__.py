"""Whole models beside PyTorch; docs/reference/benchmark.md describes the method."""
