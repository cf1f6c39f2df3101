"""A sharper test of gain, for a kernel that plainly rounds to T only as it stores.

Rounding an intermediate may bias an output, so the noise test allows for that. But it also
scatters the output, and a kernel without the scatter has no claim to the bias.
"""

import math

from opgauge.judge.ensemble import Ensemble
from opgauge.judge.noise import MEMBERS, Finding, Spread
from opgauge.spec.arrays import namespace
from opgauge.spec.formats import Array

_MOST_ROUNDINGS = 8
"""Each is tried alone. In a longer formula some would be averaged away by a sum in any case."""
_MARGIN = 2


def fused_gain(
    ensemble: Ensemble, name: str, spread: Spread, got: Array, counted: Array
) -> list[Finding]:
    """Its limit grows with the scatter no faster than the gain does, so it stays monotonic."""
    if not 0 < len(ensemble.optional_roundings) <= _MOST_ROUNDINGS:
        return []
    got = namespace(got).where(counted, got, spread.stored)
    if abs(gain := spread.gain(got)) <= spread.least_gain_limit():
        return []
    scatter = spread.scatter(got)
    for members in (0, MEMBERS):  # Those that have been run will mostly do.
        ensemble.spread(name, members)
        if abs(gain) * spread.scatter() <= spread.gain_limit() * scatter:
            return []
    per_scatter = [spread.gain_limit() / spread.scatter()]
    for rounding in ensemble.optional_roundings:
        alone = ensemble.rounding_only(rounding)[name]
        if its_scatter := spread.scatter(alone):
            its_gain = spread.gain(alone) - spread.gain(spread.stored)
            per_scatter.append(_MARGIN * abs(its_gain) / its_scatter)
    allowed = ensemble.fused(name).gain_limit() + max(per_scatter) * scatter
    return [Finding("bias", "the output", gain, allowed, math.prod(got.shape))]
