"""The rounding error of a matrix product's sums."""

import math

import numpy as np

from opgauge.reference.profiles import Profile
from opgauge.reference.sums import sum_error
from opgauge.spec.formats import Array

_MOST_MEASURED_TERMS = 1 << 21


def product_error(a: Array, b: Array, size: Array, profile: Profile, thorough: bool) -> Array:
    """`a` and `b` are magnitudes, and `size` is their product."""
    n = a.shape[-1]
    if thorough and 0 < size.size * n <= _MOST_MEASURED_TERMS:
        terms = a[..., :, None, :] * np.swapaxes(b, -1, -2)[..., None, :, :]
        return sum_error(terms, size[..., None], (-1,), profile, thorough)[..., 0]
    error = sum_error(a, size, (-1,), profile, thorough=False)
    if not thorough or min(map(_variety, (a, np.swapaxes(b, -1, -2)))) > 4 * math.sqrt(n):
        return error
    # Too many terms to try, and few enough distinct ones that their roundings may all lean.
    return np.asarray(np.maximum(error, n * profile.working.ulp / 2 * size))


def _variety(rows: Array) -> int:
    """The fewest distinct values in any row."""
    return int(np.count_nonzero(np.diff(np.sort(rows)), axis=-1).min(initial=rows.shape[-1]))
