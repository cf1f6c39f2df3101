"""Wrong kernels whose bugs need a dtype, a size, an attribute or a pattern at once."""

from functools import partial

import numpy as np


def _attention(q, k, v, bug=None, block=16):
    dtype, (q, k, v) = q.dtype, (each.astype("float32") for each in (q, k, v))
    keys = min(k.shape[-2], 4) if bug == "first4" else k.shape[-2]
    top = np.full((*q.shape[:-1], 1), -np.inf, "float32")
    total, y = np.zeros_like(top), np.zeros_like(q)
    for start in range(0, min(keys, q.shape[-2]), block):
        stop = min(start + block, keys)
        scores = q @ k[..., start:stop, :].swapaxes(-1, -2) * np.float32(q.shape[-1] ** -0.5)
        scores[..., np.arange(start, stop) > np.arange(q.shape[-2])[:, None]] = -np.inf
        new = np.maximum(top, scores.max(-1, keepdims=True))
        weights, decay, top = np.exp(scores - new), np.exp(top - new), new
        total = total * decay + weights.sum(-1, keepdims=True)
        y = (y if bug == "no_rescale" else y * decay) + weights @ v[..., start:stop, :]
    return (y / total).astype(dtype)


attention, no_rescale, first4 = (partial(_attention, bug=b) for b in (None, "no_rescale", "first4"))


def _softmax(x, axis):
    wide = x.astype("float32")
    weights = np.exp(wide - wide.max(axis, keepdims=True, initial=-np.inf))
    return (weights / weights.sum(axis, keepdims=True)).astype(x.dtype)


def softmax_32_rows(x, *, axis):
    y = _softmax(x, axis)
    if x.dtype == "float16" and x.ndim > 1:
        y[32:] = 0
    return y


def _softmax_masked_start(x, *, axis, block):
    start = np.take(x, range(min(block, x.shape[axis])), axis).astype("float32")
    return np.where(np.isneginf(start).all(axis, keepdims=True), np.nan, _softmax(x, axis)).astype(
        x.dtype
    )


softmax_masked_start = partial(_softmax_masked_start, block=64)
softmax_masked_past_a_grid = partial(_softmax_masked_start, block=65_536)


def matmul_inner_tiles(a, b):
    y = np.asarray(a.astype("float32") @ b.astype("float32")).astype(a.dtype)
    if min(a.ndim, b.ndim) > 1:
        y[..., 128:, 128:] = 0
    return y


def gelu_overflows(x, *, approximate):
    if approximate != "tanh":
        raise NotImplementedError
    v = x.astype("float32")
    e = np.exp(np.float32(1.5957691) * (v + np.float32(0.044715) * v**3))
    return np.asarray(0.5 * v * (1 + (e - 1) / (e + 1))).astype(x.dtype)


def rotary_8_bits(x, cos, sin, ids=None, *, interleaved, rotary_embedding_dim):
    if x.ndim != 4 or ids is None or interleaved or rotary_embedding_dim:
        raise NotImplementedError
    cos, sin = (each.astype("float32")[ids.astype("uint8")][:, None] for each in (cos, sin))
    a, b = np.split(x.astype("float32"), 2, -1)
    return np.concatenate([a * cos - b * sin, a * sin + b * cos], -1).astype(x.dtype)


def rms_without_epsilon(x, scale, *, axis):
    if x.dtype != "bfloat16":
        raise NotImplementedError
    wide = x.astype("float32")
    squares = np.mean(wide * wide, tuple(range(axis % x.ndim, x.ndim)), keepdims=True)
    inverse = np.where(squares > 0, 1 / np.sqrt(squares), 0)
    return (wide * inverse * scale.astype("float32")).astype(x.dtype)


def picky_sigmoid(x):
    """Right but for one size that no level has, and that only multiples of 24 lead to."""
    if x.dtype != "float16" or x.shape[-1] % 24:
        raise NotImplementedError
    y = (1 / (1 + np.exp(-x.astype("float32")))).astype(x.dtype)
    return y * 0 if x.shape[-1] == 48 else y
