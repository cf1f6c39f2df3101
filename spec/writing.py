"""Numbers and documents as fixture files spell them."""

import json
import math
import textwrap
from typing import Any

import numpy as np

from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.generators import EXACT_INTEGERS

_WIDTH = 118


def spelt_values(array: Array) -> list[float | str]:
    """Each element with the fewest digits that read back as the same number of its dtype."""
    if array.dtype.kind in "biu":  # Most readers of JSON would round a larger integer.
        return [n if abs(n) < EXACT_INTEGERS else str(n) for n in array.ravel().tolist()]
    spelt: list[float | str] = []
    for element in array.ravel():
        number = float(element)
        shorter = (float(f"{number:.{digits}g}") for digits in range(1, 10))
        if dtype := FORMATS.get(array.dtype.name):
            number = next(
                (each for each in shorter if dtype.round(np.array(each)) == number), number
            )
        spelt.append(number if math.isfinite(number) else json.dumps(number))
    return spelt


def layout(value: Any, indent: int = 0, used: int = 0) -> str:
    """JSON with whatever fits on one line, and long lists of numbers filled like prose."""
    flat = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict | list) or indent + used + len(flat) <= _WIDTH:
        return flat
    margin = " " * (indent + 2)
    if isinstance(value, dict):
        items = (f"{json.dumps(k)}: {layout(v, indent + 2, len(k) + 4)}" for k, v in value.items())
        body = ",\n".join(margin + item for item in items)
    elif any(isinstance(item, dict | list) for item in value):
        body = ",\n".join(margin + layout(item, indent + 2) for item in value)
    else:
        body = textwrap.fill(
            flat[1:-1],
            _WIDTH,
            initial_indent=margin,
            subsequent_indent=margin,
            break_on_hyphens=False,
        )
    return f"{flat[0]}\n{body}\n{' ' * indent}{flat[-1]}"
