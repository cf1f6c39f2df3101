"""The words that every report has for a result, and for the end of a run."""

import traceback
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from opgauge.spec.errors import InvalidInput, Unavailable

if TYPE_CHECKING:
    from opgauge.results import OutputResult, Result

_FIGURES = ("worst: ", "bias: ", "noise: ")

MATCHES = "matches "
"""How a diagnosis that names a bug begins."""


def printable(text: str) -> str:
    """Spell out control characters, which could drive a terminal and are illegal in XML."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spelt(number: float) -> str:
    """An integer or a boolean in full, and a float with the digits that tell float32s apart."""
    return str(number) if isinstance(number, int) else f"{number:.9g}"


def described(error: BaseException) -> str:
    """An exception that nobody planned for, and where it was raised."""
    frames = traceback.extract_tb(error.__traceback__)
    place = f" (at {frames[-1].filename}:{frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


def why_stopped(error: BaseException) -> str:
    match error:
        case KeyboardInterrupt():
            why = f"interrupted by {error.args[0].name if error.args else 'Ctrl-C'}"
        case BrokenPipeError():
            why = "the reader of its output has gone"
        case InvalidInput() | Unavailable() | OSError():
            why = str(error)
        case MemoryError():
            why = f"out of memory ({error})" if str(error) else "out of memory"
        case SystemExit():
            why = f"a plug-in tried to end the process: {described(error)}"
        case _:
            why = f"unexpected {described(error)}"
    return ", ".join([why, *getattr(error, "__notes__", ())])


def spelt_options(options: dict[str, str], in_python: bool = False) -> str:
    if in_python:
        return ", ".join(f'{name}="{value}"' for name, value in options.items())
    return " ".join(f"--{name} {value}" for name, value in options.items())


def explanation(result: "Result", in_python: bool = False, with_replay: bool = True) -> list[str]:
    lines = result.reason.splitlines()
    if result.expected_failure is not None:
        kind = (
            "unexpected pass; listed as failing" if result.status == "pass" else "expected failure"
        )
        lines.append(f"{kind}: {result.expected_failure}")
    lines += details(result.outputs, in_python)
    lines += [f"note: {note}" for note in result.notes]
    shown = ("note", "clue") if result.status == "fail" and not result.faults else ("note",)
    lines += [f"{each.weight}: {each}" for each in result.findings if each.weight in shown]
    listed = {
        "views": [f"{name} is {layout}" for name, layout in result.layouts.items()],
        "unchecked outputs": result.unchecked,
        "unguarded buffers": result.unguarded,
        "ignored tunables": result.ignored_tunables,
    }
    lines += [f"{label}: {', '.join(names)}" for label, names in listed.items() if names]
    return lines + ([f"replay: {result.replay}"] if result.replay and with_replay else [])


def details(outputs: Sequence["OutputResult"], in_python: bool = False) -> list[str]:
    """What there is to say about the outputs after their headline."""
    failed = [output.name for output in outputs if output.failed]
    if not failed or len(outputs) == 1:
        return [line for output in outputs for line in _about(output, in_python)]
    passed = [output.name for output in outputs if output.status == "pass"]
    subjects: dict[str, list[str]] = defaultdict(list)
    for output in (each for each in outputs if each.name not in passed):
        for line in _about(output, in_python):
            subjects[line].append(output.name)
    # A line that holds for several outputs is said once, and names them unless it holds for all.
    lines = []
    for line, names in sorted(subjects.items(), key=lambda pair: not pair[0].startswith(_FIGURES)):
        is_clear = names == failed or line.startswith("worst: ") or line.endswith(f" in {names[0]}")
        lines.append(line if is_clear else f"{line} ({', '.join(names)})")
    return lines + ([f"outputs that pass: {', '.join(passed)}"] if passed else [])


def _about(output: "OutputResult", in_python: bool) -> list[str]:
    lines = []
    if worst := output.worst:
        lines.append(
            f"worst: {output.name}{worst.index} got {spelt(worst.got)}, "
            f"wanted {spelt(worst.wanted)}, allowed +/-{worst.allowed:.3g}"
            + (f" ({worst.excess:.3g} times that)" if worst.excess < float("inf") else "")
        )
        if output.stricter_than_op:
            lines.append("the derived bound holds, so the fixture is stricter than the op")
    if output.bias:
        lines.append(f"bias: {output.bias}")
    if output.noise:
        lines.append(f"noise: {output.noise}")
    if output.status == "pass" and output.resolution:
        lines.append(f"{output.name} is judged to a relative error of {output.resolution:.1g}")
    lines += [f"note: {note}" for note in output.notes]
    lines += [f"diagnosis: {line}" for line in output.diagnosis]
    if output.passes_with:
        options = spelt_options(output.passes_with, in_python)
        lines.append(f"precision: passes with {options}; use that only if it fits the kernel")
    elif output.tried:
        lines.append(f"precision: none of these explains it: {', '.join(output.tried)}")
    elif output.worst_case_rejects and not any(d.startswith(MATCHES) for d in output.diagnosis):
        lines.append("precision: worst-case also rejects it")
    if output.undecided:
        lines.append(f"{output.undecided:,} of {output.elements:,} undecided in {output.name}")
    return lines
