"""Times single operations beside cuBLAS, cuDNN and others. See docs/reference/benchmark.md."""
