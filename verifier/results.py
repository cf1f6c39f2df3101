"""What a run found. These models are the JSON report, field for field."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, PrivateAttr, ValidationError
from pydantic_core import to_json

from opgauge.backends.inspection import Finding, Inspection, ShaderFile
from opgauge.cases.loading import read_json
from opgauge.spec.errors import InvalidInput, located
from opgauge.spec.model import field_path, first_problem

Status: TypeAlias = Literal["pass", "fail", "error", "skip", "inapplicable"]
Test: TypeAlias = Literal["derived", "declared", "bias", "noise"]
Limit: TypeAlias = Literal["bound", "noise"]

ONLY_ON_VIEWS = "the same inputs pass when contiguous"
"""How the reason ends when a kernel is wrong only on views."""
SANITIZER = "sanitizer"
_USUAL = {"accumulate": "float32", "tolerance": "both"}


class Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings", defer_build=True)

    def as_json(self) -> str:
        return to_json(_encodable(self.model_dump()), indent=1, inf_nan_mode="strings").decode()


class Element(Record):
    """A mismatch."""

    index: list[int]
    got: bool | int | float
    wanted: bool | int | float
    allowed: float
    excess: float
    """The error over what is allowed."""
    test: Test


class Picture(Record):
    """A failing output's errors in brief. docs/reports.md lists the levels."""

    rows: int
    columns: int
    cells: list[str]
    """A digit for each cell of a heat map: the highest level among its elements."""
    histogram: list[int]
    """The number of elements at each level."""
    shape: list[int] | None = None
    """The output's. Columns are its last axis, and rows all the others."""
    cell: tuple[int, int] | None = None
    """The rows and columns in a cell, except at the far edges. Without it, cells share them out."""
    wrong: list[str] = []
    """If a cell has several elements, how many of each one's mismatch, with spaces between."""


class OutputResult(Record):
    name: str
    elements: int
    status: Status | None = None
    """This output's own: `pass`, `fail`, or `inapplicable` if too little of it was decided."""
    resolution: float | None = None
    """About the least relative error of the whole output that would have failed."""
    undecided: int = 0
    mismatches: int = 0
    failed: list[Test] = []
    outside: list[Limit] = []
    """What the mismatches of `derived` exceed: the bound, or only the noise test's limit."""
    worst: Element | None = None
    worst_case_rejects: bool = False
    passes_with: dict[str, str] = {}
    """The narrowest `profile` or `accumulate` that was found to make a failing output pass."""
    tried: list[str] = []
    """The choices of precision that were tried, and did not."""
    stricter_than_op: bool = False
    """Every mismatch is inside the derived bound, and fails only the declared tolerance."""
    bias: str | None = None
    """The error that whole rows share, if they failed on that."""
    noise: str | None = None
    """By how much its errors together exceed a correct kernel's, if it failed on that."""
    notes: list[str] = []
    diagnosis: list[str] = []
    picture: Picture | None = None


class Result(Record):
    op: str
    case: str
    backend: str
    status: Status
    reason: str = ""
    file: str | None = None
    dtype: str | None = None
    shapes: dict[str, list[int]] = {}
    """Of the inputs."""
    layouts: dict[str, str] = {}
    """Of the inputs that the kernel was given as views."""
    attrs: dict[str, Any] = {}
    conversions: str | None = None
    """What conversions to a float narrower than float32 were held to, if the case has one."""
    outputs: list[OutputResult] = []
    unchecked: list[str] = []
    """Optional outputs that the kernel left out."""
    unguarded: list[str] = []
    ignored_tunables: list[str] = []
    notes: list[str] = []
    findings: list[Finding] = []
    """The sanitizer's."""
    shaders: str | None = None
    """A digest, equal for results that ran the same WGSL with the same constants."""
    replay: str | None = None
    expected_failure: str | None = None
    """The reason that an expected-failures file gives for this case."""
    seconds: float = 0.0
    _inspections: list[Inspection] = PrivateAttr(default_factory=list)

    @property
    def inspections(self) -> list[Inspection]:
        """One for each run in the sanitizer. Reports hold only what they add up to."""
        return self._inspections

    @property
    def faults(self) -> list[Finding]:
        return [each for each in self.findings if each.weight == "fault"]

    @property
    def op_name(self) -> str:
        return self.op.rpartition(".")[2]

    @property
    def title(self) -> str:
        return f"{self.op_name}/{self.case}"

    @property
    def label(self) -> str:
        """What tells it from the other results of its backend."""
        return self.title

    @property
    def elements(self) -> int:
        """Of the inputs."""
        return sum(map(math.prod, self.shapes.values()))

    @property
    def outcome(self) -> str:
        """The status, in the light of the expected failures."""
        if self.expected_failure is None:
            return self.status
        return "unexpected pass" if self.status == "pass" else "expected failure"

    @property
    def was_judged(self) -> bool:
        return self.status in ("pass", "fail", "error")

    @property
    def is_decided(self) -> bool:
        """Whether any element was found right or wrong, as none is in an empty case."""
        decided = any(output.elements > output.undecided for output in self.outputs)
        return decided and self.status in ("pass", "fail")

    @property
    def is_bad(self) -> bool:
        return self.outcome in ("fail", "error")


class Report(Record):
    """What the reports of `verify` and `bench` share."""

    version: Literal[1] = 1
    cut_off: str | None = None
    """Why the run ended before its last case, if it did."""
    devices: dict[str, str]
    """The device of each backend."""
    results: Sequence[Result] = []

    command: ClassVar[str]
    """That writes it."""

    @property
    def settings(self) -> dict[str, str]:
        """The options that its verdicts depend on."""
        return {}

    def results_of(self, backend: str) -> list[Result]:
        return [result for result in self.results if result.backend == backend]

    @classmethod
    def read(cls, path: Path) -> Self:
        with located(str(path)):
            return cls.of(read_json(path))

    @classmethod
    def of(cls, document: Any) -> Self:
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            keys, problem = first_problem(error)
            raise InvalidInput(
                f"not a report of `{cls.command}`: {field_path(keys)}: {problem}"
            ) from None


class Sanitized(Record):
    """What the sanitizer made of a launch file's shaders."""

    beside: bool
    """It ran on a few cases after another backend, and only its failures are among the results."""
    cases: int
    """That it judged."""
    refusals: dict[str, int] = {}
    """The number of cases that it tried and could not judge, by reason."""
    missed_routes: int = 0
    """Sets of shader texts and constants that an adapter ran, and it did not."""
    notes: list[Finding] = []
    unreached: list[str] = []
    """Each `file:line` with a statement that no case ran."""
    files: list[ShaderFile] = []
    """Each that a finding or an unreached line is in."""


class RunReport(Report):
    command = "verify"
    profile: str
    accumulate: str
    tolerance: str
    sampled: bool = False
    """Only a sample of the generated cases was selected."""
    unmatched_failures: list[str] = []
    """The `case` of each expected failure that matches no judged case."""
    sanitized: Sanitized | None = None
    results: list[Result] = []

    @property
    def settings(self) -> dict[str, str]:
        return {"profile": self.profile, "accumulate": self.accumulate, "tolerance": self.tolerance}

    @property
    def precision(self) -> str:
        """The profile, and the other settings where they are not the defaults."""
        chosen = (f"{n} {value}" for n, value in self.settings.items() if value != _USUAL.get(n))
        return ", ".join(chosen)


def _encodable(value: Any) -> Any:
    """Spell out lone surrogates, which stand for bytes that were not UTF-8."""
    if isinstance(value, dict):
        return {_encodable(key): _encodable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_encodable(each) for each in value]
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
