"""Families of input values. Each fills a matrix in which a row is one group of the op."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from opgauge.spec.formats import Array


@dataclass(frozen=True)
class Canvas:
    rows: int
    width: int
    random: np.random.RandomState
    position: int
    """Of the tensor in the signature, so that two inputs can be made to cancel."""

    def normal(self) -> Array:
        return self.random.standard_normal((self.rows, self.width))

    def by_row(self, *values: float) -> Array:
        return np.resize(values, (self.rows, 1))

    def shuffled(self, values: Array) -> Array:
        repeated = np.resize(values, self.rows * self.width)
        return self.random.permutation(repeated).reshape(self.rows, self.width)


Pattern: TypeAlias = Callable[[Canvas], Array]

# Where exp overflows inside sigmoid, tanh or GELU, in float16 and in float32; and 2.7, where
# the two forms of GELU differ most.
_THRESHOLDS = np.array([2.7, 4.1, 5.6, 5.7, 10.1, 11.1, 13.1, 20, 44.5, 88, 89, 100, 200, 1000])


def normal(scale: float = 1, offset: float = 0) -> Pattern:
    return lambda canvas: canvas.normal() * scale + offset


def unlike_rows(canvas: Canvas) -> Array:
    """Means far from zero show padding that leaks in, and rows that are mixed up."""
    spread, mean = canvas.by_row(1, 0.5, 2), canvas.by_row(3, -2, 0.75, 0, -5)
    return np.asarray(canvas.normal() * spread + mean)


def factors(canvas: Canvas) -> Array:
    """Of both signs, and never so near zero that they hide what they multiply."""
    values = canvas.normal()
    return np.asarray(values / 2 + np.copysign(0.5, values))


def spike(column: int, height: float) -> Pattern:
    def pattern(canvas: Canvas) -> Array:
        values = unlike_rows(canvas)
        values[::2, column % canvas.width] = height
        return values

    return pattern


def magnitudes(smallest: float, largest: float) -> Pattern:
    """Each row on a scale of its own."""
    return lambda canvas: (
        canvas.normal() * canvas.by_row(*np.geomspace(smallest, largest, canvas.rows))
    )


def ramp(start: float, step: float) -> Pattern:
    return lambda canvas: (start + step * np.arange(canvas.width)) * canvas.by_row(1, -1, 0.5)


def trend(canvas: Canvas) -> Array:
    """Noise on a slope, which is hard on a running mean."""
    return canvas.normal() + np.linspace(100, 108, canvas.width)


def constant(*values: float) -> Pattern:
    return lambda canvas: canvas.by_row(*values) * np.ones(canvas.width)


def halves(height: float) -> Pattern:
    """Partial sums grow large, and the total is small."""
    return lambda canvas: (
        canvas.by_row(height) * np.where(np.arange(canvas.width) * 2 < canvas.width, 1, -1)
    )


def cyclic(period: int) -> Pattern:
    return lambda canvas: unlike_rows(canvas)[:, np.arange(canvas.width) % period]


def tails(canvas: Canvas) -> Array:
    return canvas.shuffled(np.concatenate([_THRESHOLDS, -_THRESHOLDS]))


def sweep(canvas: Canvas) -> Array:
    return canvas.shuffled(np.linspace(-20, 20, canvas.rows * canvas.width))


def towards_zero(canvas: Canvas) -> Array:
    return canvas.shuffled((-0.5) ** np.arange(14))


def odd_integers(canvas: Canvas) -> Array:
    """Times 1.5, or plus 0.5, each lies halfway between two float16 numbers."""
    odd = 1025 + 2 * canvas.random.randint(0, 150, (canvas.rows, canvas.width))
    return np.asarray(odd * (-1.0) ** canvas.position)
