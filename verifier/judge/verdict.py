"""From judged outputs to a status."""

from collections.abc import Sequence

from opgauge.judge.decided import MOST_UNDECIDED
from opgauge.results import OutputResult, Status

_LIMITS = {"bound": "the derived bound", "noise": "the noise test's limit for one element"}


def verdict(outputs: Sequence[OutputResult]) -> tuple[Status, str]:
    """The status, with a one-line reason for anything but a pass. Every output must pass."""
    if failed := [output for output in outputs if output.status == "fail"]:
        return "fail", "; ".join(map(_headline, failed))
    if undecided := [output for output in outputs if output.status == "inapplicable"]:
        return "inapplicable", "; ".join(map(_why_undecided, undecided))
    return "pass", ""


def status_of(output: OutputResult) -> Status:
    if output.failed:
        return "fail"
    too_many = output.undecided > MOST_UNDECIDED * output.elements
    return "inapplicable" if too_many or (output.resolution or 0) >= 1 else "pass"


def _headline(output: OutputResult) -> str:
    share = f"{output.mismatches:,} of {output.elements:,}"
    derived = " or ".join(_LIMITS[limit] for limit in output.outside)
    declared = "the declared tolerance" * ("declared" in output.failed)
    if not (tests := " and ".join(filter(None, [derived, declared]))):
        return f"{output.name}: {share} elements together fail the noise test"
    return f"{output.name}: {share} elements mismatch, outside {tests}"


def _why_undecided(output: OutputResult) -> str:
    if output.undecided == output.elements:
        return f"nothing could be decided in {output.name}: rounding or overflow may swamp it"
    if output.undecided > MOST_UNDECIDED * output.elements:
        return f"too little could be decided in {output.name}: rounding or overflow may swamp it"
    return f"too little could be decided in {output.name}: zeros would pass too"
