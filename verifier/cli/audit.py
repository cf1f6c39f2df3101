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
    when: options.When = None,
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
    from opgauge.functions.finding import find_op
    from opgauge.planted.audit import audit as run_audit
    from opgauge.reference.ops.op import op_of

    chosen, steering = find_op(op, Steering.parse(dtype, attr, dim, when), max_bytes=max_size)
    loaded = Selection(
        paths or (), chosen, keyword, (), max_size, suite or (), steering=steering
    ).load()
    cases = [case for case in loaded.cases if isinstance(case, Case) and case.meets(when)]
    left_out = [
        f"{c.name} is left out: {c.reason}" for c in loaded.cases if not isinstance(c, Case)
    ]
    for warning in loaded.warnings + left_out:
        complain("warning", warning)
    if not cases:
        raise InvalidInput("there is no case to audit")
    for each in dict.fromkeys(op_of(case.call) for case in cases):
        found = run_audit(each, [case for case in cases if case.call.op == each], steering)
        print(*map(printable, _lines(found)), "", sep="\n", flush=True)


def _lines(found: "Audit") -> Iterator[str]:
    for dtype, score in found.scores.items():
        total, remedies = len(score.caught) + len(score.survivors), found.remedies[dtype]
        yield f"{found.op.id} in {dtype}: {len(score.caught)} of {total} planted bugs caught"
        survived = [
            f"{bug.name}: {seen.reason}; "
            + (f"{remedies[bug]} would catch it" if bug in remedies else "no edge case catches it")
            for bug, seen in score.survivors.items()
        ]
        caught = [f"{bug.name}: by {case}" for bug, case in score.caught.items()]
        yield from _listed({"caught": caught, "survived": survived})
    ratios = sorted(found.looseness.items(), key=lambda item: -item[1])
    sections = {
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
    if any(sections.values()):
        yield f"{found.op.id}, cases to look at"
        yield from _listed(sections)


def _listed(sections: dict[str, list[str]]) -> Iterator[str]:
    for heading, lines in sections.items():
        if lines:
            yield f"  {heading}:"
            yield from (f"    {line}" for line in lines)
