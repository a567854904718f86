"""Times Warpsmith's kernels beside cuBLAS, cuDNN, PyTorch and Triton. See docs/benchmark.md."""
