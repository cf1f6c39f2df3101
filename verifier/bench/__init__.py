"""Timing kernels, once they have been verified."""
