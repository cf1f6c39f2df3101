"""Results as they arrive: a progress bar on a terminal, and a line for each in a log."""

from collections import Counter
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from opgauge.reports.text import explanation, printable
from opgauge.results import Result, RunReport

_STYLES = {
    "pass": "green",
    "fail": "bold red",
    "error": "bold magenta",
    "skip": "yellow",
    "inapplicable": "cyan",
    "expected failure": "yellow",
    "unexpected pass": "bold yellow",
}


class Terminal:
    def __init__(self) -> None:
        self.console = Console(soft_wrap=True, markup=False, emoji=False, highlight=False)

    def follow(self, results: Iterable[Result], total: int) -> Iterator[Result]:
        """Show each result, and pass it on."""
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        label = TextColumn("{task.description}", markup=False)
        interactive = self.console.is_terminal
        progress = Progress(
            *columns, label, console=self.console, transient=True, disable=not interactive
        )
        with progress:
            task = progress.add_task("", total=total)
            for result in results:
                lines = explanation(result)
                # In a long run on a terminal, what needs no attention only moves the bar.
                if (lines and result.status != "inapplicable") or total < 50 or not interactive:
                    self._show(result, lines)
                progress.update(task, advance=1, description=_title(result))
                yield result

    def summarize(self, report: RunReport, seconds: float) -> None:
        self.console.print()
        for backend, device in report.devices.items():
            counts = Counter(each.outcome for each in report.results if each.backend == backend)
            parts = [Text(f"{counts[s]} {s}", style) for s, style in _STYLES.items() if counts[s]]
            heading = Text(printable(f"{backend} on {device}: "))
            self.console.print(heading + Text(", ").join(parts))
        self.console.print(f"profile {report.profile}, {seconds:.1f} s")

    def _show(self, result: Result, lines: list[str]) -> None:
        status = Text(f"{result.outcome:<12}", _STYLES[result.outcome])
        self.console.print(Text.assemble(status, " ", _title(result)))
        for line in lines:
            self.console.print(f"    {printable(line)}")


def _title(result: Result) -> str:
    return printable(f"{result.title} [{result.backend}]")
