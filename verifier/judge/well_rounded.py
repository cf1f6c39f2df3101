"""Passing the noise test with members on a few elements only, or on none."""

import math
from dataclasses import replace

import numpy as np

from opgauge.judge.noise import LEAST_GAIN, Spread
from opgauge.judge.roundings import without_free_roundings
from opgauge.judge.tile_reference import TileReference
from opgauge.reference.ir.evaluation import evaluate
from opgauge.reference.ir.regions import Picks, cut, indices, volume
from opgauge.reference.numerics.member import FIRST_FEW
from opgauge.reference.numerics.plain import Plain
from opgauge.spec.formats import FORMATS, Array

_FEW, _FAR_INSIDE = 0.25, 0.5
"""A share of a tile, and of what the first members allow there. The margin is for the few
primitives, such as a product, whose members err a little differently on another region."""


def is_well_rounded(reference: TileReference, name: str, got: Array) -> bool:
    """Whether it passes the noise test beside a member that makes no errors at all.

    No limit falls as members are added, so it would pass beside the real ones too. A few
    elements may need those.
    """
    xp, format = reference.xp, FORMATS[reference.call.outputs[name].dtype]
    fused = without_free_roundings(reference.graph, reference.profile)
    centre = reference.bounded[name].value
    if fused.steps != reference.graph.steps:
        centre = evaluate(fused, Plain(xp=xp), reference.inputs, {name: reference.tile[name]})[name]
    spread = Spread(centre, format, reference.profile)
    spread.add(centre)
    if not abs(spread.gain(got)) <= LEAST_GAIN * format.ulp:
        return False
    if any(each.excess > 1 for each in spread.findings(got, spread.known)):
        return False
    strays = ~(abs(got - centre) <= spread.allowance())
    [flat] = xp.nonzero(xp.reshape(strays, (-1,)))
    return are_far_inside(reference, name, got, flat)


def are_far_inside(reference: TileReference, name: str, got: Array, flat: Array) -> bool:
    """Runs members on those elements alone, such as the ones where a product cancels."""
    if not flat.shape[0]:
        return True
    places = np.unravel_index(reference.xp.on_host(flat), got.shape)
    picks, few = zip(*(np.unique(each, return_inverse=True) for each in places), strict=True)
    local = tuple(map(Picks, picks))
    if volume(local) > _FEW * math.prod(got.shape):
        return False
    region = tuple(
        Picks(indices(span)[each]) for span, each in zip(reference.tile[name], picks, strict=True)
    )
    if (spread := replace(reference, tile={name: region}).spread(name, FIRST_FEW)) is None:
        return False
    is_inside = abs(cut(got, local) - spread.centre) <= _FAR_INSIDE * spread.allowance()
    return bool(reference.xp.on_host(is_inside)[few].all())
