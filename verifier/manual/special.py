"""What an op makes of zeros, tiny and huge numbers, NaN and infinity."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from opgauge.cases.case import Case
from opgauge.judge.judge import Judge, Rules
from opgauge.reference.numerics.profiles import PLATFORM, STRICT
from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import Array
from opgauge.spec.signature import Call

_VALUES: dict[str, Callable[[Array], Array]] = {
    "zeros": lambda n: n * 0,
    "a constant 7": lambda n: n * 0 + 7,
    "values near 1e-20, whose squares are subnormal": lambda n: (1 + n / n.size) * 1e-20,
    "subnormal values": lambda n: (1 + n / n.size) * 1e-40,
    "values near 1e20, whose squares overflow": lambda n: (1 + n / n.size) * 1e20,
    "one NaN, among ordinary values": lambda n: np.where(n, n / n.size, np.nan),
    "one infinity, among ordinary values": lambda n: np.where(n, n / n.size, np.inf),
}
"""From the numbers of a tensor's elements."""


class Special(NamedTuple):
    input: str
    output: str
    rows: dict[str, list[str]]


def special_values(case: Case) -> Special | None:
    """They go in the first float32 input that is data, and the other inputs keep their values."""
    call, roles = case.call, ("data", "gate", "positive", "probability")
    data = (t.name for t in call.op.inputs if t.role in roles and not t.control)
    name = next((n for n in data if n in call.inputs and call.inputs[n].dtype == "float32"), None)
    if name is None or call.is_empty:
        return None
    inputs, tensor = case.make_inputs(), call.inputs[name]
    numbers = np.arange(tensor.size).reshape(tensor.shape)
    rows = {
        label: _behaviour(call, inputs | {name: np.asarray(values(numbers), np.float32)})
        for label, values in _VALUES.items()
    }
    return Special(name, next(iter(call.outputs)), rows)


def _behaviour(call: Call, inputs: Mapping[str, Array]) -> list[str]:
    """What the first output is, and whether each of two profiles can judge it."""
    cells = []
    for profile in (PLATFORM, STRICT):
        judge, name = Judge(call, inputs, rules=Rules(profile)), next(iter(call.outputs))
        try:
            expected = judge.expected(noise=False)[name]
        except InvalidInput:
            return ["refused", "", ""]
        if not np.isfinite(expected.bound).all():  # The noise test is slow, and may decide more.
            expected = judge.expected()[name]
        cells.append(_share(np.isfinite(expected.bound), "judged", "undecided"))
    kinds = {"NaN": np.isnan(expected.value), "infinite": np.isinf(expected.value)}
    found = [kind if mask.all() else f"partly {kind}" for kind, mask in kinds.items() if mask.any()]
    return [", ".join(found) or ("finite" if expected.value.any() else "zero"), *cells]


def _share(mask: Array, yes: str, no: str) -> str:
    return yes if mask.all() else f"partly {no}" if mask.any() else no
