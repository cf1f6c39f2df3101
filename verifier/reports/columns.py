"""Setting backends side by side, from one run or several, under labels that tell them apart."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from opgauge.reports.summary import inputs_of
from opgauge.results import Report, Result

Kind = TypeVar("Kind", bound=Report)
Entry = TypeVar("Entry", bound=Result)


@dataclass(frozen=True)
class Column(Generic[Kind]):
    """One backend of one run."""

    run: str
    """The name of the run's file."""
    report: Kind
    backend: str
    label: str

    @property
    def device(self) -> str:
        return self.report.devices.get(self.backend, "")


def columns_of(runs: Mapping[str, Kind]) -> list[Column[Kind]]:
    """A backend in several runs is labelled by the settings that differ, or else by its file."""
    found = [
        (run, report, backend)
        for run, report in runs.items()
        for backend in dict.fromkeys([*report.devices, *(each.backend for each in report.results)])
    ]
    labels = [
        _label(backend, report, [other for _, other, name in found if name == backend])
        for _, report, backend in found
    ]
    return [
        Column(run, report, backend, label if labels.count(label) == 1 else f"{label} ({run})")
        for (run, report, backend), label in zip(found, labels, strict=True)
    ]


def aligned(columns: Sequence[Sequence[Entry]]) -> list[dict[int, Entry]]:
    """A row for each case, with its results by the number of their column."""
    rows: dict[tuple[Hashable, int], dict[int, Entry]] = {}
    # Reports from the first release have no inputs, so their cases can be told only by name.
    by_inputs = all(any(each.shapes for each in results) for results in columns if results)
    for number, results in enumerate(columns):
        repeats: Counter[Hashable] = Counter()  # Two files may each have a case of one name.
        for result in results:
            case = result.op, result.label, by_inputs and inputs_of(result)
            repeats[case] += 1
            rows.setdefault((case, repeats[case]), {})[number] = result
    return list(rows.values())


def _label(backend: str, report: Report, rivals: Sequence[Report]) -> str:
    differing = (
        f"{name} {value}"
        for name, value in report.settings.items()
        if any(other.settings[name] != value for other in rivals)
    )
    return ", ".join([backend, *differing])
