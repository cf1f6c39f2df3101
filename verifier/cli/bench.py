"""`opgauge bench`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from opgauge.cli import options
from opgauge.cli.endings import conclude
from opgauge.cli.options import AccumulateName, ProfileName, complain
from opgauge.reports.text import explanation, printable
from opgauge.spec.errors import InvalidInput

if TYPE_CHECKING:
    from opgauge.bench.results import BenchReport
    from opgauge.reports.destinations import Destinations


def bench(
    paths: Annotated[
        list[Path] | None,
        Argument(
            metavar="[PATH...]",
            help="Files, or folders of bench.json files. Default: the bundled ones.",
        ),
    ] = None,
    backend: options.Backends = None,
    kernel: options.LaunchFile = None,
    allow_commands: options.AllowCommands = False,
    adapter: options.Adapter = None,
    arrays: options.Arrays = None,
    op: options.Op = None,
    backward: options.Backward = False,
    dtype: options.Dtypes = None,
    dim: options.Dims = None,
    keyword: options.Keyword = None,
    when: options.When = None,
    preset: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only cases of this preset.")
    ] = None,
    primary: Annotated[bool, Option("--primary", help="Only the cases marked primary.")] = False,
    tune: Annotated[bool, Option("--tune", help="Try every setting in tunableSpace.")] = False,
    profile: options.ProfileChoice = ProfileName.PLATFORM,
    accumulate: options.Accumulate = AccumulateName.FLOAT32,
    timeout: options.Timeout = 60.0,
    max_size: options.MaxSize = "4GiB",  # type: ignore[assignment]
    json: Annotated[Path | None, Option(metavar="FILE", help="Write the results as JSON.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write them as a web page.")] = None,
    plugin: options.PluginFiles = None,
) -> None:
    """Verify each benchmark case, and time those that pass."""
    from opgauge.bench.measure import Bench, is_chosen, work_of
    from opgauge.cases.case import Case
    from opgauge.cases.examples import has_fixed_shapes
    from opgauge.cases.selection import Selection
    from opgauge.cases.steering import Steering
    from opgauge.cases.suites import USUAL
    from opgauge.functions.finding import find_op
    from opgauge.judge.judge import Rules
    from opgauge.reference.numerics.profiles import profile_named
    from opgauge.reports.columns import columns_of
    from opgauge.reports.ratios import SideBySide
    from opgauge.results import SANITIZER
    from opgauge.run import session
    from opgauge.run.plugins import load_plugins
    from opgauge.run.runner import Settings
    from opgauge.run.targets import Targets

    files = bench_files(json, html)
    report = files.report

    def show(line: str) -> None:
        print(printable(line), file=files.terminal, flush=True)

    with files.recording():
        if SANITIZER in (backend or ()):
            raise InvalidInput(
                "the sanitizer is an interpreter, whose time says nothing of a kernel"
            )
        load_plugins(plugin or ())
        targets = Targets(backend or (), adapter, kernel, arrays, allow_commands=allow_commands)
        steering = Steering.parse(dtype, dims=dim)
        chosen, steering = find_op(targets.op(op), steering, backward, max_size)
        targets, suite = targets.for_op(chosen), "fixtures"
        if chosen and has_fixed_shapes(chosen) and not paths:
            suite, keyword = "edge", keyword or USUAL
        loaded = Selection(
            paths or (), chosen, keyword, (), max_size, [suite], "bench.json", steering=steering
        ).load()
        cases = [case for case in loaded.cases if is_chosen(case, preset or (), primary)]
        targets.check(cases, when)
        for case in cases:
            if isinstance(case, Case):
                work_of(case)
        settings = Settings(Rules(profile_named(profile, accumulate)), timeout, when=when)
        with session.started(targets.required, targets.optional) as (workers, missing):
            for warning in loaded.warnings + missing:
                complain("warning", warning)
            report.devices = {worker.spec.name: worker.description for worker in workers}
            report.software = [worker.spec.name for worker in workers if worker.device.is_software]
            for worker in workers:
                show(f"{worker.spec.name} on {worker.description}")
                if worker.device.is_software:
                    show("This is a software adapter, so these times say nothing about a GPU.")
                timer = Bench(worker, settings, tune)
                for found in (each for case in cases for each in timer.measure(case)):
                    report.results.append(found)
                    show(f"  {found.label}: {found.figures}")
                    for line in explanation(found.model_copy(update={"unguarded": []})):
                        show(f"      {line}")
        for line in SideBySide.of(columns_of({"": report})).lines():
            show(line)
    conclude(report)


def bench_files(json: Path | None, html: Path | None) -> "Destinations[BenchReport]":
    from opgauge.bench.results import BenchReport
    from opgauge.reports.destinations import Destinations
    from opgauge.reports.formats import BENCH_HTML, BENCH_JSON

    report = BenchReport(devices={}, software=[])
    return Destinations(report, ("--json", json, BENCH_JSON), ("--html", html, BENCH_HTML))
