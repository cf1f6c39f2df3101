"""The command line. Commands import their machinery when they run, so that `--help` is quick."""

import io
import sys
from typing import Any

import typer

from opgauge.cli.audit import audit
from opgauge.cli.bench import bench, bench_files
from opgauge.cli.devices import devices
from opgauge.cli.endings import guarded, interrupt_on_termination, stop, withdrawing
from opgauge.cli.explain import explain
from opgauge.cli.export import export
from opgauge.cli.fuzz import fuzz
from opgauge.cli.new import new
from opgauge.cli.options import Choosing
from opgauge.cli.regen import regen
from opgauge.cli.report import report
from opgauge.cli.verify import verify, verify_files

_STYLE: dict[str, Any] = {
    "add_completion": False,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "context_settings": {"help_option_names": ["-h", "--help"], "max_content_width": 100},
}
_CLASSES: dict[object, Any] = {verify: withdrawing(verify_files), bench: withdrawing(bench_files)}

app = typer.Typer(
    help="Verify ML operator kernels against derived error bounds.", no_args_is_help=True, **_STYLE
)
for command in (verify, new, explain, regen, fuzz, audit, bench, export, report, devices):
    app.command(cls=_CLASSES.get(command, Choosing))(guarded(command))


def main() -> None:
    _run(app)


def verify_main() -> None:
    alone = typer.Typer(**_STYLE)
    alone.command(cls=_CLASSES[verify], context_settings=_STYLE["context_settings"])(
        guarded(verify)
    )
    _run(alone)


def _run(program: typer.Typer) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    interrupt_on_termination()
    try:
        program()
    except (Exception, KeyboardInterrupt) as error:  # From an option, before any command runs.
        stop(error)
