"""A run on a terminal or in a log: its progress, and then its summary."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from opgauge.reports.causes import group_failures
from opgauge.reports.coverage import coverage
from opgauge.reports.summary import closing_lines, coverage_lines, failure_lines
from opgauge.reports.text import printable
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
# A log gets a line after each quarter of a run, unless the last one is this fresh.
_LOG_PARTS = 4
_LOG_SECONDS = 10


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with 1, which here means that a kernel failed."""
        raise BrokenPipeError


class Terminal:
    def __init__(self, file: TextIO, verbose: bool) -> None:
        self.console = _Console(
            file=file, soft_wrap=True, markup=False, emoji=False, highlight=False
        )
        self.verbose = verbose
        self._start = self._last_logged = time.monotonic()

    def follow(self, results: Iterable[Result], total: int) -> Iterator[Result]:
        """Pass each result on, and show how far the run is."""
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        label = TextColumn("{task.description}", markup=False)
        is_log, bad = not self.console.is_terminal, 0
        bar = Progress(*columns, label, console=self.console, transient=True)
        with nullcontext() if is_log else bar:
            task = bar.add_task("", total=total)
            for done, result in enumerate(results, 1):
                yield result  # First, so that it is on record even if nothing can be printed.
                bad += result.is_bad
                failing = f"{bad:,} failing " if bad else ""
                bar.update(task, advance=1, description=failing + _title(result))
                if self.verbose:
                    self._show(result)
                elif is_log and done < total and done * _LOG_PARTS % total < _LOG_PARTS:
                    self._log(f"{done:,} of {total:,} done, {bad:,} failing")

    def summarize(self, report: RunReport) -> None:
        if self.verbose:
            self.console.print()
        for line in failure_lines(group_failures(report.results), self.verbose):
            self.console.print(printable(line), style=None if line.startswith(" ") else "bold red")
        for backend, device in report.devices.items():
            results = report.results_of(backend)
            counts = Counter(result.outcome for result in results)
            parts = [Text(f"{counts[s]} {s}", style) for s, style in _STYLES.items() if counts[s]]
            self.console.print(Text(printable(f"{backend} on {device}: ")) + Text(", ").join(parts))
            for line in coverage_lines(coverage(results), self.verbose):
                self.console.print(f"    {printable(line)}")
        for line in closing_lines(report):
            self.console.print(printable(line))
        self.console.print(f"{report.precision}, {time.monotonic() - self._start:.1f} s")

    def _log(self, line: str) -> None:
        if time.monotonic() - self._last_logged >= _LOG_SECONDS:
            self._last_logged = time.monotonic()
            self.console.print(line)

    def _show(self, result: Result) -> None:
        status = Text(f"{result.outcome:<12}", _STYLES[result.outcome])
        reason = printable(result.reason.partition("\n")[0])
        self.console.print(Text.assemble(status, " ", _title(result), reason and f": {reason}"))


def _title(result: Result) -> str:
    return printable(f"{result.title} [{result.backend}]")
