"""Benchmarks side by side. Pure functions, for any report to render."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import NamedTuple, TypeAlias

from opgauge.bench.results import BenchReport, Measurement
from opgauge.reports.columns import Column, aligned
from opgauge.reports.text import counted

Row: TypeAlias = dict[int, Measurement]


class Ratio(NamedTuple):
    speed: float
    """The first column's time over this one's."""
    is_within_spread: bool = False

    def __str__(self) -> str:
        words = (
            f"{self.speed:,.2f}x as fast" if self.speed >= 1 else f"{1 / self.speed:,.2f}x as slow"
        )
        return words + ", within the spread" * self.is_within_spread


@dataclass(frozen=True)
class SideBySide:
    """Each column is compared with the first."""

    columns: Sequence[Column[BenchReport]]
    rows: list[Row]

    @classmethod
    def of(cls, columns: Sequence[Column[BenchReport]]) -> "SideBySide":
        by_column = [[m for m in c.report.results if m.backend == c.backend] for c in columns]
        return cls(columns, aligned(by_column))

    def ratio(self, row: Row, column: int) -> Ratio | None:
        first, other = row.get(0), row.get(column)
        if not (column and first and other and first.microseconds and other.microseconds):
            return None
        reach = (first.microseconds * (first.spread or 0)) + other.microseconds * (
            other.spread or 0
        )
        is_close = abs(first.microseconds - other.microseconds) < reach / 2
        return Ratio(first.microseconds / other.microseconds, is_close)

    def overall(self, column: int) -> str | None:
        speeds = [ratio.speed for row in self.rows if (ratio := self.ratio(row, column))]
        if not speeds:
            return None
        mean, cases = Ratio(geometric_mean(speeds)), counted(len(speeds), "case")
        return f"{mean} as {self.columns[0].label}, by the geometric mean of {cases}"

    def lines(self) -> Iterator[str]:
        for number, column in enumerate(self.columns):
            if overall := self.overall(number):
                yield f"{column.label} is {overall}"
                for row in self.rows:
                    if ratio := self.ratio(row, number):
                        yield f"  {row[number].label}: {ratio}"
