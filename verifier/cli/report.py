"""`opgauge report`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from opgauge.cli.bench import bench_files
from opgauge.cli.verify import verify_files
from opgauge.reports.text import printable, why_stopped
from opgauge.spec.errors import InvalidInput, located


def report(
    runs: Annotated[
        list[Path],
        Argument(metavar="JSON...", help="Files from `verify --json`, or from `bench --json`."),
    ],
    html: Annotated[Path, Option("--html", "-o", metavar="FILE")] = Path("report.html"),
) -> None:
    """Merge runs, from one machine or several, into one web page."""
    from opgauge.bench.results import BenchReport
    from opgauge.cases.loading import read_json
    from opgauge.reports.destinations import Destination, Destinations
    from opgauge.reports.formats import BENCH_HTML, HTML
    from opgauge.reports.html import bench_page, page
    from opgauge.results import RunReport

    verified: dict[str, RunReport] = {}
    timed: dict[str, BenchReport] = {}
    stale: list[Destinations[Any]] = [verify_files(html=html), bench_files(None, html)]
    try:
        for path in runs:
            with located(str(path)):
                if isinstance(document := read_json(path), dict) and "software" in document:
                    timed[str(path)] = BenchReport.of(document)
                else:
                    verified[str(path)] = RunReport.of(document)
        if verified and timed:
            raise InvalidInput(
                f"{min(verified)} is from `verify` and {min(timed)} from `bench`; "
                "make a page of each kind"
            )
        del stale[0 if timed else 1]  # A page of the other kind is refused, and stays as it is.
        destination = Destination("--html", html, BENCH_HTML if timed else HTML)
        destination.write(bench_page(timed) if timed else page(verified))
    except BaseException as error:
        for each in stale:
            each.withdraw(why_stopped(error))
        raise
    if not destination.is_stream:
        print(printable(f"wrote {html}"))
