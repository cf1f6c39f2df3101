"""`opgauge regen`"""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from opgauge.cli import options
from opgauge.cli.options import complain
from opgauge.reports.text import printable


def regen(
    paths: Annotated[
        list[Path],
        Argument(metavar="PATH...", help="Fixture files, or folders of test.json files."),
    ],
    op: options.Op = None,
    check: Annotated[
        bool, Option("--check", help="Write nothing, and exit with 1 on drift.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Replace values and tolerances from other sources too.")
    ] = False,
    max_values: Annotated[
        int, Option(min=0, metavar="N", help="Larger outputs get tolerances and no values.")
    ] = 1024,
    max_size: options.MaxSize = "4GiB",  # type: ignore[assignment]
    plugin: options.Plugins = None,
) -> None:
    """Fill in and refresh each output's dtype, shape, expected values and tolerances, in place."""
    from opgauge.cases.finding import files
    from opgauge.files import replace_file
    from opgauge.reference.ops.registry import find
    from opgauge.regen.fixture import Options, regenerate

    settings = Options(find(op) if op else None, force, max_values, max_size)
    outcomes = {path: regenerate(path, path in paths, settings) for path in files(paths)}
    unwritten = False
    for path, outcome in outcomes.items():
        if outcome.changed and not check:
            try:
                replace_file(path, outcome.contents, only_if=outcome.original)
            except OSError as error:
                complain("error", f"{path} is unchanged by regen: {error.strerror}")
                unwritten = True
                continue
        verb = "would change" if check else "changed"
        state = f"{verb} {_some(outcome.changed)}" if outcome.changed else "up to date"
        print(printable(f"{path}: {state}"))
        by_remark = defaultdict(list)
        for case, remark in dict.fromkeys(outcome.remarks):
            by_remark[remark].append(case)
        for remark, cases in by_remark.items():
            print(printable(f"    {_some(cases)}: {remark}"))
    if unwritten:
        raise Exit(2)
    if any(each.contradicted or (check and each.changed) for each in outcomes.values()):
        raise Exit(1)


def _some(cases: list[str]) -> str:
    return ", ".join(cases[:3]) + (f" and {len(cases) - 3} more" if cases[3:] else "")
