"""`opgauge explain`"""

import sys
from typing import Annotated

from typer import Argument, Option

from opgauge.cli import options
from opgauge.cli.options import AccumulateName, ProfileName
from opgauge.spec.errors import InvalidInput


def explain(
    op: Annotated[
        str | None, Argument(metavar="[OP]", help="With none, the ops are listed.")
    ] = None,
    paths: options.Paths = None,
    case: Annotated[
        str | None, Option("--case", metavar="NAME", help="Explain an element of this case.")
    ] = None,
    index: Annotated[
        str | None, Option(metavar="I", help="Flat, as 19, or by axis, as 1,1,3. Default: 0.")
    ] = None,
    output: Annotated[str | None, Option(metavar="NAME", help="Default: the first output.")] = None,
    backward: options.Backward = False,
    dim: options.Dims = None,
    profile: options.ProfileChoice = ProfileName.PLATFORM,
    accumulate: options.Accumulate = AccumulateName.FLOAT32,
    max_size: options.MaxSize = "4GiB",  # type: ignore[assignment]
    plugin: options.Plugins = None,
) -> None:
    """Show what an op means, or one element's exact value and what its bound is made of."""
    from opgauge.cases.case import Case
    from opgauge.cases.selection import Selection
    from opgauge.cases.steering import Steering
    from opgauge.functions.finding import find_op
    from opgauge.judge.judge import Judge, Rules
    from opgauge.manual.element import explain_element, flat_index
    from opgauge.manual.imported import imported_page
    from opgauge.manual.page import op_page
    from opgauge.reference.importers.imported import Imported
    from opgauge.reference.numerics.profiles import profile_named
    from opgauge.reference.ops.registry import every_op

    chosen, steering = find_op(op, Steering.parse(dims=dim), backward, max_size)
    if chosen is None:
        print(*(each.id for each in every_op()), sep="\n")
    elif case is None:
        if paths or index or output:
            raise InvalidInput("name the case to explain with --case")
        _show(imported_page(chosen, steering) if isinstance(chosen, Imported) else op_page(chosen))
    else:
        suites = [] if paths else ["fixtures", "edge", "extreme"]
        found = (
            Selection(paths or (), chosen, None, case, max_size, suites, steering=steering)
            .load()
            .cases[0]
        )
        if not isinstance(found, Case):
            raise InvalidInput(f"case {case!r}: {found.reason}")
        [name] = found.call.op.name_outputs({output or next(iter(found.call.outputs)): None})
        if name not in found.call.outputs:
            raise InvalidInput(f"case {case!r} does not ask for {name}")
        flat = flat_index(index or "0", found.call.outputs[name].shape)
        judge = Judge(
            found.call, found.make_inputs(), rules=Rules(profile_named(profile, accumulate))
        )
        print(*explain_element(judge, name, flat), sep="\n")


def _show(markdown: str) -> None:
    from rich.console import Console
    from rich.markdown import Markdown

    if sys.stdout.isatty():
        Console().print(Markdown(markdown))
    else:
        print(markdown, end="")
