"""Log-probabilities -> ranked spans -> character offsets. Pure functions."""
