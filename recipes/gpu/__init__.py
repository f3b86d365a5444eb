"""A larger student, taught on a GPU. docs/gpu.md describes it."""
