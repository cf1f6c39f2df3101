"""The sanitizer's part in verifying a launch file: which cases it runs, and what follows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from opgauge.backends.inspection import Statement
from opgauge.backends.interface import BackendSpec
from opgauge.cases.case import Case, UnsupportedCase
from opgauge.cases.reaching import Chooser
from opgauge.cases.selection import Selection
from opgauge.reference.ops.op import op_of
from opgauge.reports.causes import group_failures
from opgauge.reports.coverage import by_reason
from opgauge.results import SANITIZER, Result, Sanitized
from opgauge.run import session
from opgauge.run.explaining import explain
from opgauge.run.runner import Settings
from opgauge.run.targets import Targets
from opgauge.run.waivers import Waivers
from opgauge.run.worker import Worker

# In steps, each of which takes about a microsecond.
_FOR_A_CASE = 250_000
_FOR_A_LONE_CASE = 3_000_000
_FOR_A_SUITE = 30_000_000
_FOR_THE_SEARCH = 1_600_000
_TO_JUDGE_A_RUN = 8_000
_MOST_GROUPS = 4
"""Of another backend's failures, whose smallest cases are interpreted."""
_MOST_SIZES = 6
_USEFUL_SIZES = range(5, 1 << 16)


def runs_beside(targets: Targets) -> bool:
    """Unless the user turns it off."""
    return bool(targets.kernel) and SANITIZER not in targets.names


def sanitizer_for(targets: Targets, cases: int, is_beside: bool) -> BackendSpec:
    """The fewer cases it has, the more steps each may take."""
    share = _FOR_A_SUITE // cases // (10 if is_beside else 1)
    steps = min(max(_FOR_A_CASE, share), _FOR_A_LONE_CASE)
    return replace(targets.spec(SANITIZER), steps=steps)


