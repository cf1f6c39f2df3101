"""The cases of one pytest mark, and the sanitizer's search among them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from opgauge.backends.interface import BackendSpec, CompileError
from opgauge.cases.case import Case, UnsupportedCase
from opgauge.cases.selection import Selection
from opgauge.reports.summary import sanitizer_lines
from opgauge.results import Result
from opgauge.run.runner import SMALL_BYTES, Settings
from opgauge.run.sanitizing import Sanitizing, sanitizer_for
from opgauge.run.serve import KernelError
from opgauge.run.targets import Targets
from opgauge.run.worker import Worker, Workers
from opgauge.spec.errors import InvalidInput, Unsupported


@dataclass(eq=False)
class Marked:
    """Each process searches all of a mark's cases, so that no verdict depends on which it gets."""

    selection: Selection
    cases: Sequence[Case | UnsupportedCase]
    kernel: Path | None
    """The launch file that steered them."""
    summaries: dict[str, list[str]] = field(default_factory=dict)
    """Of the searches so far, by the backend's label."""
    _found: dict[tuple[BackendSpec, str], dict[str, Result]] = field(default_factory=dict)

    def sanitize(
        self, case: Case, result: Result, workers: Workers, targets: Targets, settings: Settings
    ) -> Result | None:
        """The sanitizer's failure that counts against this case's test, if there is one."""
        [spec] = targets.required
        sanitizer = workers.get(sanitizer_for(targets, len(self.cases), is_beside=True))
        if is_first := (key := (spec, repr(settings.rules))) not in self._found:
            more = self.selection if targets.kernel == self.kernel else None
            search = Sanitizing(sanitizer, True, more, settings)
            failures = search.results(self.cases, self._planned(workers.get(spec)))
            self._found[key] = {each.case: each for each in failures}
            self.summaries[result.backend] = [*sanitizer_lines(search.summary())]
        if not (found := self._found[key]) and result.status != "fail":
            return None
        # The search ends at its first fault, whose test may be skipped. So now each has its turn.
        own = [*Sanitizing(sanitizer, True, None, settings).results([case], [result])]
        own += [found[case.name]] if case.name in found and result.status != "fail" else []
        if is_first and found.keys().isdisjoint(each.name for each in self.cases):
            own += found.values()  # It made these cases itself, so they have no test.
        return next(iter(own), None)

    def _planned(self, adapter: Worker) -> list[Result]:
        """In place of the adapter's results, which later tests and other processes will have."""
        planned = []
        for case in self.cases:
            if isinstance(case, Case) and case.skip_gpu is None and case.call.nbytes <= SMALL_BYTES:
                name = adapter.spec.name
                planned.append(Result(op=case.op_id, case=case.name, backend=name, status="pass"))
                try:
                    planned[-1].shaders = adapter.route(case.call)
                except (Unsupported, InvalidInput, CompileError, KernelError) as error:
                    planned[-1].status, planned[-1].reason = "inapplicable", str(error)
        return planned
