"""Log-probabilities -> ranked spans -> character offsets, in NumPy."""
