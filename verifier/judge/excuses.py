"""Finding the choice of precision, if any, under which a failing output would pass."""

from collections.abc import Iterator
from dataclasses import replace

from opgauge.judge.judge import Judge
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
from opgauge.results import OutputResult
from opgauge.spec.formats import BFLOAT16, FLOAT16, FLOAT32, FORMATS, Array

Choice = dict[str, str]
"""A `profile`, an `accumulate` or both, in place of those that were given."""


def find_excuse(judge: Judge, result: OutputResult, got: Array) -> None:
    """Record the narrowest choice that makes the whole output pass, and those that do not."""
    tile = judge.failing_tile(result.name, got) if len(judge.tiles) > 1 else None
    for choice in _choices(judge):
        rules = replace(judge.rules, profile=_with(judge.rules.profile, choice))
        wider = replace(judge, rules=rules)
        # Nearly every choice is ruled out by one failing tile, at a small part of the cost.
        judges = [replace(wider, only=tile), wider] if tile else [wider]
        if all(each.judge({result.name: got})[0].status == "pass" for each in judges):
            result.passes_with = choice
            return
        result.tried.append(" with ".join(choice.values()))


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
