"""Times seeded random convolution layers beside cuDNN."""
