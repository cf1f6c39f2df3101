"""Bugs in what a kernel computes from the elements that it visits."""

import numpy as np

from opgauge.planted import mistakes, online
from opgauge.planted.addressing import TILE
from opgauge.planted.catalogue import Planted
from opgauge.planted.changes import inputs, terms, words
from opgauge.planted.mistakes import epsilon_fixed, gelu_as, in_half_precision, required_rounding
from opgauge.planted.simulation import f32, rounded

BY_KIND: dict[str, list[Planted]] = {
    "narrow intermediate": [
        Planted("inputs rounded to float16", mistakes.inputs_rounded("float16"), "input"),
        Planted("inputs rounded to bfloat16", mistakes.inputs_rounded("bfloat16"), "input"),
        Planted(
            "squares held in half precision",
            in_half_precision(square=lambda half, x: rounded(x * x, half)),
            "square|variance",
        ),
        Planted(
            "a sum held in half precision",
            in_half_precision(row_sum=mistakes.narrow_sum),
            "float_sum",
        ),
        Planted(
            "a count held in half precision",
            in_half_precision(
                average=lambda half, total, n: total / rounded(np.array(n, f32), half)
            ),
            "mean",
        ),
        Planted(
            "a mean rounded to half precision",
            in_half_precision(row_mean=lambda half, x: rounded(x.mean(1), half)),
            "mean",
        ),
        Planted(
            "a required rounding left out",
            required_rounding(lambda x: x),
            "required_rounding",
            instead="rounds an intermediate to its tensors' type",
        ),
        Planted(
            "a truncated intermediate",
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
    "exponential overflow": [
        Planted("tanh from exp(2x), which overflows", words(tanh=mistakes.tanh_from_exp), "tanh"),
        Planted(
            "exponentials with no maximum subtracted",
            words(max=lambda x, axes: np.zeros_like(x.max(axes, keepdims=True))),
            "max exp",
        ),
        Planted(
            "sigmoid as exp(x) / (1 + exp(x)), which overflows",
            words(sigmoid=lambda x: np.exp(x) / (1 + np.exp(x))),
            "sigmoid",
        ),
        Planted(
            "GELU on a tanh that overflows",
            gelu_as(lambda x: mistakes.tanh_cdf(x, mistakes.tanh_from_exp)),
            "gelu",
        ),
    ],
    "wrong starting value": [
        Planted("a sum that counts its first element twice", terms(lambda i: np.r_[0, i]), "terms"),
        Planted(
            "a maximum that starts from zero",
            words(max=lambda x, axes: x.max(axes, keepdims=True, initial=0)),
            "max",
        ),
    ],
    "attribute or definition": [
        Planted("no epsilon", epsilon_fixed(lambda _: 0), "guard"),
        Planted("epsilon fixed at its default", epsilon_fixed(lambda own: own.default), "guard"),
        Planted("epsilon fixed at 1e-6", epsilon_fixed(lambda _: 1e-6), "guard"),
        Planted("epsilon fixed at 1e-9", epsilon_fixed(lambda _: 1e-9), "guard"),
        Planted(
            "epsilon on the other side of the root",
            mistakes.epsilon_across_the_root,
            "guard sqrt|rsqrt",
        ),
        Planted(
            "an n - 1 divisor",
            words(row_variance=mistakes.sample_variance),
            "variance",
            instead="divides by n",
        ),
        Planted(
            "a mean square for the variance",
            words(row_variance=lambda x, _: np.square(x).mean(1)),
            "variance",
        ),
        Planted("a sum for the mean", words(average=lambda total, n: total), "mean"),
        Planted("only the last axis reduced", mistakes.last_axis_only, "axis_attribute"),
        Planted("an attribute fixed at its default", mistakes.default_settings, "setting"),
        Planted(
            "an optional input ignored", mistakes.without_optional_operands, "optional_operand"
        ),
        Planted(
            "a factor f taken as 1 + f",
            inputs("scale", lambda x: 1 + x),
            "scale",
            instead="takes it as it is",
        ),
        Planted("no bias", inputs("bias", np.zeros_like), "bias"),
        Planted("the two data inputs swapped", mistakes.swapped_data, "two_data"),
        Planted(
            "the halves swapped", mistakes.halves_as(lambda n: range(n, 2 * n), range), "halves"
        ),
        Planted(
            "interleaved halves",
            mistakes.halves_as(lambda n: range(0, 2 * n, 2), lambda n: range(1, 2 * n, 2)),
            "halves",
            instead="splits in the middle",
        ),
        Planted(
            "a statistic stored as its reciprocal",
            mistakes.last_statistic_inverted,
            "statistic_output",
        ),
    ],
    "one-pass variance": [
        Planted(
            "a one-pass variance",
            words(row_variance=mistakes.one_pass),
            "variance",
            instead="needs two passes, or Welford's method",
        ),
        Planted(
            "a one-pass variance clamped at zero",
            words(row_variance=lambda *args: np.maximum(mistakes.one_pass(*args), 0)),
            "variance",
        ),
    ],
    "online softmax": [
        Planted(
            "a running sum that is never rescaled",
            online.online_total(TILE, rescales=False),
            "softmax",
        ),
        Planted(
            "exponentials that are never rescaled",
            online.weights(online.never_rescaled, TILE),
            "softmax",
        ),
        Planted(
            "scores after the first tile dropped",
            online.weights(online.first_tile_only, TILE),
            "softmax",
        ),
        Planted(
            "NaN after a fully masked first tile",
            online.weights(online.unguarded, TILE),
            "softmax",
        ),
    ],
    "weak approximation": [
        Planted(
            "a tanh that saturates at 4",
            words(tanh=lambda x: np.tanh(x * (1 + 9 * (np.abs(x) > 4)).astype(f32))),
            "tanh",
        ),
        Planted("a logarithm to base 2", words(log=np.log2), "log"),
        Planted("tanh GELU", gelu_as(mistakes.tanh_cdf), "gelu", instead="uses erf"),
        Planted(
            "sigmoid GELU",
            gelu_as(lambda x: 1 / (1 + np.exp(f32(-1.702) * x))),
            "gelu",
            instead="uses erf",
        ),
        Planted("a three-term erf", words(erfc=mistakes.three_term_erfc), "erfc"),
        Planted(
            "a hard sigmoid", words(sigmoid=lambda x: np.clip(x / 6 + f32(0.5), 0, 1)), "sigmoid"
        ),
        Planted(
            "a sigmoid whose argument is clamped to 10",
            words(sigmoid=lambda x: 1 / (1 + np.exp(-np.clip(x, -10, 10)))),
            "sigmoid",
        ),
        Planted(
            "a bit-trick rsqrt with one Newton step", words(rsqrt=mistakes.magic_rsqrt), "rsqrt"
        ),
        Planted(
            "pow(x, 2) of a negative x",
            words(square=lambda x: np.exp2(2 * np.log2(x))),
            "square|variance",
        ),
    ],
}
