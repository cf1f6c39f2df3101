"""What the sanitizer's results say about the failures of an adapter."""

from collections.abc import Mapping

from opgauge.reports.causes import SANITIZER_SAYS, Group
from opgauge.reports.text import MATCHES
from opgauge.results import Result

_COMPILER_FAULT = "the shader is right in the interpreter, and this adapter's compiler is at fault"
_COMPILER_SUSPECTED = (
    "the interpreter gets this case right and finds no hazard, so suspect this adapter's compiler, "
    "or what WGSL leaves to it: fusing and reordering arithmetic, the accuracy of built-ins, and "
    "the order of atomics"
)


def explain(group: Group, interpreted: Mapping[str, Result]) -> None:
    """Adds notes. A hazard explains a failure better than its likeness to a planted bug does."""
    smallest = group.smallest
    own = interpreted.get(smallest.case)
    alike = [each for each in interpreted.values() if _ran_the_same(each, smallest)]
    # Another case's hazard counts only if this one could not be interpreted.
    witnesses = [own] if own and own.was_judged else alike
    faults = [fault for each in witnesses for fault in each.faults]
    runs = [run for each in interpreted.values() for run in each.inspections]
    lacks_subgroups = runs and not any(run.uses_subgroups for run in runs)
    for result in group.results:
        result.notes += [f"{SANITIZER_SAYS}{each}" for each in faults[-1:]]
        for output in result.outputs:
            for guess in [line for line in output.diagnosis if line.startswith(MATCHES)]:
                if faults or (lacks_subgroups and "subgroup" in guess):
                    output.diagnosis.remove(guess)
    if own and not faults:
        smallest.findings += [each for each in own.findings if each.weight != "quirk"]
        is_clean = all(each.weight != "note" for each in own.findings)
        if own.status == "pass" and is_clean and own in alike:
            known = [f"{_COMPILER_FAULT}: {f}" for f in own.findings if f.weight == "quirk"]
            smallest.notes += known or [_COMPILER_SUSPECTED]


def _ran_the_same(interpreted: Result, other: Result) -> bool:
    return any(run.shaders == other.shaders for run in interpreted.inspections)
