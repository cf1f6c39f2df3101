"""From judged outputs to a status."""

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


def _headline(output: OutputResult) -> str:
    share = f"{output.mismatches:,} of {output.elements:,}"
    if not (tests := " and ".join(_TESTS[test] for test in output.failed if test != "bias")):
        return f"{output.name}: {share} elements have an error that rounding does not explain"
    return f"{output.name}: {share} elements mismatch, outside {tests}"
