"""What a benchmark found. These models are its JSON report."""

from typing import Any

from opgauge.results import Report, Result


class Measurement(Result):
    """A verdict and, after a pass, the time of one run."""

    tunables: dict[str, Any] = {}
    method: str | None = None
    microseconds: float | None = None
    """The median over the samples."""
    spread: float | None = None
    """Their interquartile range, as a share of the median."""
    gigabytes_per_second: float | None = None
    gflops: float | None = None
    copy_gigabytes_per_second: float | None = None
    """Of a plain copy that moves as many bytes, in the same run."""
    share_of_copy: float | None = None
    best: bool = False
    """The fastest of several settings of the tunables."""

    @property
    def label(self) -> str:
        return " ".join([self.title, *(f"{name}={value}" for name, value in self.tunables.items())])

    @property
    def time(self) -> str:
        return f"{self.microseconds:,.1f} us"

    @property
    def remarks(self) -> list[str]:
        """What follows the time."""
        parts = [f"IQR {self.spread:.1%}"] if self.spread is not None else []
        parts += [f"{self.gigabytes_per_second:,.1f} GB/s"] if self.gigabytes_per_second else []
        parts += [f"{self.share_of_copy:.0%} of a copy"] if self.share_of_copy else []
        parts += [f"{self.gflops:,.1f} GFLOP/s"] if self.gflops else []
        return parts + ["best"] * self.best

    @property
    def figures(self) -> str:
        return self.status if self.microseconds is None else ", ".join([self.time, *self.remarks])


class BenchReport(Report):
    command = "bench"
    software: list[str]
    """The backends whose adapter runs on the CPU, so that their times say nothing of a GPU."""
    results: list[Measurement] = []
