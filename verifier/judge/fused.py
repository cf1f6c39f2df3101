"""A sharper test of gain, for a kernel that plainly rounds to T only as it stores.

Rounding an intermediate may bias an output, so the noise test allows for that. But it also
scatters the output, and a kernel without the scatter has no claim to the bias.
"""

import math
from functools import partial

from opgauge.judge.ensemble import Ensemble
from opgauge.judge.noise import LEAST_GAIN, MEMBERS, Finding, Spread
from opgauge.spec.arrays import namespace
from opgauge.spec.formats import Array

_MOST_ROUNDINGS = 8
"""Each is tried alone. In a longer formula some would be averaged away by a sum in any case."""
_FEWEST_ELEMENTS = 1024
_LARGEST_ERROR = 2
"""In ULPs. Otherwise a few elements that cancel would make up all of an output's scatter."""
_MARGIN = 2


def fused_gain(
    ensemble: Ensemble, name: str, spread: Spread, got: Array, counted: Array
) -> list[Finding]:
    """Its limit grows with the scatter no faster than the gain does, so it stays monotonic."""
    elements = math.prod(got.shape)
    if elements < _FEWEST_ELEMENTS or not 0 < len(ensemble.optional_roundings) <= _MOST_ROUNDINGS:
        return []
    only_counted = partial(namespace(got).where, counted, b=spread.stored)
    got = only_counted(got)
    gain, allowed = spread.gain(got), LEAST_GAIN * spread.format.ulp
    if abs(gain) <= allowed:
        return []
    most = _LARGEST_ERROR * spread.format.ulp
    scatter = spread.scatter(got, most)

    def in_step(its_gain: float, output: Array) -> float:
        its_scatter = spread.scatter(output, most)
        return abs(its_gain) * (scatter / its_scatter if scatter < its_scatter else 1.0)

    eager = only_counted(ensemble.rounding_only(ensemble.optional_roundings)[name])
    for members in (0, MEMBERS):  # Those that have been run will mostly do.
        ensemble.spread(name, members)
        if abs(gain) <= allowed + (together := in_step(spread.gain_limit(), eager)):
            return []
    alone = (
        only_counted(ensemble.rounding_only({each})[name]) for each in ensemble.optional_roundings
    )
    allowed += max(together, _MARGIN * sum(in_step(spread.gain(y), y) for y in alone))
    allowed += _MARGIN * max(abs(spread.gain(y)) for y in ensemble.fused(name))
    return [Finding("bias", "the output", gain, allowed, elements)]
