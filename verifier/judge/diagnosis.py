"""Saying where a failing output is wrong, and which known bug it looks like."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np

from opgauge.backends.python.arrays import to_numpy
from opgauge.judge.excuses import find_excuse
from opgauge.judge.judge import Judge
from opgauge.judge.picture import WRONG, picture
from opgauge.judge.sampling import boundaries
from opgauge.judge.tile_result import TileSummary, worst_tile
from opgauge.planted.bugs import BUGS
from opgauge.planted.catalogue import runs
from opgauge.planted.simulation import Glance, Simulation
from opgauge.reference.ir.evaluation import Tile
from opgauge.reference.numerics.bounded import Expected
from opgauge.results import OutputResult
from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.tiles import as_matrix, cut, tiles

_LARGEST_SIMULATED = 1 << 22
_FEWEST = 3
"""Fewer mismatches than this fit too many explanations."""


def diagnosed(judge: Judge, outputs: Mapping[str, Array]) -> list[OutputResult]:
    """Judge the outputs, and explain those that are outside the derived bound."""
    outputs = judge.arranged(outputs)
    by_tile = judge.by_tile(outputs)
    results = judge.concluded(outputs, by_tile)
    for result in filter(lambda each: each.failed, results):
        got, summaries = outputs[result.name], by_tile[result.name]
        try:
            with np.errstate(all="ignore"):
                result.diagnosis += filter(None, _diagnose(judge, result, got, summaries))
                if not result.stricter_than_op:
                    find_excuse(judge, result, got, worst_tile(summaries))
        except Exception as error:  # The verdict stands without its explanation.
            result.diagnosis.append(f"left unfinished by {type(error).__name__}: {error}")
    return results


def _diagnose(
    judge: Judge, result: OutputResult, got: Array, summaries: list[TileSummary]
) -> Iterator[str | None]:
    if is_partial := any(each.basis == "left out" for each in summaries):
        yield "the first tile fails the noise test, so others that needed it are left undecided"
    if judge.overflow:  # The rest would take arrays of the output's size.
        yield _from_where(judge, judge.overflow, result.name, got, summaries)
        return
    levels, got = np.zeros(got.shape, np.uint8), to_numpy(got)
    for each in summaries:
        judge.reference(each.tile).part(result.name, levels)[...] = each.grades.levels
    result.picture = picture(levels, sum(each.grades.histogram for each in summaries), got)
    yield _widened(got, judge.call.dtype)
    if (is_partial or result.mismatches >= _FEWEST) and not result.stricter_than_op:
        wrong = levels >= WRONG
        if result.worst and not is_partial:
            yield from (_where(wrong), _what(got, wrong, result.worst.got))
        yield _which_bug(judge, result.name, got, wrong, worst_tile(summaries).tile)


def _from_where(
    judge: Judge, overflow: int, name: str, got: Array, summaries: list[TileSummary]
) -> str | None:
    places = [
        judge.reference(each.tile).index(name, int(np.argmax(each.grades.levels >= WRONG)))
        for each in summaries
        if each.result.worst
    ]
    if not places:
        return None
    first = int(np.ravel_multi_index(min(places), got.shape))
    start = f"the sampled errors start at element {first:,} of {got.size:,}"
    # A row that a boundary cuts may be wrong from its start, or only the next one may be.
    row = got.shape[-1] if got.ndim > 1 else 1
    for tensor in judge.call.tensors.values():
        for flat in boundaries(tensor, overflow):
            if first and abs(first - flat * got.size // tensor.size) <= row:
                return f"{start}, where a 32-bit offset overflows"
    return start


def _widened(got: Array, dtype: str) -> str | None:
    """Whether a float32 output holds only numbers of the call's narrower type."""
    if got.dtype != "float32" or dtype == "float32" or dtype not in FORMATS:
        return None
    parts = [cut(got, tile) for tile in tiles(got.shape)]
    if not all(np.array_equal(part, part.astype(dtype).astype(got.dtype), True) for part in parts):
        return None
    if not any(np.any(np.isfinite(part) & (part != 0)) for part in parts):
        return None
    return f"every value is a {dtype} number, so it looks rounded to {dtype} and widened afterwards"


