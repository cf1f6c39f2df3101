"""How good a fixture file is at catching bugs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from opgauge.cases.case import Case
from opgauge.cases.selection import Selection
from opgauge.judge.judge import Contradiction, Judge
from opgauge.judge.verdict import verdict
from opgauge.planted.bugs import bugs_for
from opgauge.planted.catalogue import Planted
from opgauge.planted.controls import controls_for
from opgauge.planted.simulation import Simulation
from opgauge.reference.ops.op import Op
from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import Array


@dataclass
class Audit:
    op: Op
    caught: dict[Planted, str] = field(default_factory=dict)
    """By the smallest case that catches it."""
    survivors: dict[Planted, str | None] = field(default_factory=dict)
    """With an edge case that would catch it."""
    vacuous: dict[str, str] = field(default_factory=dict)
    """Cases that check no value, with the reason."""
    too_strict: dict[str, Planted] = field(default_factory=dict)
    """Cases that reject a correct kernel, with one such kernel. They catch nothing."""
    looseness: dict[str, float] = field(default_factory=dict)
    """For each case with a tolerance, the median of that over the derived bound."""


def audit(op: Op, cases: Sequence[Case]) -> Audit:
    found, fair = Audit(op), []
    for case in cases:
        judge = _judge_of(case)
        if control := _rejected_control(op, judge):
            found.too_strict[case.name] = control
        else:
            fair.append(case)
        if reason := _vacuity(judge):
            found.vacuous[case.name] = reason
        if (ratio := looseness(judge)) is not None:
            found.looseness[case.name] = ratio
    found.caught = first_catches(bugs_for(op), fair)
    survivors = [bug for bug in bugs_for(op) if bug not in found.caught]
    edge = [
        case for case in Selection(op=op.id, suites=["edge"]).load().cases if isinstance(case, Case)
    ]
    remedies = first_catches(survivors, edge)
    found.survivors = {bug: remedies.get(bug) for bug in survivors}
    return found


def first_catches(bugs: Sequence[Planted], cases: Iterable[Case]) -> dict[Planted, str]:
    caught: dict[Planted, str] = {}
    for case in sorted(cases, key=lambda case: case.call.nbytes):
        if case.call.is_empty or len(caught) == len(bugs):
            continue
        judge = _judge_of(case)
        right = Simulation(case.call, judge.inputs).run()
        for bug in [bug for bug in bugs if bug not in caught]:
            # A case that rejects what a right kernel gives too has not caught the bug.
            if _differ(wrong := bug.run(case.call, judge.inputs), right) and rejects(judge, wrong):
                caught[bug] = case.name
    return caught


def rejects(judge: Judge, outputs: Mapping[str, Array]) -> bool:
    return verdict(judge.judge(outputs))[0] == "fail"


def looseness(judge: Judge) -> float | None:
    """The median over elements of the declared allowance over the derived bound."""
    if not any(declared.has_tolerance for declared in judge.declared.values()):
        return None
    ratios = []
    for name, expected in judge.expected().items():
        if (declared := judge.declared.get(name)) and declared.has_tolerance:
            decided = np.isfinite(expected.bound) & np.isfinite(expected.value)
            relative = (declared.rel_tolerance or 0) * np.abs(expected.value[decided])
            with np.errstate(all="ignore"):
                ratios.append(((declared.tolerance or 0) + relative) / expected.bound[decided])
    return float(np.nanmedian(np.concatenate(ratios))) if any(map(len, ratios)) else None


def _judge_of(case: Case) -> Judge:
    judge = Judge(case.call, case.make_inputs(), case.declared)
    try:
        judge.check_pinned()
    except Contradiction as error:
        raise InvalidInput(f"{case.path}: case {case.name!r}: {error}") from None
    return judge


def _rejected_control(op: Op, judge: Judge) -> Planted | None:
    """The derived bound admits every control, so only what a case declares can reject one."""
    declares = any(each.has_tolerance or each.pinned for each in judge.declared.values())
    controls = controls_for(op) if declares and not judge.call.is_empty else []
    return next((c for c in controls if rejects(judge, c.run(judge.call, judge.inputs))), None)


def _differ(first: Mapping[str, Array], second: Mapping[str, Array]) -> bool:
    return any(not np.array_equal(first[name], second[name], equal_nan=True) for name in first)


def _vacuity(judge: Judge) -> str | None:
    if judge.call.is_empty:
        return "its outputs are empty"
    zeros = {name: np.zeros(each.shape, each.dtype) for name, each in judge.call.outputs.items()}
    status, _ = verdict(judge.judge(zeros))
    return {"pass": "an all-zero output passes", "inapplicable": "nothing can be decided"}.get(
        status
    )
