"""The mistakes that take more than a line to write. bugs.py makes kernels of them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opgauge.planted.catalogue import Change
from opgauge.planted.changes import attributes, output, steps, words
from opgauge.planted.simulation import Simulation, Word, f32, in_lanes, rounded
from opgauge.reference.ir.graph import Graph
from opgauge.reference.ir.primitive import Step
from opgauge.spec.attributes import Choice, Float
from opgauge.spec.formats import Array, Format, Shape
from opgauge.spec.tiles import as_matrix


def half(x: Array) -> Array:
    return rounded(x, "float16")


def for_float16(change: Change) -> Change:
    return lambda kernel: change(kernel) if kernel.call.dtype == "float16" else kernel


def required_rounding(to_integer: Word) -> Change:
    def word(x: Array, to: Format, required: bool, **others: object) -> Array:
        return to.snap(x.astype(np.float64), to_integer).astype(f32) if required else x

    return for_float16(words(round=word))


def zero(index: Callable[[int, int], tuple[slice, slice]]) -> Change:
    """Leave unwritten the part that `index` picks, given the numbers of rows and columns."""
    return output(lambda y: y[index(*y.shape)].fill(0))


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


def defaults(kind: type[Float | Choice]) -> Change:
    def change(kernel: Simulation) -> Simulation:
        own = [attr for attr in kernel.call.op.attrs if isinstance(attr, kind)]
        return attributes(**{attr.name: attr.default for attr in own})(kernel)

    return change


def epsilon_across_the_root(kernel: Simulation) -> Simulation:
    epsilon = f32(kernel.call.attrs["epsilon"])
    return attributes(epsilon=0)(kernel).using(
        rsqrt=lambda x: 1 / (np.sqrt(x) + epsilon), sqrt=lambda x: np.sqrt(x + epsilon)
    )


def last_axis_only(kernel: Simulation) -> Simulation:
    def cut_to_size(x: Array, dtype: str) -> Array:
        sizes = {each.size for each in kernel.call.outputs.values()}
        return np.resize(x, x.size if x.size in sizes else min(sizes)).astype(dtype)

    call = replace(kernel.call, axes=(-1,) if kernel.call.axes else ())
    return replace(kernel.using(store=cut_to_size), call=call)


def without_optional_inputs(kernel: Simulation) -> Simulation:
    optional = kernel.call.op.optional
    kept = {name: each for name, each in kernel.call.inputs.items() if name not in optional}
    return replace(kernel, call=replace(kernel.call, inputs=kept))


def swapped_data(kernel: Simulation) -> Simulation:
    first, second = [tensor.name for tensor in kernel.call.op.inputs if tensor.role == "data"][:2]
    given = kernel.inputs
    if given[first].shape != given[second].shape:
        return kernel
    return replace(kernel, inputs={**given, first: given[second], second: given[first]})


def halves_as(first: Callable[[int], range], second: Callable[[int], range]) -> Change:
    """Read the first and second halves of a last axis from elsewhere, given their length."""

    def edit(step: Step, graph: Graph) -> Step:
        *leading, span = step.params["spans"]
        n = len(span)
        misread = {range(n): first(n), range(n, 2 * n): second(n)}
        if 2 * n > step.operands[0].shape[-1] or span not in misread:
            return step
        return step.with_params(spans=(*leading, misread[span]))

    return steps("slice", edit)


def last_statistic_inverted(kernel: Simulation) -> Simulation:
    name = [tensor.name for tensor in kernel.call.op.outputs if tensor.role == "statistic"][-1]

    def finish(outputs: dict[str, Array]) -> None:
        if name in outputs:
            outputs[name] = 1 / outputs[name]

    return replace(kernel, finish=finish)


def rows_padded_to_vec4(x: Array, shape: Shape) -> Array:
    rows, width = as_matrix(x).shape
    return np.resize(x, (rows, width + -width % 4))[:, :width].reshape(x.shape)


def wrap_rows(y: Array) -> None:
    y[:] = y[np.arange(len(y)) % 65536]


def accumulate_rows(y: Array) -> None:
    y[256:] += y[:-256]


def sums(add_up: Word) -> Change:
    return words(row_sum=add_up)
