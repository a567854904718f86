"""Whole models beside PyTorch; docs/benchmark.md describes the method."""
