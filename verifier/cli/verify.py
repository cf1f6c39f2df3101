"""`verify`"""

import time
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from opgauge.cli import options
from opgauge.cli.options import AccumulateName, ProfileName, ToleranceName, complain
from opgauge.reports.text import printable
from opgauge.spec.errors import InvalidInput


def verify(
    paths: options.Paths = None,
    backend: options.Backends = None,
    kernel: options.LaunchFile = None,
    adapter: options.Adapter = None,
    arrays: options.Arrays = None,
    outputs: Annotated[
        Path | None, Option(metavar="DIR", help="Judge results computed from `opgauge export`.")
    ] = None,
    op: options.Op = None,
    keyword: options.Keyword = None,
    case: options.CaseName = None,
    suite: options.Suites = None,
    when: options.When = None,
    profile: options.ProfileChoice = ProfileName.PORTABLE,
    accumulate: options.Accumulate = AccumulateName.FLOAT32,
    tolerance: Annotated[
        ToleranceName, Option(help="Apply the derived bound, the fixture's tolerance or both.")
    ] = ToleranceName.BOTH,
    run_skipped: Annotated[
        bool, Option("--run-skipped", help="Run skipGpu cases on GPU backends too.")
    ] = False,
    timeout: options.Timeout = 60.0,
    max_size: options.MaxSize = "4GiB",  # type: ignore[assignment]
    expected_failures: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML list of known failures, with reasons.")
    ] = None,
    stop_early: Annotated[bool, Option("-x", help="Stop at the first failure or error.")] = False,
    list_only: Annotated[bool, Option("--list", help="List the cases and run nothing.")] = False,
    json: Annotated[Path | None, Option(metavar="FILE", help="Write the results as JSON.")] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write them as JUnit XML.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write them as a web page.")] = None,
    plugin: options.Plugins = None,
) -> None:
    """Run kernels on fixtures, and judge every element against a derived error bound.

    Exits with 0 if some case passed and none failed, 1 on a failure or error, and 2 on bad
    input or when no case could be judged.
    """
    from opgauge.cases.selection import Selection
    from opgauge.judge.judge import Rules
    from opgauge.reference.profiles import profile_named
    from opgauge.reports.junit import junit as to_junit
    from opgauge.reports.terminal import Terminal
    from opgauge.results import RunReport
    from opgauge.run import session
    from opgauge.run.runner import Settings
    from opgauge.run.targets import Targets
    from opgauge.run.waivers import Waivers

    start = time.perf_counter()
    targets = Targets(backend or (), adapter, kernel, arrays, outputs)
    required = targets.required
    loaded = Selection(paths or (), targets.op(op), keyword, case, max_size, suite or ()).load()
    targets.check(loaded.cases, when)
    waivers = Waivers.read(expected_failures) if expected_failures else None
    for warning in loaded.warnings:
        complain("warning", warning)
    if list_only:
        print(*(printable(f"{each.op_id}/{each.name}") for each in loaded.cases), sep="\n")
        return
    for file in filter(None, (json, junit, html)):
        file.parent.mkdir(parents=True, exist_ok=True)

    rules = Rules(profile_named(profile, accumulate), tolerance.value)
    settings = Settings(rules, timeout, run_skipped, when)
    terminal = Terminal()
    with session.started(required, targets.optional) as (workers, missing):
        for warning in missing:
            complain("warning", warning)
        devices = {worker.spec.name: worker.description for worker in workers}
        report = RunReport(
            profile=profile, accumulate=accumulate, tolerance=tolerance, devices=devices
        )
        results = session.run(loaded.cases, workers, settings, waivers, stop_early)
        report.results += terminal.follow(results, len(loaded.cases) * len(workers))
    terminal.summarize(report, time.perf_counter() - start)
    if json:
        json.write_text(report.model_dump_json(indent=1), encoding="utf-8")
    if junit:
        junit.write_text(to_junit(report), encoding="utf-8")
    if html:
        from opgauge.reports.html import page

        html.write_text(page([report]), encoding="utf-8")
    if any(result.is_bad for result in report.results):
        raise Exit(1)
    if not any(result.was_judged for result in report.results):
        raise InvalidInput("no case was judged")
