"""Realistic wrong kernels. Memory that one leaves unwritten is zero, as in a fresh buffer."""

from dataclasses import replace

import numpy as np

from opgauge.planted.catalogue import Planted
from opgauge.planted.changes import attributes, inputs, output, words
from opgauge.planted.mistakes import (
    accumulate_rows,
    defaults,
    epsilon_across_the_root,
    for_float16,
    gelu_as,
    half,
    halves_as,
    last_axis_only,
    last_statistic_inverted,
    magic_rsqrt,
    one_pass,
    padded_variance,
    required_rounding,
    rows_padded_to_vec4,
    sample_variance,
    sums,
    swapped_data,
    tanh_cdf,
    tanh_from_exp,
    three_term_erfc,
    without_optional_inputs,
    wrap_rows,
    zero,
)
from opgauge.planted.simulation import f32, in_lanes, serial
from opgauge.reference.ops.op import Op
from opgauge.spec.attributes import Choice, Float

_BY_KIND: dict[str, list[Planted]] = {
    "narrow intermediate": [
        Planted("inputs rounded to float16", words(input=lambda x: half(x.astype(f32)))),
        Planted(
            "squares held in float16",
            for_float16(words(square=lambda x: half(x * x))),
            "mean square|variance",
        ),
        Planted(
            "a sum held in float16",
            for_float16(sums(lambda rows: serial(rows.astype("float16")).astype(f32))),
            "reduction",
        ),
        Planted(
            "a count held in float16",
            for_float16(words(average=lambda total, n: total / half(np.asarray(n, f32)))),
            "mean",
        ),
        Planted(
            "a mean rounded to float16",
            for_float16(words(row_mean=lambda rows: half(rows.mean(1)))),
            "variance !add_up",
        ),
        Planted(
            "a fused multiply-add",
            required_rounding(lambda x: x),
            "required_rounding",
            instead="rounds the product first",
        ),
        Planted(
            "a truncated product",
            required_rounding(np.trunc),
            "required_rounding",
            instead="rounds it to nearest even",
        ),
        Planted(
            "ties rounded away from zero",
            required_rounding(lambda x: np.trunc(x + np.copysign(0.5, x))),
            "required_rounding",
            instead="rounds them to even",
        ),
    ],
    "tails and padding": [
        Planted(
            "columns past the last whole vec4 left out", zero(lambda _, n: np.s_[:, n - n % 4 :])
        ),
        Planted("columns from 1,024 left out", zero(lambda _, n: np.s_[:, 1024:])),
        Planted(
            "rows past the last whole tile of 4 left out", zero(lambda m, _: np.s_[m - m % 4 :, :])
        ),
        Planted(
            "a sum that skips the last element",
            sums(lambda rows: rows[:, :-1].sum(1)),
            "reduction",
        ),
        Planted(
            "a sum that stops at the last whole vec4",
            sums(lambda rows: rows[:, : rows.shape[1] // 4 * 4].sum(1)),
            "reduction",
        ),
        Planted(
            "a sum that stops after 4,096 elements",
            sums(lambda rows: rows[:, :4096].sum(1)),
            "reduction",
        ),
        Planted(
            "a count that includes padding",
            words(average=lambda total, n: total / f32(n + -n % 4)),
            "mean",
        ),
        Planted(
            "padding that enters the variance", words(row_variance=padded_variance), "variance"
        ),
    ],
    "exponential overflow": [
        Planted("tanh from exp(2x), which overflows", words(tanh=tanh_from_exp), "tanh"),
        Planted(
            "exponentials with no maximum subtracted",
            words(max=lambda x, axes: 0 * x.max(axes, keepdims=True)),
            "max",
        ),
        Planted(
            "sigmoid as exp(x) / (1 + exp(x)), which overflows",
            words(sigmoid=lambda x: np.exp(x) / (1 + np.exp(x))),
            "sigmoid",
        ),
        Planted(
            "GELU on a tanh that overflows",
            gelu_as(lambda x: tanh_cdf(x, tanh_from_exp)),
            "erfc",
        ),
    ],
    "wrong starting value": [
        Planted(
            "a sum that counts its first element twice",
            sums(lambda rows: rows[:, 0] + rows.sum(1)),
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
        Planted("epsilon fixed at its default", defaults(Float), "epsilon rsqrt"),
        Planted("epsilon fixed at 1e-6", attributes(epsilon=1e-6), "epsilon"),
        Planted("epsilon fixed at 1e-9", attributes(epsilon=1e-9), "epsilon sqrt"),
        Planted("epsilon on the other side of the root", epsilon_across_the_root, "epsilon"),
        Planted(
            "an n - 1 divisor",
            words(row_variance=sample_variance),
            "variance",
            instead="divides by n",
        ),
        Planted(
            "a mean square for the variance",
            words(row_variance=lambda rows, _: np.square(rows).mean(1)),
            "variance",
        ),
        Planted("a sum for the mean", words(average=lambda total, n: total), "mean"),
        Planted("only the last axis reduced", last_axis_only, "axis_attribute"),
        Planted("an attribute fixed at its default", defaults(Choice), "choice !keepdims"),
        Planted("an optional input ignored", without_optional_inputs, "optional_input"),
        Planted(
            "a factor of 1 + scale",
            inputs("scale", lambda x, _: 1 + x),
            "scale",
            instead="takes the scale as it is",
        ),
        Planted("no bias", inputs("bias", lambda x, _: 0 * x), "bias !optional_input"),
        Planted("the two data inputs swapped", swapped_data, "two_data !add_up"),
        Planted("the halves swapped", halves_as(lambda n: range(n, 2 * n), range), "slice"),
        Planted(
            "interleaved halves",
            halves_as(lambda n: range(0, 2 * n, 2), lambda n: range(1, 2 * n, 2)),
            "slice",
            instead="splits in the middle",
        ),
        Planted("the standard deviation for its inverse", last_statistic_inverted, "statistic"),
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
            words(row_variance=one_pass),
            "variance",
            instead="needs two passes, or Welford's method",
        ),
        Planted(
            "a one-pass variance clamped at zero",
            words(row_variance=lambda *args: np.maximum(one_pass(*args), 0)),
            "variance",
        ),
    ],
    "large grid": [
        Planted("a grid that stops at 65,535 rows", zero(lambda *_: np.s_[65535:, :])),
        Planted("a 16-bit row index", output(wrap_rows)),
        Planted(
            "a grid that stops at 65,535 workgroups of 256",
            output(lambda y: y.reshape(-1)[65535 * 256 :].fill(0)),
            "!reduction",
        ),
    ],
    "missing barrier": [
        Planted(
            "a sum read before lanes 64 and up have added to it",
            sums(lambda rows: in_lanes(rows, 256)[..., :64].sum((1, 2))),
            "reduction",
        ),
    ],
    "weak approximation": [
        Planted(
            "a tanh that saturates at 4",
            words(tanh=lambda x: np.tanh(x * (1 + 9 * (np.abs(x) > 4)).astype(f32))),
            "tanh",
        ),
        Planted("a logarithm to base 2", words(log=np.log2), "log"),
        Planted("tanh GELU", gelu_as(tanh_cdf), "erfc", instead="uses erf"),
        Planted(
            "sigmoid GELU",
            gelu_as(lambda x: 1 / (1 + np.exp(f32(-1.702) * x))),
            "erfc",
            instead="uses erf",
        ),
        Planted("a three-term erf", words(erfc=three_term_erfc), "erfc"),
        Planted(
            "a hard sigmoid", words(sigmoid=lambda x: np.clip(x / 6 + f32(0.5), 0, 1)), "sigmoid"
        ),
        Planted(
            "a sigmoid whose argument is clamped to 10",
            words(sigmoid=lambda x: 1 / (1 + np.exp(-np.clip(x, -10, 10)))),
            "sigmoid",
        ),
        Planted("a bit-trick rsqrt with one Newton step", words(rsqrt=magic_rsqrt), "rsqrt"),
        Planted(
            "pow(x, 2) of a negative x",
            words(square=lambda x: np.exp2(2 * np.log2(x))),
            "square|variance",
        ),
    ],
    "stale state": [
        Planted(
            "a sum that is not reset between rows",
            sums(lambda rows: np.cumsum(rows.sum(1))),
            "reduction",
        ),
        Planted(
            "a register that is not reset when a lane takes its next row", output(accumulate_rows)
        ),
    ],
    "subgroup assumption": [
        Planted(
            "subgroups of 16 taken for 32",
            sums(lambda rows: in_lanes(rows, 32)[..., :16].sum((1, 2))),
            "reduction",
        ),
    ],
    "strides": [
        Planted("rows taken to start on vec4 boundaries", inputs("data gate", rows_padded_to_vec4)),
    ],
}

BUGS = [replace(bug, kind=kind) for kind, bugs in _BY_KIND.items() for bug in bugs]


def bugs_for(op: Op) -> list[Planted]:
    return [bug for bug in BUGS if bug.applies_to(op)]
