"""Correct kernels, as varied as real ones. Rejecting any of them is a false alarm."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from opgauge.planted.addressing import indices, views
from opgauge.planted.catalogue import Change, Planted
from opgauge.planted.changes import with_steps, words
from opgauge.planted.online import online_total
from opgauge.planted.simulation import Outputs, Simulation, Word, f32, in_lanes, serial
from opgauge.reference.eager import with_eager_roundings
from opgauge.reference.ir.primitive import Step
from opgauge.reference.numerics.profiles import PORTABLE, Accuracy
from opgauge.reference.primitives.elementwise import Rounded
from opgauge.spec.arrays import numpy_namespace
from opgauge.spec.formats import FLOAT32, FORMATS, Array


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


def _flushing(tiny: Callable[[str], float]) -> Change:
    def flushed(x: Array) -> Array:
        return np.where(np.abs(x.astype(f32)) < tiny(x.dtype.name), 0, x)

    return words(
        input=lambda x: flushed(x).astype(f32), store=lambda x, dtype: flushed(x.astype(dtype))
    )


def _truncated(x: Array, dtype: str) -> Array:
    return FORMATS[dtype].snap(x.astype(np.float64), np.trunc).astype(dtype)


def _rounding(applied: bool) -> Change:
    def change(kernel: Simulation) -> Outputs:
        free = (step for step in kernel.graph.steps if step.params.get("required") is False)
        return with_steps(kernel, [step.with_params(applied=applied) for step in free]).outputs

    return change


def _eager(kernel: Simulation) -> Outputs:
    dtypes = {name: tensor.dtype for name, tensor in kernel.call.outputs.items()}
    held = replace(kernel, graph=with_eager_roundings(kernel.graph, dtypes))
    holds = (step for step in held.graph.steps if step.primitive.name == "hold")
    return with_steps(held, [step.with_params(applied=True) for step in holds]).outputs


def _least_accurate(kernel: Simulation) -> Outputs:
    """WGSL promises no more than this, and float32 adds half an ULP as it rounds."""

    def too_high(step: Step, accuracy: Accuracy) -> Word:
        factor = 1 + (accuracy.ulps - 0.5) * FLOAT32.ulp
        wide = partial(step.primitive.compute, numpy_namespace())
        return lambda *operands: f32(wide(*map(np.float64, operands)) * factor)

    overrides = {
        step.number: too_high(step, accuracy)
        for step in kernel.graph.steps
        if isinstance(step.primitive, Rounded) and (accuracy := step.primitive.accuracy(PORTABLE))
    }
    return replace(kernel, overrides=overrides).using(row_sum=serial, row_mean=_prescaled).outputs


def _prescaled(rows: Array) -> Array:
    return serial(rows * (1 / f32(rows.shape[1])))


def _split(rows: Array) -> Array:
    """Eight partial sums of equal length, of which the last takes what remains."""
    return serial(in_lanes(rows, -(-rows.shape[1] // 8)).sum(2))


LOOSE_CONVERSIONS = [
    Planted("float16 subnormals flushed", _flushing(lambda dtype: FORMATS[dtype].tiny)),
    Planted("a truncating store", words(store=_truncated)),
]
"""Right where WGSL is all that is promised, and bugs on a platform that rounds to nearest."""

CONTROLS = [
    Planted("plain float32", words()),
    Planted("float64 inside", words(input=lambda x: x.astype(np.float64))),
    Planted("float32 subnormals flushed", _flushing(lambda _: FLOAT32.tiny)),
    Planted("every permitted rounding", _rounding(True), "permitted_rounding"),
    Planted("no permitted rounding", _rounding(False), "permitted_rounding"),
    Planted("every elementwise step rounded to T", _eager),
    Planted("a serial sum", words(row_sum=serial), "float_sum"),
    Planted("a backwards sum", words(row_sum=lambda rows: serial(rows[:, ::-1])), "float_sum"),
    Planted("a tree sum", words(row_sum=_tree), "float_sum"),
    Planted("4 strided lanes", words(row_sum=_strided(4)), "float_sum"),
    Planted("256 strided lanes", words(row_sum=_strided(256)), "float_sum"),
    Planted(
        "blocks of 64",
        words(row_sum=lambda rows: serial(np.cumsum(in_lanes(rows, 64), 2)[..., -1])),
        "float_sum",
    ),
    Planted("terms scaled by 1 / n first", words(row_mean=_prescaled), "mean"),
    Planted("the least accurate functions, and serial sums", _least_accurate),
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
    Planted("a sum split in 8", words(row_sum=_split), "float_sum"),
    Planted("an online softmax in tiles of 64", online_total(64), "softmax"),
    Planted("an online softmax, score by score", online_total(1), "softmax"),
    Planted("indices held in 32 bits", indices(lambda i: i.astype("int32")), "index"),
    Planted("views read by their strides", views(lambda view, _: view)),
]
