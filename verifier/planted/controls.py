"""Correct kernels, as varied as real ones. Rejecting any of them is a false alarm."""

import numpy as np

from opgauge.planted.catalogue import Change, Planted
from opgauge.planted.changes import steps, words
from opgauge.planted.simulation import Word, f32, in_lanes, serial
from opgauge.reference.ops.op import Op
from opgauge.spec.formats import FORMATS, Array


def _tree(rows: Array) -> Array:
    while rows.shape[1] > 1:
        pairs = in_lanes(rows, 2)
        rows = pairs[..., 0] + pairs[..., 1]
    return rows[:, 0]


def _strided(lanes: int) -> Word:
    return lambda rows: _tree(serial(in_lanes(rows, lanes)))


def _welford(rows: Array) -> tuple[Array, Array]:
    mean, squares = np.zeros((2, len(rows)), f32)
    for count, column in enumerate(rows.T, 1):
        step = column - mean
        mean = mean + step / f32(count)
        squares = squares + step * (column - mean)
    return mean, squares / f32(rows.shape[1])


def _polynomial_erfc(x: Array) -> Array:
    """1 - erf(x), with Abramowitz and Stegun's 7.1.26."""
    t = 1 / (1 + f32(0.3275911) * np.abs(x))
    coefficients = np.array(
        [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0], f32
    )
    return np.asarray(1 - np.sign(x) * (1 - np.polyval(coefficients, t) * np.exp(-x * x)))


def _flushed(x: Array) -> Array:
    return np.where(np.abs(x) < FORMATS[x.dtype.name].tiny, 0, x)


def _truncated(x: Array, dtype: str) -> Array:
    return FORMATS[dtype].snap(x.astype(np.float64), np.trunc).astype(dtype)


def _rounding(applied: bool) -> Change:
    return steps(
        "round", lambda step, _: step.with_params(applied=applied or step.params["required"])
    )


CONTROLS = [
    Planted("plain float32", words()),
    Planted("float64 inside", words(input=lambda x: x.astype(np.float64))),
    Planted(
        "flush to zero",
        words(
            input=lambda x: _flushed(x).astype(f32),
            store=lambda x, dtype: _flushed(x.astype(dtype)),
        ),
    ),
    Planted("a truncating store", words(store=_truncated)),
    Planted("every permitted rounding", _rounding(True), "round !required_rounding"),
    Planted("no permitted rounding", _rounding(False), "round !required_rounding"),
    Planted("a serial sum", words(row_sum=serial), "reduction"),
    Planted("a backwards sum", words(row_sum=lambda rows: serial(rows[:, ::-1])), "reduction"),
    Planted("a tree sum", words(row_sum=_tree), "reduction"),
    Planted("4 strided lanes", words(row_sum=_strided(4)), "reduction"),
    Planted("256 strided lanes", words(row_sum=_strided(256)), "reduction"),
    Planted(
        "blocks of 64",
        words(row_sum=lambda rows: serial(np.cumsum(in_lanes(rows, 64), 2)[..., -1])),
        "reduction",
    ),
    Planted(
        "terms scaled by 1 / n first",
        words(row_mean=lambda rows: serial(rows * (1 / f32(rows.shape[1])))),
        "mean",
    ),
    Planted(
        "reciprocals",
        words(average=lambda total, n: total * (1 / f32(n)), divide=lambda a, b: a * (1 / b)),
        "mean|divide",
    ),
    Planted(
        "Welford's method",
        words(
            row_mean=lambda rows: _welford(rows)[0], row_variance=lambda rows, _: _welford(rows)[1]
        ),
        "variance",
    ),
    Planted("sigmoid from tanh", words(sigmoid=lambda x: (1 + np.tanh(x / 2)) / 2), "sigmoid"),
    Planted(
        "sigmoid from a tanh that is 9e-6 low",
        words(sigmoid=lambda x: (1 + np.tanh(x / 2) * f32(1 - 9e-6)) / 2),
        "sigmoid",
    ),
    Planted(
        "sigmoid from exp2",
        words(sigmoid=lambda x: 1 / (1 + np.exp2(x * f32(-np.log2(np.e))))),
        "sigmoid",
    ),
    Planted("a five-term erf", words(erfc=_polynomial_erfc), "erfc"),
]


def controls_for(op: Op) -> list[Planted]:
    return [control for control in CONTROLS if control.applies_to(op)]
