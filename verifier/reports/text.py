"""The words that every report has for a result."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opgauge.results import OutputResult, Result


def printable(text: str) -> str:
    """Spell out control characters, which could drive a terminal and are illegal in XML."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def explanation(result: "Result") -> list[str]:
    lines = result.reason.splitlines()
    if result.expected_failure is not None:
        kind = (
            "unexpected pass; listed as failing" if result.status == "pass" else "expected failure"
        )
        lines.append(f"{kind}: {result.expected_failure}")
    lines += [line for output in result.outputs for line in details(output)]
    lines += [f"note: {note}" for note in result.notes]
    listed = {
        "unchecked outputs": result.unchecked,
        "unguarded buffers": result.unguarded,
        "ignored tunables": result.ignored_tunables,
    }
    lines += [f"{label}: {', '.join(names)}" for label, names in listed.items() if names]
    return lines + ([f"replay: {result.replay}"] if result.replay else [])


def details(output: "OutputResult") -> list[str]:
    """What there is to say about one output after its headline."""
    lines = []
    if worst := output.worst:
        lines.append(
            f"worst: {output.name}{worst.index} got {worst.got:.9g}, wanted {worst.wanted:.9g}, "
            f"allowed +/-{worst.allowed:.3g}"
            + (f" ({worst.excess:.3g} times that)" if worst.excess < float("inf") else "")
        )
        if output.stricter_than_op:
            lines.append("the derived bound holds, so the fixture is stricter than the op")
        lines.append(
            "worst-case also rejects it: no summation order or rounding explains this"
            if output.worst_case_rejects
            else "worst-case would not reject it"
        )
    if output.bias:
        lines.append(f"bias: {output.bias}")
    lines += [f"diagnosis: {line}" for line in output.diagnosis]
    if output.undecided:
        lines.append(f"{output.undecided:,} of {output.elements:,} undecided in {output.name}")
    return lines
