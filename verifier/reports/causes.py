"""Grouping results by their cause. Pure functions, for any report to render."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote

from opgauge.reports.contrast import Contrast
from opgauge.reports.text import MATCHES, counted, spelt_options
from opgauge.results import ONLY_ON_VIEWS, OutputResult, Result

# Not the digits in a name, such as float16, nor a line number, which follows a colon.
_NUMBER = r"(?<![\w:.])[-+]?\d[\d.]*(?:e[-+]?\d+)?"
_NUMBERS = re.compile(rf"{_NUMBER}(?:[,x] ?[-+]?\d[\d.]*)*,?")
SANITIZER_SAYS = "the sanitizer says: "


@dataclass(frozen=True)
class Group:
    """Failures of one backend that seem to have one cause."""

    cause: str
    results: list[Result]
    pattern: str | None = None
    """What they have in common, and the cases that pass do not."""
    unexcused: int = 0
    """Failures of its op on its backend, in any group, that no choice of precision explains."""

    @property
    def smallest(self) -> Result:
        return min(self.results, key=lambda result: result.elements)

    @property
    def remarks(self) -> list[str]:
        """What no single case shows."""
        lines = [f"pattern: {self.pattern}"] if self.pattern else []
        if self.unexcused and any(output.passes_with for output in self.smallest.outputs):
            others = counted(self.unexcused, "failure")
            lines.append(f"caution: this op has {others} that no choice of precision explains")
        return lines


def without_figures(text: str) -> str:
    """What stays the same when a message is given for another shape."""
    return _NUMBERS.sub("N", text)


def common_reason(result: Result) -> str:
    """The result's reason, less what is particular to its case: figures, and its file's name."""
    file_name = quote(result.case, safe="", errors="replace")
    reason = result.reason.replace(f"/{file_name}.", "/*.").replace(f"\\{file_name}.", "\\*.")
    return without_figures(reason)


def group_failures(results: Iterable[Result]) -> list[Group]:
    """The failures and errors that nothing excuses, with the largest group first."""
    judged = [result for result in results if result.was_judged]
    bad = [result for result in judged if result.is_bad]
    votes = Counter((each.backend, each.op, bug) for each in bad for bug in _suspects(each))
    # Where one failure has no excuse, those that have one are most likely the same bug.
    wrong = Counter((each.backend, each.op) for each in bad if _has_no_excuse(each))
    groups: dict[tuple[str, str, str], list[Result]] = defaultdict(list)
    for result in bad:
        # A case that two bugs would explain joins the one that explains more of the others.
        suspects = {bug: votes[result.backend, result.op, bug] for bug in _suspects(result)}
        bug = max(suspects, key=suspects.__getitem__, default=None)
        cause = _cause(result, bug, (result.backend, result.op) not in wrong)
        groups[result.backend, result.status, cause].append(result)

    @cache
    def contrast(backend: str, op: str) -> Contrast:
        return Contrast([each for each in judged if each.op == op and each.backend == backend])

    found = []
    for (backend, _, cause), members in groups.items():
        op, *other_ops = {each.op for each in members}
        title = cause.partition("\n")[0]
        if other_ops:
            found.append(Group(title, members))
        else:
            pattern = contrast(backend, op).of(members) if len(members) > 1 else None
            found.append(Group(title, members, pattern, wrong[backend, op]))
    return sorted(found, key=lambda group: -len(group.results))


def _has_no_excuse(result: Result) -> bool:
    return any((o.tried or suspects_in(o)) and not o.passes_with for o in result.outputs)


def suspects_in(output: OutputResult) -> list[str]:
    """The planted bugs that its diagnosis names."""
    named = next((line for line in output.diagnosis if line.startswith(MATCHES)), None)
    return named.removeprefix(MATCHES).partition(";")[0].split(" or ") if named else []


def _suspects(result: Result) -> list[str]:
    return next(filter(None, map(suspects_in, result.outputs)), [])


def _cause(result: Result, bug: str | None, is_excused: bool) -> str:
    if result.faults and result.reason.startswith(str(result.faults[-1])):
        return result.faults[-1].title
    failed = [output for output in result.outputs if output.failed]
    # A memory fault leaves wrong values too, but then the reason names the fault.
    if not failed or not result.reason.startswith(f"{failed[0].name}: "):
        return common_reason(result)
    if result.reason.endswith(ONLY_ON_VIEWS):
        return f"{result.op_name} gives wrong values on views, and right ones when contiguous"
    if all(output.stricter_than_op for output in failed):
        return f"{result.op_name} misses only a fixture's own tolerance"
    if said := next((note for note in result.notes if note.startswith(SANITIZER_SAYS)), None):
        hazard = said.removeprefix(SANITIZER_SAYS).partition(": ")[0]
        return f"{result.op_name} gives wrong values: {hazard}"
    if bug:
        return f"{result.op_name} matches {bug}"
    options = failed[0].passes_with
    if is_excused and options and all(output.passes_with == options for output in failed):
        return f"{result.op_name} would pass with {spelt_options(options)}"
    return f"{result.op_name} gives wrong values that match no known bug"
