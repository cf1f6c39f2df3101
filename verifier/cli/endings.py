"""How a command ends, so that the exit status is 0 only when it says so itself."""

import os
import signal
import sys
from argparse import ArgumentError, ArgumentParser
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from typer import Exit
from typer.core import TyperCommand

from opgauge.cli.options import Choosing, complain
from opgauge.reports.text import why_stopped

if TYPE_CHECKING:
    from opgauge.reports.destinations import Destinations
    from opgauge.results import Report

_NO_VERDICT = 2
_SIGNALLED = 128
"""Plus the signal's number, as a shell reports it."""
_SIGPIPE = 13


def conclude(report: "Report") -> None:
    """Return only if the run is green. One that gets here cut off was stopped on request."""
    from opgauge.reports.coverage import objections

    for objection in (found := objections(report)):
        complain(*(("note", report.cut_off) if report.cut_off else ("error", objection)))
    if any(result.is_bad for result in report.results):
        raise Exit(1)
    if found:
        raise Exit(_NO_VERDICT)


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Whatever stops `command` gives a message, and a status that is not a verdict."""

    @wraps(command)
    def run(**options: Any) -> None:
        try:
            command(**options)
            sys.stdout.flush()
        except Exit:
            raise
        except BaseException as error:
            stop(error)

    return run


def stop(error: BaseException) -> NoReturn:
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again as it exits, and change the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if isinstance(error, BrokenPipeError):
        sys.exit(_SIGNALLED + _SIGPIPE)
    with suppress(OSError):
        complain("error", why_stopped(error))
    if isinstance(error, KeyboardInterrupt):
        sys.exit(_SIGNALLED + (error.args[0] if error.args else signal.SIGINT))
    sys.exit(_NO_VERDICT)


def interrupt_on_termination() -> None:
    """Treat a request to end like Ctrl-C, so that reports are written and workers stopped."""

    def interrupt(number: int, _: object) -> None:
        raise KeyboardInterrupt(signal.Signals(number))

    for each in signal.Signals:
        if each.name in ("SIGTERM", "SIGHUP") and signal.getsignal(each) is signal.SIG_DFL:
            signal.signal(each, interrupt)


def withdrawing(destinations: Callable[..., "Destinations[Any]"]) -> type[TyperCommand]:
    """A kind of command whose old reports do not outlive a mistake in its options either."""

    class Command(Choosing):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            try:
                return super().parse_args(ctx, list(args))
            except Exit:  # After --help.
                raise
            except Exception as error:
                parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
                for option in self.params:
                    if option.name in ("json", "junit", "html"):
                        parser.add_argument(*option.opts, type=Path, nargs="?")
                with suppress(ArgumentError):
                    destinations(**vars(parser.parse_known_args(args)[0])).withdraw(str(error))
                raise

    return Command
