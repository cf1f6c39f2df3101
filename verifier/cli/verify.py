"""`verify`"""

import time
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from opgauge.cli import options
from opgauge.cli.options import ProfileName, ToleranceName, complain
from opgauge.spec.errors import InvalidInput


def verify(
    paths: options.Paths = None,
    backend: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="What to test; may be repeated. Default: numpy, and wgpu if there is an adapter.",
        ),
    ] = None,
    adapter: options.Adapter = None,
    op: options.Op = None,
    keyword: options.Keyword = None,
    case: options.CaseName = None,
    profile: options.ProfileChoice = ProfileName.PORTABLE,
    tolerance: Annotated[
        ToleranceName, Option(help="Apply the derived bound, the fixture's tolerance or both.")
    ] = ToleranceName.BOTH,
    run_skipped: Annotated[
        bool, Option("--run-skipped", help="Run skipGpu cases on GPU backends too.")
    ] = False,
    timeout: Annotated[
        float, Option(min=0.001, metavar="SECONDS", help="For one run of a kernel.")
    ] = 60.0,
    max_size: options.MaxSize = "4GiB",  # type: ignore[assignment]
    json: Annotated[Path | None, Option(metavar="FILE", help="Write the results as JSON.")] = None,
) -> None:
    """Run kernels on fixtures, and judge every element against a derived error bound.

    Exits with 0 if some case passed and none failed, 1 on a failure or error, and 2 on bad
    input or when no case could be judged.
    """
    from opgauge import session
    from opgauge.backends.interface import BackendSpec
    from opgauge.judge import Rules
    from opgauge.reference.profiles import PROFILES
    from opgauge.reports.terminal import Terminal
    from opgauge.results import RunReport, tally
    from opgauge.runner import Settings
    from opgauge.selection import Selection

    start = time.perf_counter()
    settings = Settings(Rules(PROFILES[profile], tolerance.value), timeout, run_skipped)
    loaded = Selection(paths or (), op, keyword, case, max_size).load()
    names = dict.fromkeys(backend or (["numpy", "wgpu"] if adapter else ["numpy"]))
    required = [BackendSpec(name, adapter) for name in names]
    optional = [] if backend or adapter else [BackendSpec("wgpu")]
    if json:
        json.parent.mkdir(parents=True, exist_ok=True)
    terminal = Terminal()
    with session.started(required, optional) as (workers, missing):
        for warning in loaded.warnings + missing:
            complain("warning", warning)
        devices = {worker.spec.name: worker.device.name for worker in workers}
        report = RunReport(profile=profile.value, tolerance=tolerance.value, devices=devices)
        results = session.run(loaded.cases, workers, settings)
        report.results += terminal.follow(results, len(loaded.cases) * len(workers))
    terminal.summarize(report, time.perf_counter() - start)
    if json:
        json.write_text(report.model_dump_json(indent=1), encoding="utf-8")
    counts = tally(report.results)
    if counts["fail"] or counts["error"]:
        raise Exit(1)
    if not counts["pass"]:
        raise InvalidInput("no case was judged")
