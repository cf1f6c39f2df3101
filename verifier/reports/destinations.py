"""Keeping report files true. They replace only reports, and never show an earlier run."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TextIO, TypeVar

from opgauge.files import replace_file
from opgauge.reports.formats import Format
from opgauge.reports.text import why_stopped
from opgauge.results import Report
from opgauge.spec.errors import InvalidInput

Kind = TypeVar("Kind", bound=Report)

_UNFINISHED = "it is still running, or it was killed or could not write its results"


@dataclass(frozen=True)
class Destination:
    option: str
    path: Path
    format: Format

    @property
    def is_stdout(self) -> bool:
        """Even if that is redirected to a file, which must then not be replaced."""
        with suppress(OSError):
            is_same = os.path.samestat(self.path.stat(), os.fstat(sys.stdout.fileno()))
            return is_same and not self.path.samefile(os.devnull)
        return False

    @property
    def is_stream(self) -> bool:
        return self.is_stdout or self.path.is_char_device() or self.path.is_fifo()

    def shares_a_file_with(self, other: "Destination") -> bool:
        if self.path.exists() and other.path.exists():
            return self.path.samefile(other.path) and not self.is_stream
        return os.path.realpath(self.path) == os.path.realpath(other.path)

    def check(self) -> None:
        path = self.path
        if self.is_stream or not path.exists():
            return
        if not path.is_file() or (path.stat().st_size and not self.format.recognises(path)):
            raise InvalidInput(
                f"{self.option} would replace {path}, which is not {self.format.name}; "
                "name another file to write the report to"
            )

    def write(self, text: str) -> None:
        self.check()
        try:
            if self.is_stdout:
                sys.stdout.buffer.write(text.encode())
                sys.stdout.flush()
            elif self.is_stream:
                self.path.write_bytes(text.encode())
            else:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                replace_file(self.path, text.encode())
        except BrokenPipeError:
            raise
        except OSError as error:
            raise InvalidInput(f"cannot write {self.path}: {error.strerror}") from None


class Destinations(Generic[Kind]):
    """The files that a command's options name for one report."""

    def __init__(self, report: Kind, *options: tuple[str, Path | None, Format]) -> None:
        self.report = report
        self._all = [Destination(option, path, format) for option, path, format in options if path]

    @property
    def terminal(self) -> TextIO:
        """Where to print, so that a report on standard output has it to itself."""
        return sys.stderr if any(each.is_stdout for each in self._all) else sys.stdout

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Around a run that fills the report. However it ends, the files say what happened."""
        self._claim()
        try:
            yield
        except BaseException as error:
            self.report.cut_off = why_stopped(error)
            raise
        finally:
            self._write(self._all)

    def withdraw(self, why: str) -> None:
        """For a run that cannot start: see that no report of an earlier one passes for its own."""
        self.report.cut_off = why
        for each in self._all:
            with suppress(InvalidInput, OSError):
                if each.is_stream or not each.path.is_file() or self._rivals(each):
                    continue
                each.check()
                try:
                    each.write(each.format.render(self.report))
                except InvalidInput:  # A full disk, say.
                    each.path.resolve().unlink()

    def _claim(self) -> None:
        """Say first that the run is unfinished, since a killed process has no last word."""
        try:
            for each in self._all:
                for rival in self._rivals(each):
                    raise InvalidInput(f"{each.option} and {rival.option} both name {each.path}")
                each.check()
            self.report.cut_off = _UNFINISHED
            self._write([each for each in self._all if not each.is_stream])
        except BaseException as error:
            self.withdraw(why_stopped(error))
            raise
        self.report.cut_off = None

    def _rivals(self, one: Destination) -> list[Destination]:
        return [other for other in self._all if other is not one and one.shares_a_file_with(other)]

    def _write(self, destinations: list[Destination]) -> None:
        """One that cannot be written does not cost the others."""
        errors = []
        for each in destinations:
            try:
                each.write(each.format.render(self.report))
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]
