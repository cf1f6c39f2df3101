"""How good a fixture file is at catching bugs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from opgauge.cases.case import Case
from opgauge.cases.selection import Selection
from opgauge.cases.steering import Steering
from opgauge.judge.judge import Judge
from opgauge.judge.pinned import Contradiction
from opgauge.judge.verdict import verdict
from opgauge.planted.catalogue import Planted, runs
from opgauge.planted.controls import CONTROLS, LOOSE_CONVERSIONS
from opgauge.planted.scores import Score, Trial, by_dtype, score
from opgauge.planted.survey import bugs_for
from opgauge.reference.numerics.profiles import PORTABLE
from opgauge.reference.ops.op import Op
from opgauge.spec.errors import InvalidInput


@dataclass
class Audit:
    op: Op
    scores: dict[str, Score] = field(default_factory=dict)
    """For each dtype that a case has, on the cases of that dtype alone."""
    remedies: dict[str, dict[Planted, str]] = field(default_factory=dict)
    """For each of those dtypes, an edge case that would catch a survivor, if there is one."""
    vacuous: dict[str, str] = field(default_factory=dict)
    """Cases that check no value, with the reason."""
    too_strict: dict[str, Planted] = field(default_factory=dict)
    """Cases that reject a correct kernel, with one such kernel. They catch nothing."""
    looseness: dict[str, float] = field(default_factory=dict)
    """For each case with a tolerance, the median of that over the derived bound."""


def audit(op: Op, cases: Sequence[Case], steering: Steering) -> Audit:
    """Remedies are sought inside `steering`, since a case outside it would be of no use."""
    found = Audit(op)
    for case in cases:
        trial = _checked(case)
        if control := _rejected_control(trial):
            found.too_strict[case.name] = control
        if reason := _vacuity(trial.judge):
            found.vacuous[case.name] = reason
        if (ratio := looseness(trial.judge)) is not None:
            found.looseness[case.name] = ratio
    tried = {case.name for case in cases if case.suite == "edge"}
    selection = Selection(op=op, suites=["edge"], steering=steering)
    edge = (case for part in selection.parts() for case in selection.generate(part))
    others = by_dtype(c for c in edge if isinstance(c, Case) and c.name not in tried)
    for dtype, own in by_dtype(cases).items():
        fair = [case for case in own if case.name not in found.too_strict]
        found.scores[dtype] = scored = score(bugs_for(op), fair)
        found.remedies[dtype] = score(list(scored.survivors), others.get(dtype, [])).caught
    return found


def looseness(judge: Judge) -> float | None:
    """The median over elements of the declared allowance over the derived bound."""
    if not any(declared.has_tolerance for declared in judge.declared.values()):
        return None
    ratios = []
    for name, expected in judge.expected().items():
        if (declared := judge.declared.get(name)) and declared.has_tolerance:
            decided = np.isfinite(expected.bound) & np.isfinite(expected.value)
            relative = (declared.rel_tolerance or 0) * np.abs(expected.value[decided])
            allowed, bound = (declared.tolerance or 0) + relative, expected.bound[decided]
            with np.errstate(all="ignore"):  # Both are zero for an exact result.
                ratios.append(np.where(allowed == bound, 1.0, allowed / bound))
    return float(np.median(np.concatenate(ratios))) if any(map(len, ratios)) else None


def _checked(case: Case) -> Trial:
    trial = Trial(case, PORTABLE)  # A fixture must serve every platform.
    try:
        trial.judge.check_pinned()
    except Contradiction as error:
        raise InvalidInput(f"{case.path}: case {case.name!r}: {error}") from None
    return trial


def _rejected_control(trial: Trial) -> Planted | None:
    """The derived bound admits every control, so only what a case declares can reject one."""
    declares = any(each.has_tolerance or each.pinned for each in trial.case.declared.values())
    tried = runs(CONTROLS + LOOSE_CONVERSIONS if declares else [], trial.right)
    return next((control for control, outputs in tried if trial.rejects(outputs)), None)


def _vacuity(judge: Judge) -> str | None:
    if judge.call.is_empty:
        return "its outputs are empty"
    zeros = {name: np.zeros(each.shape, each.dtype) for name, each in judge.call.outputs.items()}
    status, _ = verdict(judge.judge(zeros))
    return {"pass": "an all-zero output passes", "inapplicable": "nothing can be decided"}.get(
        status
    )
