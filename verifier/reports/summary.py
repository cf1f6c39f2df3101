"""The lines that end a run: its failures by cause, and what it covered."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from opgauge.reports.causes import Group
from opgauge.reports.coverage import Coverage, commonest
from opgauge.reports.text import counted, explanation
from opgauge.results import Result, RunReport, Sanitized

# With these, the end of a run fits a tall terminal however much went wrong.
_LINES_OF_GROUPS = 36
_MOST_HEADLINES = 4
_MOST_REASONS = 4
_MOST_VALUES = 8
_MOST_VALUES_OF_MANY_OPS = 3
_MOST_ATTRIBUTES = 12
_LONGEST_HEADLINE = 100
_QUOTED_EXPRESSION = re.compile(r"""in (['"]).*?\1: """)


def headline(group: Group, label: str | None = None) -> str:
    """`label` stands for the backend's name."""
    first = group.results[0]
    count = counted(len(group.results), "error" if first.status == "error" else "failure")
    # Anything but wrong values is told by its reason, which follows in full.
    is_told = first.status == "error" or not group.cause.startswith(f"{first.op_name} ")
    cause = group.cause.partition(": ")[0] if is_told else group.cause
    if cause.endswith(".toml"):  # Every mistake in a launch file starts with its name.
        cause = _QUOTED_EXPRESSION.sub("", group.smallest.reason.partition("\n")[0])
    return f"{count} on {label or first.backend}: {_clipped(cause)}"


def inputs_of(result: Result) -> str:
    shapes = ", ".join(f"{name}{shape}" for name, shape in result.shapes.items())
    return " ".join(filter(None, [result.dtype, shapes]))


def attribute(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def failure_lines(groups: Sequence[Group], every: bool) -> Iterator[str]:
    """Each group's smallest case. Unless `every` is set, only the largest groups are shown."""
    shown = room = 0
    for group in groups:
        smallest = group.smallest
        lines = [f"smallest: {smallest.title}, {inputs_of(smallest)}", *explanation(smallest)]
        block = [headline(group), *(f"    {line}" for line in group.remarks + lines), ""]
        room += len(block)
        if shown and room > _LINES_OF_GROUPS and not every:
            break
        shown += 1
        yield from block
    if rest := groups[shown:]:
        for group in rest[:_MOST_HEADLINES]:
            yield f"{headline(group)}, such as {group.smallest.title}"
        cases = counted(sum(len(group.results) for group in rest), "case")
        yield f"-v shows {counted(len(rest), 'more group')} in full, with {cases}"
        yield ""


def coverage_lines(covered: Coverage, every: bool) -> Iterator[str]:
    many = len(covered.ops) > 1
    if covered.ops:
        dtypes = f" in {_tally(covered.dtypes)}" if covered.dtypes else ""
        yield f"judged: {f'{len(covered.ops)} ops' if many else covered.ops[0]}{dtypes}"
    if covered.dtypes:  # Reports from the first release have none of this.
        yield f"layouts: {_tally(covered.layouts)}"
        if covered.conversions:
            yield f"conversions: {_tally(covered.conversions, '; ')}"
        most = _MOST_VALUES_OF_MANY_OPS if many else _MOST_VALUES
        attrs = [
            f"{name} {_values(values, len(values) if every else most)}"
            for name, values in covered.attrs.items()
        ]
        if many and not every and len(attrs) > _MOST_ATTRIBUTES:
            attrs[_MOST_ATTRIBUTES:] = [f"and {len(attrs) - _MOST_ATTRIBUTES} more"]
        if attrs:
            yield f"attributes: {'; '.join(attrs)}"
        sizes = (
            counted(size, measure.removesuffix("s")) for measure, size in covered.largest.items()
        )
        yield f"largest inputs: {', '.join(sizes)}"
    reasons = commonest(covered.not_judged, len(covered.not_judged) if every else _MOST_REASONS)
    for reason, count in reasons:
        yield f"not judged ({count:,}): {reason}"
    for caveat, results in covered.caveats.items():
        example = f"{'such as ' if len(results) > 1 else ''}{results[0].title}"
        yield f"passed with a note ({len(results):,}): {caveat}; {example}"


def closing_lines(report: RunReport) -> Iterator[str]:
    """What concerns the whole run, and no one backend."""
    if report.sanitized:
        yield from sanitizer_lines(report.sanitized)
    if unmatched := report.unmatched_failures:
        entries = counted(len(unmatched), "expected failure")
        yield f"no judged case matches {entries}: {', '.join(unmatched)}"
    if report.sampled:
        yield "Only a sample of the generated cases ran. --op NAME --suite edge runs more."


def sanitizer_lines(sanitized: Sanitized) -> Iterator[str]:
    yield f"sanitized {counted(sanitized.cases, 'case')}"
    for reason, count in commonest(Counter(sanitized.refusals), _MOST_REASONS):
        yield f"    not sanitized ({count:,}): {reason}"
    if sanitized.missed_routes:
        missed = counted(sanitized.missed_routes, "other set")
        yield f"    not sanitized: {missed} of macros, constants or passes that the adapter ran"
    yield from (f"    note: {each}" for each in sanitized.notes)
    by_file: dict[str, list[int]] = defaultdict(list)
    for file, _, line in (place.rpartition(":") for place in sanitized.unreached):
        by_file[file].append(int(line))
    for file, lines in by_file.items():
        runs = groupby(enumerate(sorted(lines)), lambda pair: pair[1] - pair[0])
        spans = ([line for _, line in run] for _, run in runs)
        spelt = (f"{span[0]}-{span[-1]}" if span[1:] else f"{span[0]}" for span in spans)
        yield f"    no sanitized case ran {file}:{', '.join(spelt)}"


def _tally(counts: Counter[str], separator: str = ", ") -> str:
    return separator.join(f"{name} ({count:,})" for name, count in counts.most_common())


def _values(values: list[Any], most: int) -> str:
    are_numbers = all(isinstance(value, int | float) for value in values)
    ordered = sorted(values) if are_numbers else values
    spelt = [*map(attribute, ordered)]
    if len(values) <= most:
        return ", ".join(spelt)
    return f"({len(values)} values{f', {spelt[0]} to {spelt[-1]}' if are_numbers else ''})"


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_HEADLINE else f"{text[:_LONGEST_HEADLINE]}..."
