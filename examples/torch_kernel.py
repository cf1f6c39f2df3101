"""verify --backend examples/torch_kernel.py:layer_norm --op LayerNormalization --arrays torch:cuda

Without a GPU, pass `--arrays torch`.
"""

import torch


def layer_norm(
    x: torch.Tensor,
    scale: torch.Tensor,
    bias: torch.Tensor | None = None,
    *,
    axis: int,
    epsilon: float,
) -> tuple[torch.Tensor, ...]:
    row = x.shape[axis:]
    if scale.shape != row or (bias is not None and bias.shape != row):
        raise NotImplementedError("PyTorch does not broadcast the scale or the bias")
    y, mean, inv_std_dev = torch.native_layer_norm(x, row, scale, bias, epsilon)
    # On the CPU, PyTorch rounds the statistics to x's dtype, so they are left unchecked.
    return (y, mean, inv_std_dev) if mean.dtype == torch.float32 else (y,)
