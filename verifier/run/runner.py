"""Running one case on one backend, from deciding whether it applies to its result."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Protocol

from opgauge.backends.inspection import Finding, Inspection
from opgauge.backends.interface import BackendSpec, CompileError, Device, Fault, Variant
from opgauge.backends.poison import FINITE_POISON, NAN_POISON
from opgauge.cases.case import Case, UnsupportedCase
from opgauge.judge.diagnosis import diagnosed
from opgauge.judge.judge import Judge, Rules
from opgauge.judge.pinned import Contradiction
from opgauge.judge.verdict import verdict
from opgauge.reference.numerics.profiles import PLATFORM
from opgauge.results import ONLY_ON_VIEWS, Result
from opgauge.run.arena import Arena
from opgauge.run.serve import KernelError, Ran, digests_of
from opgauge.run.unwritten import Leftovers
from opgauge.spec.errors import InvalidInput, Unavailable, Unsupported
from opgauge.spec.fixture import Requires
from opgauge.spec.formats import FLOAT32, FORMATS, Conversions
from opgauge.spec.signature import Call
from opgauge.spec.views import LAYOUTS, View, view_of

SMALL_BYTES = 1 << 22
"""A case up to this size runs twice even if it passes."""
_BYTES_PER_TIMEOUT = 1 << 30
"""A huge case is allowed the timeout once for each of these."""
_LONG_SUM, _LARGE_TENSOR = 1 << 10, 1 << 14
_DEPENDS = "the result depends on the subgroup size"
_ENDLESS = "a loop seems endless, since so small a case reaches the loop cap"
NO_ROOM = re.compile(
    r"out ?of ?memory|lack of memory|not enough memory|no room for|resource_exhausted|bad_alloc"
    r"|(can't|cannot|failed to|unable to) allocate",
    re.IGNORECASE,
)
"""Each library has its own exception for it, and only the text comes back from a worker."""


class Performer(Protocol):
    """Whatever runs a backend's kernels: a `Worker`, or the process of a test."""

    spec: BackendSpec
    device: Device

    def views_for(self, call: Call) -> dict[str, View]: ...
    def prepare(self, call: Call) -> None: ...
    def run(self, arena: Arena, poison: int, other_guards: bool, timeout: float) -> Ran: ...
    def choose(self, variant: Variant) -> None: ...
    def excuse(self, arena: Arena) -> str | None: ...


@dataclass(frozen=True)
class Settings:
    rules: Rules = field(default_factory=lambda: Rules(PLATFORM))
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
    result = _attempt(case, worker, settings, after_pass, with_views=True)
    if result.layouts and result.status == "inapplicable":
        result = _attempt(case, worker, settings, after_pass, with_views=False)
        if result.was_judged:
            result.notes.append("the kernel did not take a view, so its inputs were contiguous")
    elif result.layouts and result.status != "pass" and not result.faults:
        contiguous = _attempt(case, worker, settings, None, with_views=False)
        if contiguous.status == "pass":
            result.reason += f"; {ONLY_ON_VIEWS}"
    result.seconds = round(time.perf_counter() - started, 4)
    return result


def _attempt(
    case: Case | UnsupportedCase,
    worker: Performer,
    settings: Settings,
    after_pass: Callable[[Arena], None] | None,
    with_views: bool,
) -> Result:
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
            if not case.meets(settings.when):
                raise Unsupported(f"--when is false: {settings.when}")
            _check_requirements(case.requires, worker.device)
            views = worker.views_for(case.call) if with_views and case.call.views else {}
            call = replace(case.call, views=views)
            result.layouts = {name: _layout(call, name) for name in views}
            _prepare(worker, call)
            with Arena.create(call) as arena:
                _Trial(case, worker, settings, arena, result).conduct()
                if after_pass and result.status == "pass":
                    after_pass(arena)
    except Unsupported as reason:
        result.status, result.reason = "inapplicable", str(reason)
    except Fault as fault:
        result.status, result.reason = "fail", str(fault)
    except (KernelError, Unavailable) as error:
        if isinstance(case, Case) and case.overflow and NO_ROOM.search(str(error)):
            result.status, result.reason = "inapplicable", f"the case is too large here: {error}"
        elif isinstance(error, Unavailable):
            raise
        else:
            result.status, result.reason = "error", str(error)
    except (CompileError, Contradiction, InvalidInput) as error:
        result.status, result.reason = "error", str(error)
    return result


