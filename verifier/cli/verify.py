"""`verify`"""

import os
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from opgauge.cli import options
from opgauge.cli.endings import conclude
from opgauge.cli.options import AccumulateName, ProfileName, ToleranceName, complain
from opgauge.reports.text import printable

if TYPE_CHECKING:
    from opgauge.reports.destinations import Destinations
    from opgauge.results import RunReport


def verify(
    context: Context,
    paths: options.Paths = None,
    backend: options.Backends = None,
    kernel: options.LaunchFile = None,
    allow_commands: options.AllowCommands = False,
    adapter: options.Adapter = None,
    arrays: options.Arrays = None,
    outputs: Annotated[
        Path | None, Option(metavar="DIR", help="Judge results computed from `opgauge export`.")
    ] = None,
    op: options.Op = None,
    backward: options.Backward = False,
    keyword: options.Keyword = None,
    case: options.CaseNames = None,
    suite: options.Suites = None,
    when: options.When = None,
    dtype: options.Dtypes = None,
    attr: options.Attrs = None,
    dim: options.Dims = None,
    profile: options.ProfileChoice = ProfileName.PLATFORM,
    accumulate: options.Accumulate = AccumulateName.FLOAT32,
    tolerance: Annotated[
        ToleranceName, Option(help="Apply the derived bound, the fixture's tolerance or both.")
    ] = ToleranceName.BOTH,
    run_skipped: Annotated[
        bool, Option("--run-skipped", help="Run skipGpu cases on GPU backends too.")
    ] = False,
    sanitize: options.Sanitize = True,
    timeout: options.Timeout = 60.0,
    max_size: options.MaxSizeUnlessHuge = None,
    expected_failures: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML list of known failures, with reasons.")
    ] = None,
    jobs: Annotated[
        int | None,
        Option(
            "-j",
            "--jobs",
            min=1,
            max=256,
            metavar="N",
            help="Run up to N cases at once. Default: one for each core, or fewer on a GPU.",
        ),
    ] = None,
    stop_early: Annotated[bool, Option("-x", help="Stop at the first failure or error.")] = False,
    verbose: Annotated[
        bool, Option("-v", "--verbose", help="Print a line for each case, and every group.")
    ] = False,
    list_only: Annotated[bool, Option("--list", help="List the cases and run nothing.")] = False,
    json: Annotated[Path | None, Option(metavar="FILE", help="Write the results as JSON.")] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write them as JUnit XML.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write them as a web page.")] = None,
    plugin: options.PluginFiles = None,
) -> None:
    """Run kernels on fixtures, and judge every element against a derived error bound.

    With no op, kernel, PATH or filter, it runs the fixtures and a sample of the generated cases.

    Exits with 0 if nothing failed and every backend passed a case that is not empty, 1 on a
    failure or error, and 2 otherwise.
    """
    from opgauge.run.jobs.starting import head_start

    # Idle threads of OpenBLAS would spin for 2^28 cycles, on the cores that jobs need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    spare = None
    # The user's own code may change the environment, which workers must then inherit.
    if not (list_only or plugin or re.search(r":|\.py$", op or "", re.IGNORECASE)):
        is_long = not (paths or keyword or case) and "edge" in (suite or ["edge"])
        spare = context.with_resource(head_start(backend or (), jobs, is_long))

    from opgauge.judge.judge import Rules
    from opgauge.reference.numerics.profiles import profile_named
    from opgauge.reports.terminal import Terminal
    from opgauge.run.request import Request
    from opgauge.run.runner import Settings
    from opgauge.run.targets import Targets
    from opgauge.run.verifying import Verifying
    from opgauge.run.waivers import Waivers

    files = verify_files() if list_only else verify_files(json, junit, html)
    report, terminal = files.report, Terminal(files.terminal, verbose)
    report.profile, report.accumulate, report.tolerance = profile, accumulate, tolerance
    request = Request(
        Targets(backend or (), adapter, kernel, arrays, outputs, allow_commands),
        plugins=plugin or (),
        paths=paths or (),
        op=op,
        backward=backward,
        keyword=keyword,
        names=case or (),
        suites=suite or (),
        when=when,
        dtypes=dtype or (),
        attrs=attr or (),
        dims=dim or (),
        max_bytes=max_size,
        jobs=jobs,
    )
    report.sampled = request.is_sampled
    try:
        with files.recording():
            selection = request.selection()
            targets = request.targets if list_only else request.targets.for_op(selection.only_op)
            _ = targets.required  # Refuses options that do not fit, before cases are made.
            waivers = Waivers.read(expected_failures) if expected_failures else Waivers()
            rules = Rules(profile_named(profile, accumulate), tolerance.value)
            verifying = Verifying(
                request,
                selection,
                targets,
                Settings(rules, timeout, run_skipped, when),
                waivers,
                stop_early,
                sanitize,
                report,
                terminal.follow,
                partial(complain, "warning"),
            )
            if list_only:
                print(*(printable(f"{c.op_id}/{c.name}") for c in verifying.cases()), sep="\n")
                if report.sampled:
                    complain("note", "these generated cases are a sample; --suite edge lists all")
                return
            verifying.run(spare)
    finally:
        if report.results:
            terminal.summarize(report)
    conclude(report)


def verify_files(
    json: Path | None = None, junit: Path | None = None, html: Path | None = None
) -> "Destinations[RunReport]":
    from opgauge.reports.destinations import Destinations
    from opgauge.reports.formats import HTML, JSON, JUNIT
    from opgauge.results import RunReport

    report = RunReport(
        profile=ProfileName.PLATFORM,
        accumulate=AccumulateName.FLOAT32,
        tolerance=ToleranceName.BOTH,
        devices={},
    )
    return Destinations(
        report, ("--json", json, JSON), ("--junit", junit, JUNIT), ("--html", html, HTML)
    )
