"""A run of many cases on several backends."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from opgauge.backends.interface import BackendSpec
from opgauge.cases.case import Case, UnsupportedCase
from opgauge.cases.declined import taken_and_declined
from opgauge.cases.selection import Selection
from opgauge.results import Result
from opgauge.run.replay import replay_command
from opgauge.run.runner import Settings, run_case
from opgauge.run.waivers import Waivers
from opgauge.run.worker import Worker, Workers
from opgauge.spec.errors import Unavailable


@contextmanager
def started(
    required: Sequence[BackendSpec], optional: Sequence[BackendSpec] = ()
) -> Iterator[tuple[list[Worker], list[str]]]:
    """Running workers, and why any optional backend is not among them."""
    with Workers() as workers:
        yield running(workers, required, optional)


def running(
    workers: Workers, required: Sequence[BackendSpec], optional: Sequence[BackendSpec]
) -> tuple[list[Worker], list[str]]:
    workers.start([*required, *optional])
    found, missing = [workers.get(spec) for spec in required], []
    for spec in optional:
        try:
            found.append(workers.get(spec))
        except Unavailable as reason:
            missing.append(str(reason))
    return found, missing


def run(
    cases: Sequence[Case | UnsupportedCase],
    workers: Sequence[Worker],
    settings: Settings,
    waivers: Waivers | None = None,
) -> Iterator[Result]:
    for case in cases:
        for worker in workers:
            with during(case, worker.spec):
                result = run_case(case, worker, settings)
            if result.status in ("fail", "error"):
                result.replay = replay_command(case, worker.spec, settings)
            if waivers and result.was_judged:
                result.expected_failure = waivers.reason_for(result, worker.device.name)
            yield result


@contextmanager
def during(case: Case | UnsupportedCase, backend: BackendSpec) -> Iterator[None]:
    """Whatever ends the run here names the case, unless it has named one already."""
    try:
        yield
    except BaseException as error:
        if not any(note.startswith("during ") for note in getattr(error, "__notes__", ())):
            error.add_note(f"during {case.op_id}/{case.name} on {backend.name}")
        raise


def second_round(
    selection: Selection,
    cases: Sequence[Case | UnsupportedCase],
    worker: Worker,
    results: Sequence[Result],
) -> list[Case]:
    """For a Python kernel that declined most cases, more like those that it took."""
    if not worker.spec.is_function:
        return []
    outcomes = {result.case: result for result in results if result.backend == worker.spec.name}
    generated = [case for case in cases if isinstance(case, Case) and case.suite != "fixtures"]
    return selection.more_like(*taken_and_declined((c.call, outcomes[c.name]) for c in generated))
