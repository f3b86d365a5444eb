"""Triton kernels for the encoder, and a training step as CUDA graphs."""
