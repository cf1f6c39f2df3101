"""Finding the choice of precision, if any, under which a failing output would pass."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opgauge.judge.judge import Judge
from opgauge.judge.second_chances import reconsidered
from opgauge.judge.tile_result import TileSummary, merged
from opgauge.planted.bugs import BUGS
from opgauge.reference.ir.evaluation import Tile
from opgauge.reference.ir.regions import extents, indices, volume
from opgauge.reference.numerics.profiles import (
    ACCUMULATIONS,
    FAST_MATH,
    PLATFORM,
    PORTABLE,
    WORST_CASE,
    Profile,
    profile_named,
)
from opgauge.reference.primitives.functions import Function
from opgauge.reference.primitives.products import MatMul
from opgauge.reports.causes import suspects_in
from opgauge.results import OutputResult
from opgauge.spec.formats import BFLOAT16, FLOAT16, FLOAT32, FORMATS, Array
from opgauge.spec.tiles import tile_extents

Choice = dict[str, str]
"""A `profile`, an `accumulate` or both, in place of those that were given."""


_GLANCE, _FEWEST = 64, 1024
"""Nearly every choice is ruled out by one part in so many of a tile, around its worst element."""
_MUCH_WORK = 1 << 20
_ON_PURPOSE = {bug.name for bug in BUGS if bug.kind in ("narrow intermediate", "conversion")}
"""The planted bugs that may be a choice of precision."""


def find_excuse(judge: Judge, result: OutputResult, got: Array, worst: TileSummary) -> None:
    """Record the narrowest choice that makes the worst tile pass, and those that do not."""
    # A small mistake passes under looser rules too, and saying so would invite loosening them.
    if (suspects := suspects_in(result)) and _ON_PURPOSE.isdisjoint(suspects):
        return
    name, outputs = result.name, {result.name: got}

    def passes(judge: Judge) -> bool:
        first = merged(name, judge.by_tile(outputs, until_failure=True)[name])
        return reconsidered(judge, outputs, [first])[0].status == "pass"

    tiles = [*_glance(judge, worst), worst.tile]
    for choice in _choices(judge):
        rules = replace(judge.rules, profile=_with(judge.rules.profile, choice))
        if all(passes(replace(judge, rules=rules, only=tile)) for tile in tiles):
            result.passes_with = choice
            if (count := sum(name in each for each in judge.tiles)) > 1:
                result.diagnosis.append(f"precision was tried on the worst of {count:,} tiles only")
            return
        result.tried.append(" with ".join(choice.values()))


def _glance(judge: Judge, worst: TileSummary) -> Iterator[Tile]:
    """A small part of a tile that is slow to judge."""
    name, element = worst.result.name, worst.result.worst
    if element and judge.graph.work > _MUCH_WORK and volume(region := worst.tile[name]) > _FEWEST:
        flat = np.ravel_multi_index(element.index, judge.call.outputs[name].shape)
        place = np.unravel_index(flat, judge.graph.shape_of(name))
        sides = tile_extents(extents(region), size=max(volume(region) // _GLANCE, _FEWEST))
        starts = (
            min(int(at), int(indices(span)[-side]))
            for at, span, side in zip(place, region, sides, strict=True)
        )
        yield {name: tuple(range(at, at + side) for at, side in zip(starts, sides, strict=True))}


def _with(given: Profile, choice: Choice) -> Profile:
    named = choice.get("profile", given.name), choice.get("accumulate", given.accumulate)
    return profile_named(*named).on(given.platform)


def _choices(judge: Judge) -> Iterator[Choice]:
    """Those that allow this graph something new, narrowest first."""
    given, steps = judge.rules.profile, judge.model.steps
    outputs = (each.dtype for each in judge.call.outputs.values())
    dtypes = {given.working.name, *outputs, *(step.dtype for step in steps)}
    is_narrow = bool(dtypes & (FORMATS.keys() - {FLOAT32.name}))
    is_approximated = (
        given.working == FLOAT32
        and not given.fast_math
        and any(isinstance(step.primitive, Function) and step.primitive.fast_math for step in steps)
    )
    is_multiplied = any(
        isinstance(step.primitive, MatMul) and step.dtype == FLOAT32.name for step in steps
    )
    names = list(ACCUMULATIONS)
    wider = names[names.index(given.accumulate) + 1 :]
    halves = [FLOAT16.name, BFLOAT16.name]

    if given.ieee:
        yield {"profile": PLATFORM.name}
    if is_narrow and given.conversions != PORTABLE.conversions:
        yield {"profile": PORTABLE.name}
    if is_approximated:
        yield {"profile": FAST_MATH.name}
    for name in (each for each in wider if each not in halves and is_multiplied):
        yield {"accumulate": name}
        if is_approximated:
            yield {"profile": FAST_MATH.name, "accumulate": name}
    # A kernel on data of one half-precision type does not compute in the other.
    for name in [each for each in halves if each in dtypes] or halves:
        if name in wider:
            yield {"accumulate": name}
    if judge.graph.reduction > 1 and not given.any_order:
        yield {"profile": WORST_CASE.name}
