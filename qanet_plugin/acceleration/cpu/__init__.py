"""C++ kernels for float32 on a CPU. Each has a plain PyTorch twin that gives the same result."""
