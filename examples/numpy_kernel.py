"""verify --backend examples/numpy_kernel.py:gated_add --op GatedAdd"""

import numpy as np


def gated_add(x: np.ndarray, y: np.ndarray, gate: np.ndarray) -> np.ndarray:
    return x + y * gate