@dataclass
class Sanitizing:
    """After the backends that were asked for, which may or may not include the sanitizer."""

    worker: Worker
    is_beside: bool
    selection: Selection | None
    """Makes more cases, around the shader's own sizes."""
    settings: Settings
    waivers: Waivers = field(default_factory=Waivers)
    adapters: Mapping[str, str] = field(default_factory=dict)
    """The device of each other backend. Their expected failures hold for the sanitizer too."""
    stop_early: bool = False
    _own: dict[str, Result] = field(default_factory=dict)
    """By the case's name."""
    _guards: dict[Statement, frozenset[int]] = field(default_factory=dict)
    _reached: set[Statement] = field(default_factory=set)
    _sizes: set[int] = field(default_factory=set)
    _routes: set[str | None] = field(default_factory=set)
    """That another backend ran, and it has not."""
    _told: set[str] = field(default_factory=set)
    """Other backends' reasons, which the summary has already."""

    def results(
        self, cases: Sequence[Case | UnsupportedCase], earlier: Sequence[Result]
    ) -> Iterator[Result]:
        """Its new results, less the passes if it runs beside. It explains earlier failures too."""
        named = {c.name: c for c in cases if isinstance(c, Case) and not c.call.is_empty}
        others = [each for each in earlier if each.backend != SANITIZER and each.case in named]
        self._routes = {each.shaders for each in others if each.shaders}
        self._told = {each.reason for each in others}
        for result in (each for each in earlier if each.backend == SANITIZER):
            self._take(result)
        known = set(self._own)
        groups = group_failures(each for each in others if each.status == "fail")
        for group in groups[:_MOST_GROUPS]:
            if (name := group.smallest.case) not in self._own:
                self._run(named[name])
        if named and not (self.stop_early and any(each.is_bad for each in earlier)):
            chooser = Chooser()
            # The interpreter may have what the adapter lacks, so inapplicable cases count too.
            for result in (each for each in others if self.is_beside and each.status != "skip"):
                chooser.offer(named[result.case], result.shaders)
            self._search(chooser, next(iter(named.values())))
        for group in groups:
            explain(group, self._own)
        wrong = {each.case for each in others if each.status in ("fail", "error")}
        for name, result in self._own.items():
            # Wrong numbers that another backend has shown are not reported twice.
            is_news = result.status == "fail" and (name not in wrong or result.faults)
            if name not in known and (is_news or (result.status == "pass" and not self.is_beside)):
                yield result

    def summary(self) -> Sanitized:
        own = self._own.values()
        judged = [each for each in own if each.status in ("pass", "fail")]
        summary = Sanitized(beside=self.is_beside, cases=len(judged))
        if self.is_beside:  # Otherwise they are among the results.
            refused = (each for each in own if each.status in ("error", "inapplicable"))
            summary.refusals = by_reason(e for e in refused if e.reason not in self._told)
        if judged and not any(each.faults for each in own):  # A fault ends a run, hiding the rest.
            summary.unreached = [*dict.fromkeys(place for place, _ in self._unreached)]
            summary.missed_routes = len(self._routes)
        notes = {f.title: f for each in own for f in each.findings if f.weight in ("note", "limit")}
        summary.notes = [*notes.values()]
        places = [*summary.unreached, *(p for each in own for f in each.findings for p in f.places)]
        named = {place.rpartition(":")[0] for place in places}
        files = (file for each in own for run in each.inspections for file in run.files)
        summary.files = [*{file.path: file for file in files if file.path in named}.values()]
        return summary

    @property
    def _unreached(self) -> list[Statement]:
        return [each for each in self._guards if each not in self._reached]

    @property
    def _tiles(self) -> list[int]:
        """First the numbers that guard what has not run."""
        guards = {n for each in self._unreached for n in self._guards[each]}
        return [*dict.fromkeys([*_largest(guards), *_largest(self._sizes)])]

    @property
    def _is_over(self) -> bool:
        return any(each.is_bad and (each.faults or self.stop_early) for each in self._own.values())

    def _search(self, chooser: Chooser, example: Case) -> None:
        """Half of the steps go to the cases that there are. The rest may go to new ones too."""
        left = _FOR_THE_SEARCH // 2 + self._spend(chooser, _FOR_THE_SEARCH // 2)
        if self.selection and self._guards and not self._is_over:
            for case in self.selection.around(op_of(example.call), self._tiles):
                chooser.offer(case)
        left = self._spend(chooser, left)
        if self._unreached:  # Other data may take a branch that no size does.
            chooser.forget()
            self._spend(chooser, left)

    def _spend(self, chooser: Chooser, steps: int) -> int:
        """Returns what is left."""
        for case in chooser if steps > 0 and not self._is_over else ():
            if case.name in self._own:
                continue
            runs = self._run(case).inspections
            steps -= sum(each.steps for each in runs) + _TO_JUDGE_A_RUN * max(1, len(runs))
            if any(each.unfinished for each in runs):
                chooser.drop_from(case.call.nbytes)
            if steps <= 0 or self._is_over:
                break
            chooser.measure_by({*chooser.tiles, *self._tiles})
        return steps

    def _run(self, case: Case) -> Result:
        [result] = session.run([case], [self.worker], self.settings, self.waivers)
        for backend, device in self.adapters.items() if result.is_bad else ():
            as_theirs = result.model_copy(update={"backend": backend})
            result.expected_failure = result.expected_failure or self.waivers.reason_for(
                as_theirs, device
            )
        self._take(result)
        return result

    def _take(self, result: Result) -> None:
        self._own[result.case] = result
        for each in result.inspections:
            self._guards |= each.statements
            self._reached |= each.reached
            self._sizes |= each.sizes
            self._routes -= set() if each.unfinished else {each.shaders}


def _largest(sizes: Iterable[int]) -> list[int]:
    return sorted((each for each in sizes if each in _USEFUL_SIZES), reverse=True)[:_MOST_SIZES]
