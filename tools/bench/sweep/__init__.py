"""Times single operators of every family, at seeded random shapes, beside PyTorch."""