def _layout(call: Call, name: str) -> str:
    shape, positions = call.inputs[name].shape, range(len(call.op.inputs))
    layouts = {view_of(each, shape, n): each for each in LAYOUTS for n in positions}
    return layouts.get(call.views[name], "strided")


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
        rules, is_generated = self.settings.rules, case.spec is None
        self.judge = Judge(case.call, inputs, case.declared, rules, is_generated, case.overflow)
        result.notes += self.judge.check_pinned()

        first = self._run(NAN_POISON)
        result.shaders = first.report.shaders
        result.unchecked = list(first.report.omitted)
        result.unguarded = list(first.report.unguarded)
        if not case.call.is_empty:
            result.ignored_tunables = sorted(case.call.tunables.keys() - first.report.tunables)
        self._hold_to(first.report.conversions or self.worker.device.conversions)
        self._record(first)
        if case.overflow:
            judged = sum(output.elements for output in result.outputs)
            total = sum(self.outputs[name].size for name in first.digests)
            result.notes.append(f"judged on sampled tiles: {judged:,} of {total:,} elements")
        left = {name: Leftovers.of(self.outputs[name], NAN_POISON) for name in first.digests}
        doubtful = result.status != "pass" or any(each.masks for each in left.values())
        again = case.call.nbytes <= SMALL_BYTES or doubtful
        if again and not case.call.is_empty and (fault := self._repeat(first, left)):
            result.status, result.reason = "fail", fault
        if len(first.report.variants) > 1 and result.status != "inapplicable":
            self._on_other_devices(first)
        if result.status == "fail" or (result.status == "pass" and self.worker.spec.kernel):
            self._seek_excuse()

    def _hold_to(self, conversions: Conversions) -> None:
        profile = self.settings.rules.profile.on(conversions)
        self.judge = replace(self.judge, rules=replace(self.judge.rules, profile=profile))
        formats = {FORMATS.get(each.dtype, FLOAT32) for each in self.case.call.tensors.values()}
        if formats | {profile.working} != {FLOAT32}:
            self.result.conversions = str(profile.conversions)

    def _seek_excuse(self) -> None:
        """A small case gets none: a loop that it takes past an adapter's cap is an endless one."""
        result, largest = self.result, max(each.size for each in self.case.call.tensors.values())
        is_small = self.judge.graph.reduction < _LONG_SUM and largest < _LARGE_TENSOR
        if (is_small and not self.worker.spec.kernel) or self.case.call.is_empty:
            return
        with suppress(KernelError, CompileError, InvalidInput, Unsupported):  # The verdict stands.
            excuse = self.worker.excuse(self.arena)
            if excuse and is_small and result.status == "fail":
                result.notes.append(excuse)
            elif excuse:
                result.status, result.outputs = "fail" if is_small else "inapplicable", []
                result.reason = f"{_ENDLESS if is_small else 'the kernel may be right'}: {excuse}"

    def _repeat(self, first: Ran, left: dict[str, Leftovers]) -> str | None:
        """Run on other poison, and name the memory fault that a different result points to."""
        # After a failure the guards stay as they were, or a stray read would look like a stale one.
        other_guards = self.result.status == "pass"
        second = self._run(FINITE_POISON, other_guards)
        if second.digests == first.digests:
            return None
        for name, leftovers in left.items():
            if fault := leftovers.unwritten(name, self.outputs[name], FINITE_POISON):
                return fault
        if self.result.status != "fail":
            self._record(second)
        if self.result.status == "fail" and self._run(NAN_POISON).digests == first.digests:
            if self._run(FINITE_POISON).digests == second.digests:
                return "stale memory read: the result depends on what the outputs or scratch held"
            if other_guards and self._run(FINITE_POISON, True).digests == second.digests:
                return "read outside an input: the result depends on what lies around it"
        self.result.notes.append("not deterministic: two runs on the same inputs differ")
        return None

    def _on_other_devices(self, first: Ran) -> None:
        result, (usual, *others) = self.result, first.report.variants
        failures = {usual: result.reason} if result.status == "fail" else {}
        right = {} if failures else {usual: first.digests}
        for variant in others:
            self.worker.choose(variant)
            try:
                if (ran := self._run(NAN_POISON)).digests not in right.values():
                    self._require_a_pass(ran, is_recorded=not failures)
                right[variant] = ran.digests
            except Fault as fault:
                failures[variant] = str(fault)
            except Unsupported:
                if not failures:
                    raise
        sizes = [[n for n in each if isinstance(n, int)] for each in (failures, right)]
        if all(sizes):
            wrong, good = (", ".join(map(str, sorted(each))) for each in sizes)
            detail = f"it is wrong at {wrong} and right at {good}"
            result.findings.append(finding := Finding("fault", _DEPENDS, (), detail))
            result.status = "fail"
            result.reason = f"{finding}\nat {sizes[0][0]}, {failures[sizes[0][0]]}"
        elif failures and usual not in failures:
            variant, reason = next(iter(failures.items()))
            result.status, result.reason = "fail", f"{reason}\nthat is on a device {variant}"

    def _require_a_pass(self, ran: Ran, is_recorded: bool) -> None:
        outputs = {name: self.outputs[name] for name in ran.digests}
        status, reason = verdict(self.judge.judge(self.judge.arranged(outputs)))
        if status == "fail":
            if is_recorded:
                self._record(ran)
            raise Fault(reason)

    def _run(self, poison: int, other_guards: bool = False) -> Ran:
        turns = max(1, self.case.call.nbytes // _BYTES_PER_TIMEOUT) if self.case.overflow else 1
        ran = self.worker.run(self.arena, poison, other_guards, turns * self.settings.timeout)
        if inspection := ran.report.inspection:
            self._note(inspection)
        if ran.report.overwritten:  # The judge and the next run need the original values.
            self.case.fill_inputs(self.judge.inputs)
        # So that what may hold anything is neither unwritten nor different in another run.
        cleared = self.judge.clear_unspecified({name: self.outputs[name] for name in ran.digests})
        ran.digests.update(digests_of({name: self.outputs[name] for name in cleared}))
        return ran

    def _note(self, inspection: Inspection) -> None:
        findings = self.result.findings
        self.result.inspections.append(inspection)
        for each in inspection.findings:
            if all(
                (each.weight, each.kind, each.places) != (f.weight, f.kind, f.places)
                for f in findings
            ):
                findings.append(each)
            if each.weight == "fault":
                raise Fault(str(each))
        if inspection.unfinished:
            raise Unsupported(inspection.unfinished)

    def _record(self, ran: Ran) -> None:
        self.result.outputs = diagnosed(
            self.judge, {name: self.outputs[name] for name in ran.digests}
        )
        self.result.status, self.result.reason = verdict(self.result.outputs)
