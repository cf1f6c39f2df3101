"""Kernels that are Python functions, over NumPy, PyTorch, JAX or CuPy arrays."""