def _where(wrong: Array) -> str | None:
    matrix = as_matrix(wrong)
    rows, columns = (np.flatnonzero(matrix.any(axis)) for axis in (1, 0))
    if (count := np.count_nonzero(matrix)) > 0.75 * matrix.size and len(rows) == len(matrix):
        return "the errors are everywhere"
    places = [_span(rows, len(matrix), "row"), _span(columns, matrix.shape[1], "column")]
    # An outline says little unless the errors fill it.
    if count < 0.5 * len(rows) * len(columns) or not any(places):
        return None
    return f"the errors are in {' and '.join(filter(None, places))}"


def _span(indices: Array, extent: int, noun: str) -> str | None:
    first, last, count = int(indices[0]), int(indices[-1]), len(indices)
    if count > 0.9 * extent or count < 0.9 * (last - first + 1):
        return None
    if first == last:
        return f"the last {noun}" if last == extent - 1 else f"{noun} {first:,}"
    if last == extent - 1:
        from_limit = (noun == "row" and first >= 65535) or count > 64 or count > first
        return f"{noun}s from {first:,}" if from_limit else f"the last {extent - first} {noun}s"
    return f"{noun}s {first:,} to {last:,}"


def _what(got: Array, wrong: Array, worst: float) -> str | None:
    if 0 < abs(worst) < math.inf:  # That spares a copy of the others.
        return None
    if not (values := got[wrong]).any():
        return "every wrong element is zero, as if it was never written"
    if np.isnan(values).all():
        return "every wrong element is NaN"
    return "every wrong element is infinite" if np.isinf(values).all() else None


def _is_too_large(judge: Judge) -> bool:
    """Some bugs are simulated whole, so what counts is the largest intermediate."""
    return max(math.prod(step.shape) for step in judge.graph.steps) > _LARGEST_SIMULATED


def _which_bug(judge: Judge, name: str, got: Array, wrong: Array, tile: Tile) -> str | None:
    if _is_too_large(judge) or (wrong.all() and len(np.unique(got)) < _FEWEST):
        return None
    inputs = {each: to_numpy(array) for each, array in judge.inputs.items()}
    reference, whole = judge.reference(tile), cache(lambda: judge.expected(noise=False)[name])
    part, bounded = partial(reference.part, name), reference.bounded[name]
    in_tile = Expected(*map(judge.xp.on_host, (bounded.value, bounded.bound)))

    def fits_tile(outputs: Mapping[str, Array]) -> bool:
        return _distance(part(got), part(outputs[name]), in_tile) < np.inf

    right, suspects = Simulation(judge.call, inputs, judge.graph), list(BUGS)
    if len(judge.tiles) > 1:
        suspects = [
            bug
            for bug, outputs in runs(BUGS, replace(right, glance=Glance(right, tile)))
            if fits_tile(outputs)
        ]
    distances = {
        bug: _distance(got, outputs[name], whole())
        for bug, outputs in runs(suspects, right)
        if fits_tile(outputs)
    }
    best = min(distances.values(), default=np.inf)
    close = [bug for bug, distance in distances.items() if distance <= 2 * best + 1e-3]
    if best > 0.15 or not 0 < len(close) <= 2:
        return None
    for bug in close:
        if bug.instead:  # The others are variants of this one that these inputs do not tell apart.
            return f"matches {bug.name}; this op {bug.instead}"
    return f"matches {' or '.join(bug.name for bug in close)}"


def _distance(got: Array, simulated: Array, expected: Expected) -> float:
    """The share of the output's error that the simulated bug leaves unexplained."""
    decided = np.isfinite(expected.bound) & np.isfinite(expected.value)
    finite = decided & np.isfinite(got)
    if not np.array_equal(finite, decided & np.isfinite(simulated)):
        return np.inf
    got, simulated = got[finite].astype(np.float64), simulated[finite]
    bound = expected.bound[finite] + 1e-45  # An exact float16 result may have a bound of 0.
    error = np.abs(got - expected.value[finite]) / bound
    residual = np.abs(got - simulated) / bound
    if np.any(residual > 2 + 0.05 * error):
        return np.inf
    if np.any(decided & ~finite) and not np.any(error > 1):
        return 0
    telling = error > 1 if np.any(error > 1) else error >= 0
    return float(np.mean(residual[telling]) / np.mean(error[telling])) if telling.any() else np.inf
