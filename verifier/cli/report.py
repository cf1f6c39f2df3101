"""`opgauge report`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def report(
    runs: Annotated[list[Path], Argument(metavar="JSON...", help="Files from `verify --json`.")],
    html: Annotated[Path, Option("--html", "-o", metavar="FILE")] = Path("report.html"),
) -> None:
    """Merge runs, from one machine or several, into one web page."""
    from opgauge.reports.html import page
    from opgauge.results import RunReport

    contents = page([RunReport.read(path) for path in runs])
    html.parent.mkdir(parents=True, exist_ok=True)
    html.write_text(contents, encoding="utf-8")
    print(f"wrote {html}")
