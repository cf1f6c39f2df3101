"""Realistic wrong kernels. Memory that one leaves unwritten is zero, as in a fresh buffer."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opgauge.planted.catalogue import Change, Planted
from opgauge.planted.changes import attributes, inputs, output, steps, words
from opgauge.planted.simulation import Simulation, Word, f32, in_lanes, rounded, serial
from opgauge.reference.graph import Graph, Step
from opgauge.spec.attributes import Choice, Float
from opgauge.spec.blocks import as_matrix
from opgauge.spec.formats import Array, Format, Shape
from opgauge.spec.signature import Signature


def _half(x: Array) -> Array:
    return rounded(x, "float16")


def _for_float16(change: Change) -> Change:
    return lambda kernel: change(kernel) if kernel.call.dtype == "float16" else kernel


def _required_rounding(to_integer: Word) -> Change:
    def word(x: Array, to: Format, required: bool, applied: bool) -> Array:
        return to.snap(x.astype(np.float64), to_integer).astype(f32) if required else x

    return _for_float16(words(round=word))


def _zero(index: Callable[[int, int], tuple[slice, slice]]) -> Change:
    """Leave unwritten the part that `index` picks, given the numbers of rows and columns."""
    return output(lambda y: y[index(*y.shape)].fill(0))


def _gelu_as(cdf: Word) -> Change:
    """GELU calls erfc(-x / sqrt(2)), which is twice the normal distribution function of x."""
    return words(erfc=lambda t: 2 * cdf(t * f32(-(2**0.5))))


def _tanh_cdf(x: Array, tanh: Word = np.tanh) -> Array:
    return np.asarray((1 + tanh(f32((2 / np.pi) ** 0.5) * (x + f32(0.044715) * x * x * x))) / 2)


def _tanh_from_exp(x: Array) -> Array:
    return np.asarray((np.exp(2 * x) - 1) / (np.exp(2 * x) + 1))


def _three_term_erfc(x: Array) -> Array:
    """Abramowitz and Stegun 7.1.25."""
    t = 1 / (1 + f32(0.47047) * np.abs(x))
    tail = t * (f32(0.3480242) + t * (f32(-0.0958798) + t * f32(0.7478556))) * np.exp(-x * x)
    return np.asarray(np.where(x < 0, 2 - tail, tail))


def _magic_rsqrt(x: Array) -> Array:
    guess = (0x5F3759DF - (x.view(np.int32) >> 1)).view(f32)
    return np.asarray(guess * (f32(1.5) - x / 2 * guess * guess))


def _one_pass(rows: Array, means: Array) -> Array:
    return np.asarray((rows * rows).mean(1) - means[:, 0] ** 2)


def _sample_variance(rows: Array, means: Array) -> Array:
    return np.asarray(np.square(rows - means).sum(1) / f32(rows.shape[1] - 1))


def _padded_variance(rows: Array, means: Array) -> Array:
    padded = in_lanes(rows, 64).reshape(len(rows), -1)
    return np.asarray(np.square(padded - means).sum(1) / f32(rows.shape[1]))


def _defaults(kind: type[Float | Choice]) -> Change:
    def change(kernel: Simulation) -> Simulation:
        own = [attr for attr in kernel.call.op.attrs if isinstance(attr, kind)]
        return attributes(**{attr.name: attr.default for attr in own})(kernel)

    return change


def _epsilon_across_the_root(kernel: Simulation) -> Simulation:
    epsilon = f32(kernel.call.attrs["epsilon"])
    return attributes(epsilon=0)(kernel).using(
        rsqrt=lambda x: 1 / (np.sqrt(x) + epsilon), sqrt=lambda x: np.sqrt(x + epsilon)
    )


def _last_axis_only(kernel: Simulation) -> Simulation:
    def rewrite(graph: Graph) -> Graph:
        edited = (s.with_params(axes=(-1,)) if s.params.get("axes") else s for s in graph.steps)
        return replace(graph, steps=tuple(edited))

    def cut_to_size(x: Array, dtype: str) -> Array:
        sizes = {each.size for each in kernel.call.outputs.values()}
        return np.resize(x, x.size if x.size in sizes else min(sizes)).astype(dtype)

    return replace(kernel.using(store=cut_to_size), rewrite=rewrite)


def _without_optional_inputs(kernel: Simulation) -> Simulation:
    optional = kernel.call.op.optional
    kept = {name: each for name, each in kernel.call.inputs.items() if name not in optional}
    return replace(kernel, call=replace(kernel.call, inputs=kept))


def _swapped_data(kernel: Simulation) -> Simulation:
    first, second = [tensor.name for tensor in kernel.call.op.inputs if tensor.role == "data"][:2]
    given = kernel.inputs
    if given[first].shape != given[second].shape:
        return kernel
    return replace(kernel, inputs={**given, first: given[second], second: given[first]})


def _other_half(step: Step, graph: Graph) -> Step:
    start, stop, _ = step.params["span"]
    return step.with_params(span=(stop, start, None))


def _interleaved(step: Step, graph: Graph) -> Step:
    return step.with_params(span=(int(step.params["span"][0] is not None), None, 2))


def _statistics(edit: Word) -> Change:
    def finish(outputs: dict[str, Array]) -> None:
        for name in outputs.keys() & {"InvStdDev"}:
            outputs[name] = edit(outputs[name])

    return lambda kernel: replace(kernel, finish=finish)


def _rows_padded_to_vec4(x: Array, shape: Shape) -> Array:
    rows, width = as_matrix(x).shape
    return np.resize(x, (rows, width + -width % 4))[:, :width].reshape(x.shape)


def _wrap_rows(y: Array) -> None:
    y[:] = y[np.arange(len(y)) % 65536]


def _accumulate_rows(y: Array) -> None:
    y[256:] += y[:-256]


def _sums(add_up: Word) -> Change:
    return words(add_up=add_up)


_BY_KIND: dict[str, list[Planted]] = {
    "narrow intermediate": [
        Planted("inputs rounded to float16", words(input=lambda x: _half(x.astype(f32)))),
        Planted(
            "squares held in float16",
            _for_float16(words(square=lambda x: _half(x * x))),
            "reduction",
        ),
        Planted(
            "a sum held in float16",
            _for_float16(_sums(lambda rows: serial(rows.astype("float16")).astype(f32))),
            "reduction",
        ),
        Planted(
            "a count held in float16",
            _for_float16(words(average=lambda total, n: total / _half(np.asarray(n, f32)))),
            "reduction",
        ),
        Planted(
            "a mean rounded to float16",
            _for_float16(words(row_mean=lambda rows: _half(rows.mean(1)))),
            "variance",
        ),
        Planted(
            "a fused multiply-add",
            _required_rounding(lambda x: x),
            "required_rounding",
            instead="rounds the product first",
        ),
        Planted(
            "a truncated product",
            _required_rounding(np.trunc),
            "required_rounding",
            instead="rounds it to nearest even",
        ),
        Planted(
            "ties rounded away from zero",
            _required_rounding(lambda x: np.trunc(x + np.copysign(0.5, x))),
            "required_rounding",
            instead="rounds them to even",
        ),
    ],
    "tails and padding": [
        Planted(
            "columns past the last whole vec4 left out", _zero(lambda _, n: np.s_[:, n - n % 4 :])
        ),
        Planted("columns from 1,024 left out", _zero(lambda _, n: np.s_[:, 1024:])),
        Planted(
            "rows past the last whole tile of 4 left out", _zero(lambda m, _: np.s_[m - m % 4 :, :])
        ),
        Planted(
            "a sum that skips the last element",
            _sums(lambda rows: rows[:, :-1].sum(1)),
            "reduction",
        ),
        Planted(
            "a sum that stops at the last whole vec4",
            _sums(lambda rows: rows[:, : rows.shape[1] // 4 * 4].sum(1)),
            "reduction",
        ),
        Planted(
            "a sum that stops after 4,096 elements",
            _sums(lambda rows: rows[:, :4096].sum(1)),
            "reduction",
        ),
        Planted(
            "a count that includes padding",
            words(average=lambda total, n: total / f32(n + -n % 4)),
            "reduction",
        ),
        Planted(
            "padding that enters the variance", words(row_variance=_padded_variance), "variance"
        ),
    ],
    "exponential overflow": [
        Planted(
            "sigmoid as exp(x) / (1 + exp(x)), which overflows",
            words(sigmoid=lambda x: np.exp(x) / (1 + np.exp(x))),
            "sigmoid",
        ),
        Planted(
            "GELU on a tanh that overflows",
            _gelu_as(lambda x: _tanh_cdf(x, _tanh_from_exp)),
            "erfc",
        ),
    ],
    "wrong starting value": [
        Planted(
            "a sum that counts its first element twice",
            _sums(lambda rows: rows[:, 0] + rows.sum(1)),
            "reduction",
        ),
        Planted(
            "a maximum that starts from zero",
            words(max=lambda x, axes: x.max(axes, keepdims=True, initial=0)),
            "max",
        ),
    ],
    "attribute or definition": [
        Planted("no epsilon", attributes(epsilon=0), "epsilon"),
        Planted("epsilon fixed at its default", _defaults(Float), "epsilon rsqrt"),
        Planted("epsilon fixed at 1e-6", attributes(epsilon=1e-6), "epsilon"),
        Planted("epsilon fixed at 1e-9", attributes(epsilon=1e-9), "epsilon sqrt"),
        Planted("epsilon on the other side of the root", _epsilon_across_the_root, "epsilon"),
        Planted(
            "an n - 1 divisor",
            words(row_variance=_sample_variance),
            "variance",
            instead="divides by n",
        ),
        Planted(
            "a mean square for the variance",
            words(row_variance=lambda rows, _: np.square(rows).mean(1)),
            "variance",
        ),
        Planted("a sum for the mean", words(average=lambda total, n: total), "mean"),
        Planted("only the last axis reduced", _last_axis_only, "axis_attribute"),
        Planted("an attribute fixed at its default", _defaults(Choice), "choice"),
        Planted("an optional input ignored", _without_optional_inputs, "optional_input"),
        Planted(
            "a factor of 1 + scale",
            inputs("scale", lambda x, _: 1 + x),
            "scale",
            instead="takes the scale as it is",
        ),
        Planted("no bias", inputs("bias", lambda x, _: 0 * x), "bias !optional_input"),
        Planted("the two data inputs swapped", _swapped_data, "two_data"),
        Planted("the halves swapped", steps("slice", _other_half), "slice"),
        Planted(
            "interleaved halves",
            steps("slice", _interleaved),
            "slice",
            instead="splits in the middle",
        ),
        Planted("the standard deviation for its inverse", _statistics(np.reciprocal), "statistic"),
    ],
    "broadcast index": [
        Planted(
            "an operand read only at its first element",
            inputs("scale bias", lambda x, _: np.full_like(x, x.flat[0])),
            "scale|bias",
        ),
        Planted(
            "an operand's index off by one",
            inputs("scale bias", lambda x, _: np.roll(x, -1)),
            "scale|bias",
        ),
        Planted(
            "an operand's index wrapped at 256",
            inputs("scale bias", lambda x, _: np.resize(x.flat[:256], x.shape)),
            "scale|bias",
        ),
        Planted("an operand indexed modulo its size", inputs("scale bias", np.resize), "broadcast"),
    ],
    "one-pass variance": [
        Planted(
            "a one-pass variance",
            words(row_variance=_one_pass),
            "variance",
            instead="needs two passes, or Welford's method",
        ),
        Planted(
            "a one-pass variance clamped at zero",
            words(row_variance=lambda *args: np.maximum(_one_pass(*args), 0)),
            "variance",
        ),
    ],
    "large grid": [
        Planted("a grid that stops at 65,535 rows", _zero(lambda *_: np.s_[65535:, :])),
        Planted("a 16-bit row index", output(_wrap_rows)),
        Planted(
            "a grid that stops at 65,535 workgroups of 256",
            output(lambda y: y.reshape(-1)[65535 * 256 :].fill(0)),
            "!reduction",
        ),
    ],
    "missing barrier": [
        Planted(
            "a sum read before lanes 64 and up have added to it",
            _sums(lambda rows: in_lanes(rows, 256)[..., :64].sum((1, 2))),
            "reduction",
        ),
    ],
    "weak approximation": [
        Planted("tanh GELU", _gelu_as(_tanh_cdf), "erfc", instead="uses erf"),
        Planted(
            "sigmoid GELU",
            _gelu_as(lambda x: 1 / (1 + np.exp(f32(-1.702) * x))),
            "erfc",
            instead="uses erf",
        ),
        Planted("a three-term erf", words(erfc=_three_term_erfc), "erfc"),
        Planted(
            "a hard sigmoid", words(sigmoid=lambda x: np.clip(x / 6 + f32(0.5), 0, 1)), "sigmoid"
        ),
        Planted(
            "a sigmoid whose argument is clamped to 10",
            words(sigmoid=lambda x: 1 / (1 + np.exp(-np.clip(x, -10, 10)))),
            "sigmoid",
        ),
        Planted("a bit-trick rsqrt with one Newton step", words(rsqrt=_magic_rsqrt), "rsqrt"),
        Planted(
            "pow(x, 2) of a negative x",
            words(square=lambda x: np.exp2(2 * np.log2(x))),
            "reduction",
        ),
    ],
    "stale state": [
        Planted(
            "a sum that is not reset between rows",
            _sums(lambda rows: np.cumsum(rows.sum(1))),
            "reduction",
        ),
        Planted(
            "a register that is not reset when a lane takes its next row", output(_accumulate_rows)
        ),
    ],
    "subgroup assumption": [
        Planted(
            "subgroups of 16 taken for 32",
            _sums(lambda rows: in_lanes(rows, 32)[..., :16].sum((1, 2))),
            "reduction",
        ),
    ],
    "strides": [
        Planted(
            "rows taken to start on vec4 boundaries", inputs("data gate", _rows_padded_to_vec4)
        ),
    ],
}

BUGS = [replace(bug, kind=kind) for kind, bugs in _BY_KIND.items() for bug in bugs]


def bugs_for(op: Signature) -> list[Planted]:
    return [bug for bug in BUGS if bug.applies_to(op)]
