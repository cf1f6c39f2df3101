"""Running one case on one backend, from deciding whether it applies to its result."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from opgauge.backends.interface import BackendSpec, CompileError, Device, Fault
from opgauge.backends.poison import FINITE_POISON, NAN_POISON, holds
from opgauge.cases.case import Case, UnsupportedCase
from opgauge.judge.diagnosis import diagnosed
from opgauge.judge.judge import Contradiction, Judge, Rules
from opgauge.judge.verdict import verdict
from opgauge.results import Result
from opgauge.run.arena import Arena
from opgauge.run.serve import KernelError, Ran
from opgauge.spec.errors import InvalidInput, Unsupported
from opgauge.spec.expressions import evaluate, names_of
from opgauge.spec.fixture import Requires
from opgauge.spec.signature import Call

SMALL_BYTES = 1 << 22
"""A case up to this size runs twice even if it passes."""


class Performer(Protocol):
    """Whatever runs a backend's kernels: a `Worker`, or the process of a test."""

    spec: BackendSpec
    device: Device

    def prepare(self, call: Call) -> None: ...
    def run(self, arena: Arena, poison: int, timeout: float) -> Ran: ...
    def advise(self, reduction: int) -> str | None: ...


@dataclass(frozen=True)
class Settings:
    rules: Rules = field(default_factory=Rules)
    timeout: float = 60.0
    run_skipped: bool = False
    when: str | None = None
    """An expression. Cases for which it is false are inapplicable."""


def run_case(
    case: Case | UnsupportedCase,
    worker: Performer,
    settings: Settings,
    after_pass: Callable[[Arena], None] | None = None,
) -> Result:
    started = time.perf_counter()
    file = str(case.path) if case.path else None
    result = Result(
        op=case.op_id, case=case.name, backend=worker.spec.name, status="pass", file=file
    )
    try:
        if isinstance(case, UnsupportedCase):
            raise Unsupported(case.reason)
        result.dtype, result.attrs = case.call.dtype, case.call.attrs
        result.shapes = {name: list(each.shape) for name, each in case.call.inputs.items()}
        if worker.device.is_gpu and case.skip_gpu is not None and not settings.run_skipped:
            result.status, result.reason = "skip", case.skip_gpu
        else:
            if settings.when and not evaluate(settings.when, names_of(case.call)):
                raise Unsupported(f"--when is false: {settings.when}")
            _check_requirements(case.requires, worker.device)
            _prepare(worker, case.call)
            with Arena.create(case.call) as arena:
                _Trial(case, worker, settings, arena, result).conduct()
                if after_pass and result.status == "pass":
                    after_pass(arena)
    except Unsupported as reason:
        result.status, result.reason = "inapplicable", str(reason)
    except Fault as fault:
        result.status, result.reason = "fail", str(fault)
    except (KernelError, CompileError, Contradiction, InvalidInput) as error:
        result.status, result.reason = "error", str(error)
    result.seconds = round(time.perf_counter() - started, 4)
    return result


def _prepare(worker: Performer, call: Call) -> None:
    try:
        worker.prepare(call)
    except (CompileError, Fault):
        if call.is_empty:  # Nothing would be launched, so it is neither a pass nor an error.
            raise Unsupported("the case is empty, and the kernel cannot be built") from None
        raise


def _check_requirements(requires: Requires, device: Device) -> None:
    if not device.limits:
        return
    if missing := [name for name in requires.features if name not in device.features]:
        raise Unsupported(f"the case requires {', '.join(missing)}, which the device lacks")
    for name, needed in requires.limits.items():
        if (limit := device.limits.get(name)) is None:
            raise Unsupported(f"the case requires {name}, which the device does not report")
        if limit > needed if name.startswith("min") else limit < needed:
            raise Unsupported(f"the case requires {name} = {needed:,}; the device has {limit:,}")


@dataclass
class _Trial:
    """The runs of one case. Their findings go into `result`."""

    case: Case
    worker: Performer
    settings: Settings
    arena: Arena
    result: Result

    def conduct(self) -> None:
        case, result = self.case, self.result
        case.fill_inputs(self.arena.map()[0])
        inputs, self.outputs = self.arena.map()
        self.judge = Judge(case.call, inputs, case.declared, self.settings.rules, case.spec is None)
        result.notes += self.judge.check_pinned()

        first = self._run(NAN_POISON)
        result.unchecked = list(first.report.omitted)
        result.unguarded = list(first.report.unguarded)
        if not case.call.is_empty:
            result.ignored_tunables = sorted(case.call.tunables.keys() - first.report.tunables)
        self._record(first)
        again = case.call.nbytes <= SMALL_BYTES or result.status != "pass"
        if again and not case.call.is_empty and (fault := self._repeat(first)):
            result.status, result.reason = "fail", fault
        if result.status == "fail":
            with suppress(KernelError):  # A probe that dies must not cost the verdict.
                result.notes += filter(None, [self.worker.advise(self.judge.graph.reduction)])

    def _repeat(self, first: Ran) -> str | None:
        """Run on other poison, and name the memory fault that a different result points to."""
        left = {name: holds(self.outputs[name], NAN_POISON) for name in first.digests}
        second = self._run(FINITE_POISON)
        if second.digests == first.digests:
            return None
        for name, mask in left.items():
            if (unwritten := mask & holds(self.outputs[name], FINITE_POISON)).any():
                count = f"{np.count_nonzero(unwritten):,} of {unwritten.size:,} elements of {name}"
                start = np.argwhere(unwritten)[0].tolist()
                return f"unwritten output: {count} were never written, from index {start}"
        if self.result.status != "fail":
            self._record(second)
        if self.result.status == "fail" and all(
            self._run(poison).digests == earlier.digests
            for poison, earlier in ((NAN_POISON, first), (FINITE_POISON, second))
        ):
            return "stale memory read: the result depends on what the outputs or scratch held"
        self.result.notes.append("not deterministic: two runs on the same inputs differ")
        return None

    def _run(self, poison: int) -> Ran:
        return self.worker.run(self.arena, poison, self.settings.timeout)

    def _record(self, ran: Ran) -> None:
        self.result.outputs = diagnosed(
            self.judge, {name: self.outputs[name] for name in ran.digests}
        )
        self.result.status, self.result.reason = verdict(self.result.outputs)
