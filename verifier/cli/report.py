"""`opgauge report`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from opgauge.cli.verify import verify_files
from opgauge.reports.text import printable, why_stopped


def report(
    runs: Annotated[list[Path], Argument(metavar="JSON...", help="Files from `verify --json`.")],
    html: Annotated[Path, Option("--html", "-o", metavar="FILE")] = Path("report.html"),
) -> None:
    """Merge runs, from one machine or several, into one web page."""
    from opgauge.reports.destinations import Destination
    from opgauge.reports.formats import HTML
    from opgauge.reports.html import page
    from opgauge.results import RunReport

    destination = Destination("--html", html, HTML)
    destination.check()
    try:
        destination.write(page([RunReport.read(path) for path in runs]))
    except BaseException as error:
        verify_files(html=html).withdraw(why_stopped(error))
        raise
    if not destination.is_stream:
        print(printable(f"wrote {html}"))
