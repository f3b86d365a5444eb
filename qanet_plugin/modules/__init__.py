"""Tensors in, tensors out. Sequences are (batch, length, channels), with a boolean mask."""
