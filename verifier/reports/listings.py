"""The shaders that a page lists, and the sanitizer's findings at their lines."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from opgauge.backends.inspection import Finding
from opgauge.reports.text import explanation, printable
from opgauge.results import Result, RunReport


class Listings:
    """`files` and `findings` are data for the page, and refer to each other by position."""

    def __init__(self, runs: Mapping[str, RunReport]) -> None:
        self.files: list[dict[str, Any]] = []
        self.findings: list[dict[str, Any]] = []
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)
        """Of each run's findings, by their titles."""
        for run, report in runs.items():
            self._add(run, report, f" ({run})" if len(runs) > 1 else "")

    def quoted_in(self, run: str, lines: list[str]) -> list[int]:
        """An adapter's failure quotes the finding that explains it, though it has none itself."""
        text = "\n".join(lines)
        return [number for title, number in self._numbers[run].items() if f"{title}: " in text]

    def _add(self, run: str, report: RunReport, suffix: str) -> None:
        if not report.sanitized:
            return
        files = {each.path: each for each in report.sanitized.files}
        marked: dict[str, int] = {}

        def located(places: Iterable[str]) -> list[tuple[int, int]]:
            """A file is listed from when something is first found in it."""
            found = []
            for path, _, line in (place.rpartition(":") for place in dict.fromkeys(places)):
                if path in files and line.isdecimal():
                    found.append(
                        (marked.setdefault(path, len(self.files) + len(marked)), int(line))
                    )
            return found

        for finding in [*_told(report.results), *report.sanitized.notes]:
            if finding.title not in self._numbers[run] and (places := located(finding.places)):
                self._numbers[run][finding.title] = len(self.findings)
                self.findings.append(
                    {
                        "weight": finding.weight,
                        "kind": printable(finding.kind),
                        "detail": printable(finding.detail),
                        "places": places,
                    }
                )
        unreached = located(report.sanitized.unreached)
        for path, number in marked.items():
            lines = files[path].text.removesuffix("\n").split("\n")
            self.files.append(
                {
                    "name": printable(path + suffix),
                    "printedBy": printable(files[path].printed_by or ""),
                    "lines": [printable(each.expandtabs(4)) for each in lines],
                    "unreached": [line for file, line in unreached if file == number],
                }
            )


def _told(results: Iterable[Result]) -> Iterable[Finding]:
    """Those that explanations give, with the smallest case's first."""
    for result in sorted((each for each in results if each.findings), key=lambda r: r.elements):
        text = "\n".join(explanation(result))
        yield from (each for each in result.findings if str(each) in text)
