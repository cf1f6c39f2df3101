"""From judged outputs to a status, and to words."""

from collections.abc import Sequence

from opgauge.results import OutputResult, Status

_TESTS = {"derived": "the derived bound", "declared": "the declared tolerance"}


def verdict(outputs: Sequence[OutputResult]) -> tuple[Status, str]:
    """The status, with a one-line reason for anything but a pass."""
    if failed := [output for output in outputs if output.failed]:
        return "fail", "; ".join(map(_headline, failed))
    elements = sum(output.elements for output in outputs)
    if elements and elements == sum(output.undecided for output in outputs):
        return "inapplicable", "nothing could be decided: no element has a bound or a tolerance"
    return "pass", ""


def details(output: OutputResult) -> list[str]:
    """What there is to say about one output after its headline."""
    lines = []
    if worst := output.worst:
        lines.append(
            f"worst: {output.name}{worst.index} got {worst.got:.9g}, wanted {worst.wanted:.9g}, "
            f"allowed +/-{worst.allowed:.3g} ({worst.excess:.3g}x over)"
        )
        if output.stricter_than_op:
            lines.append("the derived bound holds, so the fixture is stricter than the op")
        lines.append(
            "worst-case also rejects it: no summation order or rounding explains this"
            if output.worst_case_rejects
            else "worst-case would not reject it"
        )
    if output.undecided:
        lines.append(f"{output.undecided:,} of {output.elements:,} undecided in {output.name}")
    return lines


def _headline(output: OutputResult) -> str:
    tests = " and ".join(_TESTS[test] for test in output.failed)
    share = f"{output.mismatches:,} of {output.elements:,}"
    return f"{output.name}: {share} elements mismatch, outside {tests}"
