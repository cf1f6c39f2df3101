"""A fixture's values for an integer or boolean tensor, which must be exactly what it can hold."""

from collections.abc import Sequence

import numpy as np

from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import Array
from opgauge.spec.generators import EXACT_INTEGERS, FillFloat32, Linspace


def exactly(values: Sequence[float], dtype: str) -> Array:
    least, most = _limits(dtype)
    for value in values:
        if not least <= value <= most or value % 1:
            shown = f"{value:.17g}" if isinstance(value, float) and value % 1 == 0 else value
            raise InvalidInput(f"{dtype} holds whole numbers from {least} to {most}, not {shown}")
        if isinstance(value, float) and abs(value) >= EXACT_INTEGERS:
            raise InvalidInput(f"{value:g} may have been rounded: write all its digits, in quotes")
    return np.array([int(value) for value in values], dtype)


def check_formula(data: Linspace | FillFloat32, count: int, dtype: str, is_index: bool) -> None:
    """An index may be spread over its range in uneven steps, by dropping each fraction."""
    if isinstance(data, Linspace):
        ends = [data.start, data.end]
        is_whole = count < 2 or (data.end - data.start) % (count - 1) == 0
    else:
        ends, is_whole = [data.offset + side * data.scale for side in (-2, 2)], False
    exactly(np.trunc(ends).tolist() if is_index else ends, dtype)
    if not (is_whole or is_index):
        raise InvalidInput(f"{data.kind} gives fractions here, which {dtype} cannot hold")


def _limits(dtype: str) -> tuple[int, int]:
    if dtype == "bool":
        return 0, 1
    info = np.iinfo(np.dtype(dtype))
    return info.min, info.max
