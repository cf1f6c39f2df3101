"""`opgauge export`"""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Option

from opgauge.cli import options
from opgauge.cli.options import AccumulateName, ProfileName, complain
from opgauge.reports.text import printable
from opgauge.spec.errors import InvalidInput


def export(
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder to write to.")],
    paths: options.Paths = None,
    op: options.Op = None,
    backward: options.Backward = False,
    keyword: options.Keyword = None,
    case: options.CaseNames = None,
    suite: options.Suites = None,
    when: options.When = None,
    dtype: options.Dtypes = None,
    attr: options.Attrs = None,
    dim: options.Dims = None,
    profile: options.ProfileChoice = ProfileName.PORTABLE,
    accumulate: options.Accumulate = AccumulateName.FLOAT32,
    max_size: options.MaxSize = "4GiB",  # type: ignore[assignment]
    plugin: options.Plugins = None,
) -> None:
    """Write each case's inputs, expected values and bounds as safetensors."""
    from opgauge.backends.stored import CaseFiles
    from opgauge.cases.case import Case
    from opgauge.cases.export import export_case
    from opgauge.cases.selection import Selection
    from opgauge.cases.steering import Steering
    from opgauge.functions.finding import find_op
    from opgauge.judge.judge import Rules
    from opgauge.reference.numerics.profiles import profile_named
    from opgauge.spec.formats import Conversions

    found, steering = find_op(op, Steering.parse(dtype, attr, dim, when), backward, max_size)
    loaded = Selection(
        paths or (), found, keyword, case or (), max_size, suite or (), steering=steering
    ).load()
    for warning in loaded.warnings:
        complain("warning", warning)
    cases = []
    for each in loaded.cases:
        if not isinstance(each, Case):
            complain("warning", f"{each.name} is left out: {each.reason}")
        elif each.meets(when):
            cases.append(each)
    if not cases:
        raise InvalidInput("there is no case to export")
    [((op_id, name), count)] = Counter((each.op_id, each.name) for each in cases).most_common(1)
    if count > 1:
        raise InvalidInput(f"{count} files have a case {op_id}/{name}; export them separately")
    # An export may be run anywhere, so nothing is known of its platform.
    files, rules = CaseFiles(out), Rules(profile_named(profile, accumulate).on(Conversions()))
    for each in cases:
        export_case(each, path := files.place(each.call), rules)
        print(printable(str(path)))
