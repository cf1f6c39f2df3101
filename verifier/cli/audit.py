"""`opgauge audit`"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from opgauge.cli import options
from opgauge.cli.options import complain
from opgauge.reports.text import printable
from opgauge.spec.errors import InvalidInput

if TYPE_CHECKING:
    from opgauge.planted.audit import Audit


def audit(
    paths: options.Paths = None,
    op: options.Op = None,
    keyword: options.Keyword = None,
    suite: options.Suites = None,
    dtype: options.Dtypes = None,
    attr: options.Attrs = None,
    dim: options.Dims = None,
    max_size: options.MaxSize = "4GiB",  # type: ignore[assignment]
    plugin: options.Plugins = None,
) -> None:
    """Show which planted bugs a set of cases catches, and how its tolerances compare."""
    from opgauge.cases.case import Case
    from opgauge.cases.selection import Selection
    from opgauge.cases.steering import Steering
    from opgauge.planted.audit import audit as run_audit
    from opgauge.reference.ops.op import op_of

    steering = Steering.parse(dtype, attr, dim)
    loaded = Selection(
        paths or (), op, keyword, None, max_size, suite or (), steering=steering
    ).load()
    cases = [case for case in loaded.cases if isinstance(case, Case)]
    left_out = [
        f"{c.name} is left out: {c.reason}" for c in loaded.cases if not isinstance(c, Case)
    ]
    for warning in loaded.warnings + left_out:
        complain("warning", warning)
    if not cases:
        raise InvalidInput("there is no case to audit")
    for each in dict.fromkeys(op_of(case.call) for case in cases):
        found = run_audit(each, [case for case in cases if case.call.op == each])
        print(*map(printable, _lines(found)), "", sep="\n", flush=True)


def _lines(found: "Audit") -> Iterator[str]:
    total = len(found.caught) + len(found.survivors)
    yield f"{found.op.id}: {len(found.caught)} of {total} planted bugs caught"
    ratios = sorted(found.looseness.items(), key=lambda item: -item[1])
    sections = {
        "caught": [f"{bug.name}: by {case}" for bug, case in found.caught.items()],
        "survived": [
            f"{bug.name}: " + (f"{case} would catch it" if case else "no edge case catches it")
            for bug, case in found.survivors.items()
        ],
        "not credited, because they reject a correct kernel": [
            f"{case}: rejects {control.name}" for case, control in found.too_strict.items()
        ],
        "vacuous": [f"{case}: {reason}" for case, reason in found.vacuous.items()],
        "tolerance looser than the derived bound (median)": [
            f"{case}: {ratio:.3g}x" for case, ratio in ratios if ratio >= 1
        ],
        "tolerance tighter than the derived bound, so a correct kernel may fail (median)": [
            f"{case}: {ratio:.2g}x" for case, ratio in ratios if ratio < 1
        ],
    }
    for heading, lines in sections.items():
        if lines:
            yield f"  {heading}:"
            yield from (f"    {line}" for line in lines)
