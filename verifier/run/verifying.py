"""The rounds of one `verify`, from starting its backends to a whole report."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from opgauge.backends.interface import BackendSpec
from opgauge.cases.case import Case, UnsupportedCase
from opgauge.cases.loading import Loaded
from opgauge.cases.selection import Selection
from opgauge.results import SANITIZER, Result, RunReport
from opgauge.run import session
from opgauge.run.child import Child
from opgauge.run.jobs.job import Brief
from opgauge.run.jobs.limit import start_seconds, usual_limit
from opgauge.run.jobs.pool import Pool
from opgauge.run.jobs.schedule import Schedule
from opgauge.run.jobs.tasks import Context
from opgauge.run.request import Request
from opgauge.run.runner import Settings
from opgauge.run.sanitizing import Sanitizing, runs_beside, sanitizer_for
from opgauge.run.targets import Targets
from opgauge.run.unclaimed import unclaimed
from opgauge.run.waivers import Waivers
from opgauge.run.worker import Worker, Workers


@dataclass
class Verifying:
    request: Request
    selection: Selection
    targets: Targets
    settings: Settings
    waivers: Waivers
    stop_early: bool
    sanitize: bool
    report: RunReport
    """Filled as the run goes, so that one which is cut off loses nothing."""
    follow: Callable[[Iterable[Result], int], Iterator[Result]]
    """Passes on the results of a round, of which it is told the number."""
    warn: Callable[[str], None]
    _cases: list[Case | UnsupportedCase] = field(default_factory=list)
    _total: int = 0
    """The number of results that the rounds so far should have."""

    def cases(self) -> list[Case | UnsupportedCase]:
        """Instead of running them."""
        selection, fixtures = self.selection, self._fixtures()
        with self._pool(Workers(), []) as pool:
            parts = Schedule(pool, selection.parts(), []).generated()
            self._take(selection.gather(parts, fixtures, self._check))
        return self._cases

    def run(self, spare: Child | None) -> None:
        targets, report = self.targets, self.report
        is_beside = self.sanitize and runs_beside(targets)
        with Workers(spare) as workers:
            running = self._rounds(workers, is_beside)
            is_whole = len(report.results) == self._total
            sanitizer = sanitizer_for(targets, len(self._cases), is_beside)
            running += [workers.get(sanitizer)] if is_beside else []
            devices = {worker.spec.name: worker.device.name for worker in running}
            if targets.kernel and SANITIZER in devices:
                self._sanitize(workers.get(sanitizer), is_beside, devices)
        if is_whole:
            report.unmatched_failures = self.waivers.unmatched(report.results, devices)
        else:
            report.cut_off = "-x stopped it at the first failure"

    def _rounds(self, workers: Workers, is_beside: bool) -> list[Worker]:
        targets, selection = self.targets, self.selection
        # The sanitizer's budget depends on the number of cases, so it starts after them.
        early = [spec for spec in targets.required if spec.name != SANITIZER]
        workers.start([*early, *targets.optional])
        fixtures = self._fixtures()
        with self._pool(workers, early) as pool:
            schedule = Schedule(pool, selection.parts(), early)

            def generate() -> list[Case | UnsupportedCase]:
                more = self._take(selection.gather(schedule.generated(), fixtures, self._check))
                workers.start([sanitizer_for(targets, len(self._cases), True)] * is_beside)
                return more

            # Fixtures need not wait for the generated cases.
            if not (is_split := fixtures and SANITIZER not in targets.names):
                generate()
            running = self._running(workers)
            schedule.backends = [worker.spec for worker in running]
            pool.limit = self.request.jobs or usual_limit({w.spec: w.device for w in running})
            self._round(schedule, list(self._cases), running)
            if is_split:
                self._round(schedule, generate(), running)
            for worker in (each for each in running if not self._is_stopped):
                more = session.second_round(selection, self._cases, worker, self.report.results)
                self._round(schedule, more, [worker])
                if (folder := worker.spec.outputs) and not self.request.is_narrowed:
                    rest = self._take(unclaimed(folder, selection, self._cases))
                    self._round(schedule, rest, [worker])
        return running

    def _pool(self, workers: Workers, early: Sequence[BackendSpec]) -> Pool:
        brief = Brief(self.request, self.settings, self.waivers, early)
        backends = dict.fromkeys([*self.targets.required, *self.targets.optional])
        context = Context(self.selection, self.settings, self.waivers, workers)
        limit, seconds = (
            self.request.jobs or usual_limit(backends),
            start_seconds(backends, self.selection),
        )
        return Pool(context, brief, limit, seconds, self.warn)

    def _check(self, cases: Sequence[Case | UnsupportedCase]) -> None:
        self.targets.check(cases, self.settings.when)

    def _fixtures(self) -> list[Case | UnsupportedCase]:
        return self._take(self.selection.fixtures(self._check))

    def _take(self, loaded: Loaded) -> list[Case | UnsupportedCase]:
        self._cases += loaded.cases
        for warning in loaded.warnings:
            self.warn(warning)
        return loaded.cases

    def _running(self, workers: Workers) -> list[Worker]:
        sanitizer = sanitizer_for(self.targets, len(self._cases), is_beside=False)
        specs = [sanitizer if spec.name == SANITIZER else spec for spec in self.targets.required]
        running, missing = session.running(workers, specs, self.targets.optional)
        for warning in missing:
            self.warn(warning)
        self.report.devices = {worker.spec.name: worker.description for worker in running}
        return running

    @property
    def _is_stopped(self) -> bool:
        return self.stop_early and any(result.is_bad for result in self.report.results)

    def _round(
        self, schedule: Schedule, cases: Sequence[Case | UnsupportedCase], workers: Sequence[Worker]
    ) -> None:
        def results() -> Iterator[Result]:
            for result in schedule.results(cases, [worker.spec for worker in workers]):
                yield result
                if self.stop_early and result.is_bad:
                    return

        self._total += (total := len(cases) * len(workers))
        if total and not self._is_stopped:
            for result in self.follow(results(), total):
                self.report.results.append(result)

    def _sanitize(self, worker: Worker, is_beside: bool, devices: dict[str, str]) -> None:
        sanitizing = Sanitizing(
            worker,
            is_beside,
            self.selection,
            self.settings,
            self.waivers,
            devices if is_beside else {},
            self.stop_early,
        )
        if results := list(sanitizing.results(self._cases, self.report.results)):
            self.report.devices[SANITIZER] = worker.description
            self.report.results += self.follow(results, len(results))
        self.report.sanitized = sanitizing.summary()
