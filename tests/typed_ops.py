"""A plug-in whose ops have tensors of many types, and kernels for them that are right and wrong."""

import numpy as np

from opgauge.define import Dims, Signature, Tensor, define
from opgauge.define import vocabulary as v

ROW = Dims("R C")


def op(name, inputs, output, shape=ROW):
    tensors = tuple(Tensor(each, ROW, dtype=dtype) for each, dtype in inputs.items())
    outputs = (Tensor("Y", shape, dtype=output),)
    return define(Signature(f"test.{name}", inputs=tensors, outputs=outputs))


op("Keep", {"X": None, "mask": "bool"}, "bool")(lambda x, mask: (x > 0) & mask)
op("Square", {"X": "int8"}, "int32")(lambda x: v.astype(x, "int32") * v.astype(x, "int32"))
op("Next", {"X": "int64"}, "int64")(lambda x: x + 1)
op("Copy", {"X": "int8"}, "int8")(lambda x: x + 0)
op("Quantize", {"X": None}, "float8_e4m3fn")(lambda x: v.astype(x, "float8_e4m3fn"))
op("Widen", {"X": "float8_e5m2"}, "float32")(lambda x: v.astype(x, "float32"))
op("Largest", {"X": None}, "int64", Dims("R 1"))(lambda x: v.argmax(x, -1))


def converted(array, dtype):
    if isinstance(array, np.ndarray):
        return array.astype(dtype)
    import torch

    return array.to(getattr(torch, dtype))


def right(x, mask=None):
    """The input's type and shape say which of the test's cases this is."""
    match str(x.dtype).removeprefix("torch."), tuple(x.shape):
        case "float32", _ if mask is not None:
            return (x > 0) & mask
        case "int8", (1, 3):
            return converted(x, "int32") ** 2
        case "int8", _:
            return x + 0
        case "int64", _:
            return x + 1
        case "float8_e5m2", _:
            return converted(x, "float32")
        case "float32", (1, 3):
            return converted(x, "float8_e4m3fn")
    return x.argmax(-1)[:, None]


def all_but_the_last(x, mask=None, *, out):
    out.reshape(-1)[:-1] = right(x, mask).reshape(-1)[:-1]


def through_float64(x):
    return (x + 1.0).astype("int64")
