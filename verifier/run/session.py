"""A run of many cases on several backends."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from opgauge.backends.interface import BackendSpec
from opgauge.cases.case import Case, UnsupportedCase
from opgauge.cases.selection import Selection
from opgauge.fixtures import BUNDLED
from opgauge.results import Result
from opgauge.run import plugins
from opgauge.run.runner import Settings, run_case
from opgauge.run.waivers import Waivers
from opgauge.run.worker import Worker
from opgauge.spec.errors import Unavailable


@contextmanager
def started(
    required: Sequence[BackendSpec], optional: Sequence[BackendSpec] = ()
) -> Iterator[tuple[list[Worker], list[str]]]:
    """Running workers, and why any optional backend is not among them."""
    with ExitStack() as stack:
        spawned = [stack.enter_context(Worker(spec)) for spec in (*required, *optional)]
        workers, missing = [], []
        for worker in spawned:
            try:
                worker.wait_until_started()
                workers.append(worker)
            except Unavailable as reason:
                if worker.spec in required:
                    raise
                missing.append(str(reason))
        yield workers, missing


def run(
    cases: Sequence[Case | UnsupportedCase],
    workers: Sequence[Worker],
    settings: Settings,
    waivers: Waivers | None = None,
    stop_early: bool = False,
) -> Iterator[Result]:
    for case in cases:
        for worker in workers:
            result = run_case(case, worker, settings)
            if result.status in ("fail", "error"):
                result.replay = replay_command(case, worker.spec, settings)
            if waivers and result.was_judged:
                result.expected_failure = waivers.reason_for(result, worker.device.name)
            yield result
            if stop_early and result.is_bad:
                return


def replay_command(case: Case | UnsupportedCase, backend: BackendSpec, settings: Settings) -> str:
    defaults = Settings()
    from_file = case.path is not None and not case.path.is_relative_to(BUNDLED)
    options = {
        "--backend": (backend.name, "outputs"),
        "--outputs": (backend.outputs, None),
        "--arrays": (backend.arrays, None),
        "--adapter": (backend.adapter, None),
        "--kernel": (backend.kernel, None),
        "--suite": (case.suite if isinstance(case, Case) else "fixtures", "fixtures"),
        "--op": (case.op_id, None),
        "--case": (case.name, None),
        "--profile": (settings.rules.profile.name, defaults.rules.profile.name),
        "--accumulate": (settings.rules.profile.working.name, defaults.rules.profile.working.name),
        "--tolerance": (settings.rules.tolerance, defaults.rules.tolerance),
        "--timeout": (settings.timeout, defaults.timeout),
    }
    words = ["verify", *([str(case.path)] if from_file else [])]
    words += [word for path in plugins.LOADED for word in ("--plugin", str(path))]
    for option, (value, default) in options.items():
        if value != default:
            words += [option, str(value)]
    if isinstance(case, Case) and case.skip_gpu is not None and settings.run_skipped:
        words.append("--run-skipped")
    if isinstance(case, Case) and case.call.nbytes > Selection.max_bytes:
        words += ["--max-size", str(case.call.nbytes)]
    return shlex.join(words)
