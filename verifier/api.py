"""Judging arrays from any Python program."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from opgauge.backends.interface import Fault, check_output
from opgauge.backends.python.arrays import shares_memory, to_numpy
from opgauge.judge.diagnosis import diagnosed
from opgauge.judge.judge import Judge, Rules
from opgauge.judge.verdict import verdict
from opgauge.reference.numerics.bounded import Expected
from opgauge.reference.numerics.profiles import profile_named
from opgauge.reference.ops.op import Op
from opgauge.reference.ops.registry import find
from opgauge.reports.text import details
from opgauge.results import OutputResult, Status
from opgauge.spec.errors import InvalidInput, Unsupported
from opgauge.spec.formats import Array
from opgauge.spec.signature import Tensor, TensorType

Arrays: TypeAlias = Mapping[str, Any] | Sequence[Any] | Any
"""By name, in signature order, or a single array. None stands for one that is absent."""
Attrs: TypeAlias = Mapping[str, object] | None


@dataclass(frozen=True)
class Verdict:
    op: str
    status: Status
    """`pass`, `fail`, or `inapplicable` when no element could be decided."""
    reason: str
    outputs: list[OutputResult] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.status == "pass"

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = [f"{self.op}: {self.status}", *filter(None, [self.reason])]
        lines += [line for output in self.outputs for line in details(output)]
        if self.unchecked:
            lines.append(f"unchecked outputs: {', '.join(self.unchecked)}")
        return "\n  ".join(lines)


def expect(
    op: str,
    inputs: Arrays,
    attrs: Attrs = None,
    *,
    profile: str = "portable",
    accumulate: str = "float32",
) -> dict[str, Expected]:
    """Each output's true value before its last rounding, and the bound around it, in float64."""
    signature = find(op)
    every_output = dict.fromkeys(tensor.name for tensor in signature.outputs)
    return _judge(signature, inputs, attrs, every_output, profile, accumulate).expected()


def check(
    op: str,
    inputs: Arrays,
    outputs: Arrays,
    attrs: Attrs = None,
    *,
    profile: str = "portable",
    accumulate: str = "float32",
) -> Verdict:
    """Judge a kernel's outputs. Optional ones may be left out."""
    signature = find(op)
    returned = signature.name_outputs(_named(outputs, signature.outputs, "outputs"))
    given = {name: to_numpy(array) for name, array in returned.items()}
    dtypes = {name: array.dtype.name for name, array in given.items()}
    judge = _judge(signature, inputs, attrs, dtypes, profile, accumulate)
    try:
        for name, expected in judge.call.outputs.items():
            check_output(name, given.get(name), expected)
    except Fault as fault:
        return Verdict(signature.id, "fail", str(fault))
    judged = diagnosed(judge, given)
    passed = signature.name_inputs(_named(inputs, signature.inputs, "inputs"))
    for output in (each for each in judged if each.failed):
        output.diagnosis[:0] = [
            f"{output.name} shares memory with {name}, which the kernel probably overwrote: "
            f"copy {name} before it runs, and pass the copy"
            for name, array in passed.items()
            if shares_memory(array, returned[output.name])
        ]
    unchecked = [tensor.name for tensor in signature.outputs if tensor.name not in given]
    return Verdict(signature.id, *verdict(judged), judged, unchecked)


def assert_correct(
    op: str,
    inputs: Arrays,
    outputs: Arrays,
    attrs: Attrs = None,
    *,
    profile: str = "portable",
    accumulate: str = "float32",
) -> None:
    """Raise `AssertionError` unless `check` passes."""
    __tracebackhide__ = True
    if not (result := check(op, inputs, outputs, attrs, profile=profile, accumulate=accumulate)):
        raise AssertionError(str(result))


def _judge(
    op: Op,
    inputs: Arrays,
    attrs: Attrs,
    outputs: Mapping[str, str | None],
    profile: str,
    accumulate: str,
) -> Judge:
    arrays = {name: to_numpy(each) for name, each in _named(inputs, op.inputs, "inputs").items()}
    try:
        types = {name: TensorType.of(array) for name, array in arrays.items()}
        call = op.bind(types, attrs or {}, outputs)
    except Unsupported as reason:
        raise InvalidInput(str(reason)) from None
    return Judge(call, op.name_inputs(arrays), rules=Rules(profile_named(profile, accumulate)))


def _named(given: Arrays, tensors: Sequence[Tensor[Any]], kind: str) -> dict[str, Array]:
    if not isinstance(given, Mapping):
        ordered = given if isinstance(given, Sequence) else [given]
        names = [tensor.name for tensor in tensors]
        if len(ordered) > len(names):
            raise InvalidInput(f"got {len(ordered)} {kind}, but there are only {', '.join(names)}")
        given = dict(zip(names, ordered, strict=False))
    return {name: array for name, array in given.items() if array is not None}
