"""Mistakes in arithmetic and in reading a call, where they take more than a line to write."""

from collections.abc import Callable
from functools import partial

import numpy as np

from opgauge.planted.catalogue import Change
from opgauge.planted.changes import reading, with_steps, words
from opgauge.planted.simulation import (
    DoesNotApply,
    Outputs,
    Simulation,
    Word,
    f32,
    in_lanes,
    rounded,
    serial,
)
from opgauge.planted.traits import (
    data_inputs,
    guards,
    half_taken,
    optional_operands,
    settings,
    statistics,
)
from opgauge.spec.attributes import Float
from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import FORMATS, Array, Format


def inputs_rounded(dtype: str) -> Change:
    def change(kernel: Simulation) -> Outputs:
        others = (n for n, t in kernel.call.inputs.items() if t.dtype in FORMATS.keys() - {dtype})
        given = {name: rounded(kernel.inputs[name].astype(f32), dtype) for name in others}
        return reading(kernel, given).outputs

    return change


def in_half_precision(**implementations: Word) -> Change:
    """Each word is first given the 16-bit type: bfloat16 if the call's is, and else float16."""

    def change(kernel: Simulation) -> Outputs:
        half = "bfloat16" if kernel.call.dtype == "bfloat16" else "float16"
        return kernel.using(**{n: partial(w, half) for n, w in implementations.items()}).outputs

    return change


def narrow_sum(half: str, rows: Array) -> Array:
    return serial(rows.astype(half)).astype(f32)


def required_rounding(to_integer: Word) -> Change:
    def word(x: Array, to: Format, required: bool, applied: bool, **others: object) -> Array:
        how = to_integer if required else np.rint
        return to.snap(x.astype(np.float64), how).astype(x.dtype) if applied else x

    def change(kernel: Simulation) -> Outputs:
        # In float32 the operand would already be rounded, and rightly.
        wide = np.float64 if kernel.call.dtype == "float32" else f32
        return kernel.using(round=word, input=lambda x: x.astype(wide)).outputs

    return change


def gelu_as(cdf: Word) -> Change:
    """GELU calls erfc(-x / sqrt(2)), which is twice the normal distribution function of x."""
    return words(erfc=lambda t: 2 * cdf(t * f32(-(2**0.5))))


def tanh_cdf(x: Array, tanh: Word = np.tanh) -> Array:
    return np.asarray((1 + tanh(f32((2 / np.pi) ** 0.5) * (x + f32(0.044715) * x * x * x))) / 2)


def tanh_from_exp(x: Array) -> Array:
    return np.asarray((np.exp(2 * x) - 1) / (np.exp(2 * x) + 1))


def three_term_erfc(x: Array) -> Array:
    """Abramowitz and Stegun 7.1.25."""
    t = 1 / (1 + f32(0.47047) * np.abs(x))
    tail = t * (f32(0.3480242) + t * (f32(-0.0958798) + t * f32(0.7478556))) * np.exp(-x * x)
    return np.asarray(np.where(x < 0, 2 - tail, tail))


def magic_rsqrt(x: Array) -> Array:
    guess = (0x5F3759DF - (x.view(np.int32) >> 1)).view(f32)
    return np.asarray(guess * (f32(1.5) - x / 2 * guess * guess))


def one_pass(rows: Array, means: Array) -> Array:
    return np.asarray((rows * rows).mean(1) - means[:, 0] ** 2)


def sample_variance(rows: Array, means: Array) -> Array:
    return np.asarray(np.square(rows - means).sum(1) / f32(rows.shape[1] - 1))


def padded_variance(rows: Array, means: Array) -> Array:
    padded = in_lanes(rows, 64).reshape(len(rows), -1)
    return np.asarray(np.square(padded - means).sum(1) / f32(rows.shape[1]))


def _guarded_by(kernel: Simulation, value: Callable[[Float], float]) -> Simulation:
    call = kernel.call
    attrs = call.attrs | {guard.name: float(f32(value(guard))) for guard in guards(call)}
    return kernel if attrs == call.attrs else kernel.mistaking(attrs=attrs)


def epsilon_fixed(value: Callable[[Float], float]) -> Change:
    return lambda kernel: _guarded_by(kernel, value).outputs


def epsilon_across_the_root(kernel: Simulation) -> Outputs:
    epsilon = f32(kernel.call.attrs[guards(kernel.call)[0].name])
    across = words(rsqrt=lambda x: 1 / (np.sqrt(x) + epsilon), sqrt=lambda x: np.sqrt(x + epsilon))
    return across(_guarded_by(kernel, lambda _: 0))


def default_settings(kernel: Simulation) -> Outputs:
    call = kernel.call
    try:
        usual, _ = call.op.check(
            call.inputs, call.attrs | {a.name: a.default for a in settings(call)}
        )
    except InvalidInput as refusal:
        raise DoesNotApply(str(refusal)) from None
    return kernel.mistaking(attrs=usual.attrs, axes=usual.axes).outputs


def last_axis_only(kernel: Simulation) -> Outputs:
    rank = len(next(iter(kernel.call.inputs.values())).shape)
    if kernel.call.axes in ((), (rank - 1,)):
        raise DoesNotApply("no other axis is reduced")
    return kernel.mistaking(axes=(rank - 1,)).outputs


def without_optional_operands(kernel: Simulation) -> Outputs:
    ignored = optional_operands(kernel.call)
    kept = {name: each for name, each in kernel.call.inputs.items() if name not in ignored}
    return kernel.mistaking(inputs=kept).outputs


def swapped_data(kernel: Simulation) -> Outputs:
    types = kernel.call.inputs
    first, second, *_ = data_inputs(kernel.call)
    if types[first] != types[second]:
        raise DoesNotApply("the two differ in shape or type")
    return reading(kernel, {first: kernel.inputs[second], second: kernel.inputs[first]}).outputs


def halves_as(*spans: Callable[[int], range]) -> Change:
    """Read the first and second halves of a last axis from elsewhere, given their length."""

    def change(kernel: Simulation) -> Outputs:
        edited = [
            step.with_params(spans=(*step.params["spans"][:-1], spans[half](step.shape[-1])))
            for step in kernel.graph.steps
            if (half := half_taken(step)) is not None
        ]
        return with_steps(kernel, edited).outputs

    return change


def last_statistic_inverted(kernel: Simulation) -> Outputs:
    right = kernel.outputs[name := statistics(kernel.call)[-1]]
    return kernel.outputs | {name: np.asarray(1 / right, right.dtype)}
