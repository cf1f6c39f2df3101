"""What converting a ball to a narrower format can give."""

import numpy as np

from opgauge.reference.ball import Ball, radius_to
from opgauge.reference.profiles import Profile
from opgauge.spec.formats import Array, Format


def rounded(x: Ball, to: Format, required: bool, applied: bool, profile: Profile) -> Ball:
    value = to.round(x.value) if applied else x.value
    size = np.abs(value)
    if required and profile.insists(to) and to.precision <= profile.working.precision:
        low, high = to.round(x.value - x.unrounded), to.round(x.value + x.unrounded)
        radius = np.where(low == high, 0, radius_to(value, low, high))
        if not profile.ieee:
            radius = np.where(size - radius < to.tiny, np.maximum(radius, size), radius)
    else:
        low, high = neighbours(x, to, profile)
        radius = radius_to(value, low, high)
        # The neighbours enclose the unrounded value too, except in these two cases.
        if profile.ieee or to.precision > profile.working.precision:
            radius = np.maximum(radius, x.radius + np.abs(value - x.value))
        radius = np.where(np.maximum(high, -low) > to.max, np.inf, radius)
    return Ball(value, size, radius, radius)


def neighbours(x: Ball, target: Format, profile: Profile) -> tuple[Array, Array]:
    """The lowest and highest values that converting `x` to `target` can give."""
    if profile.ieee:
        low, high = x.value - x.radius, x.value + x.radius
        return target.snap(low, np.rint), target.snap(high, np.rint)
    # Rounding twice to either neighbour goes no further than rounding once.
    low = target.snap(x.value - x.unrounded, np.floor)
    high = target.snap(x.value + x.unrounded, np.ceil)
    return (
        np.where(low < target.tiny, np.minimum(low, 0), low),
        np.where(high > -target.tiny, np.maximum(high, 0), high),
    )
