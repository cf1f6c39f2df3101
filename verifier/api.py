"""Judging arrays from any Python program."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from opgauge.backends.interface import Fault, check_output
from opgauge.backends.python.arrays import cuda_device, moved_to, shares_memory, type_of
from opgauge.functions.given import Arrays, Attrs, Given, Reference
from opgauge.judge.diagnosis import diagnosed
from opgauge.judge.judge import Judge, Rules
from opgauge.judge.verdict import verdict
from opgauge.reference.numerics.bounded import Expected
from opgauge.reference.numerics.profiles import profile_named
from opgauge.reference.ops.op import Asked, Op
from opgauge.reports.text import details
from opgauge.results import OutputResult, Status
from opgauge.spec.errors import InvalidInput, Unsupported
from opgauge.spec.signature import Call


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
        lines += details(self.outputs, in_python=True)
        if self.unchecked:
            lines.append(f"unchecked outputs: {', '.join(self.unchecked)}")
        return "\n  ".join(lines)


def expect(
    op: Reference,
    inputs: Arrays,
    attrs: Attrs = None,
    *,
    backward: Arrays = None,
    profile: str = "platform",
    accumulate: str = "float32",
) -> dict[str, Expected]:
    """Each output's true value before its last rounding, and the bound around it, in float64."""
    asked = Given.of(op, inputs, attrs, backward)
    signature, inputs, attrs = asked.op, asked.inputs, asked.attrs
    possible = signature.possible_outputs(_call(signature, inputs, attrs, {}))
    call = _call(signature, inputs, attrs, dict.fromkeys(possible, Asked()))
    return _judge(call, inputs, profile, accumulate).expected()


def check(
    op: Reference,
    inputs: Arrays,
    outputs: Arrays,
    attrs: Attrs = None,
    *,
    backward: Arrays = None,
    profile: str = "platform",
    accumulate: str = "float32",
) -> Verdict:
    """Judge a kernel's outputs. Optional ones may be left out.

    With `backward`, the gradients of the op's outputs, `outputs` are those of its inputs.
    """
    asked = Given.of(op, inputs, attrs, backward)
    (signature, returned), inputs, attrs = asked.outputs(outputs), asked.inputs, asked.attrs
    types = {name: type_of(array) for name, array in returned.items()}
    wanted = {name: Asked(each.dtype, each.shape) for name, each in types.items()}
    judge = _judge(_call(signature, inputs, attrs, wanted), inputs, profile, accumulate)
    try:
        for name, expected in judge.call.outputs.items():
            check_output(name, returned.get(name), expected)
    except Fault as fault:
        return Verdict(signature.id, "fail", str(fault))
    device = cuda_device(judge.inputs.values(), ())
    given = {name: moved_to(device, returned[name]) for name in judge.call.outputs}
    judged = diagnosed(judge, given)
    passed = signature.name_inputs(inputs)
    for output in (each for each in judged if each.failed):
        output.diagnosis[:0] = [
            f"{output.name} shares memory with {name}, which the kernel probably overwrote: "
            f"copy {name} before it runs, and pass the copy"
            for name, array in passed.items()
            if shares_memory(array, returned[output.name])
        ]
    unchecked = [name for name in signature.possible_outputs(judge.call) if name not in given]
    return Verdict(signature.id, *verdict(judged), judged, unchecked)


def assert_correct(
    op: Reference,
    inputs: Arrays,
    outputs: Arrays,
    attrs: Attrs = None,
    *,
    backward: Arrays = None,
    profile: str = "platform",
    accumulate: str = "float32",
) -> None:
    """Raise `AssertionError` unless `check` passes."""
    __tracebackhide__ = True
    result = check(
        op, inputs, outputs, attrs, backward=backward, profile=profile, accumulate=accumulate
    )
    if not result:
        raise AssertionError(str(result))


def _call(op: Op, inputs: Mapping[str, Any], attrs: Attrs, outputs: Mapping[str, Asked]) -> Call:
    types = {name: type_of(each) for name, each in inputs.items()}
    try:
        return op.bind(
            types, attrs or {}, outputs, lambda name: moved_to(None, op.name_inputs(inputs)[name])
        )
    except Unsupported as reason:
        raise InvalidInput(str(reason)) from None


def _judge(call: Call, inputs: Mapping[str, Any], profile: str, accumulate: str) -> Judge:
    device = cuda_device(inputs.values(), (each.dtype for each in call.tensors.values()))
    arrays = {name: moved_to(device, each) for name, each in inputs.items()}
    return Judge(call, call.op.name_inputs(arrays), rules=Rules(profile_named(profile, accumulate)))
