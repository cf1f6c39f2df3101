"""The `sanitizer` backend: executes plans in the interpreter, at each subgroup size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from opgauge.backends.inspection import Finding, Inspection
from opgauge.backends.interface import (
    Backend,
    BackendSpec,
    Buffers,
    Device,
    Kernel,
    Report,
    Variant,
)
from opgauge.backends.poison import NAN_POISON, bits
from opgauge.backends.timing import Timing
from opgauge.backends.webgpu.backend import WebGpuBackend
from opgauge.backends.webgpu.memory import Region
from opgauge.backends.wgsl.directives import fit_directives, mistake_in
from opgauge.backends.wgsl.language.module import Global
from opgauge.backends.wgsl.plan import MAX_WORKGROUPS, Pass, Plan, Storage
from opgauge.backends.wgsl.sanitizer.portability import DEFAULT_LIMITS
from opgauge.backends.wgsl.sanitizer.program import Program
from opgauge.backends.wgsl.sanitizer.subgroups import SIZES
from opgauge.backends.wgsl.sanitizer.watch import PATTERNS, Hazard, OutOfSteps, Site, Watch
from opgauge.backends.wgsl.syntax.tokens import WgslError
from opgauge.spec.errors import Unsupported
from opgauge.spec.formats import Array, Conversions
from opgauge.spec.signature import Call
from opgauge.spec.views import View

DEVICE = Device(
    "opgauge's WGSL interpreter",
    is_gpu=True,
    features=frozenset({"immediates", "shader-f16", "shader-f64", "shader-int64", "subgroups"}),
    limits={
        "maxBindGroups": 4,
        "maxBufferSize": 1 << 28,
        "maxComputeInvocationsPerWorkgroup": 1024,
        "maxComputeWorkgroupSizeX": 1024,
        "maxComputeWorkgroupSizeY": 1024,
        "maxComputeWorkgroupSizeZ": 64,
        "maxComputeWorkgroupStorageSize": 65536,
        "maxComputeWorkgroupsPerDimension": MAX_WORKGROUPS,
        "maxImmediateSize": 256,
        "maxStorageBufferBindingSize": 1 << 27,
        "maxStorageBuffersPerShaderStage": 16,
        "maxUniformBufferBindingSize": 65536,
        "maxUniformBuffersPerShaderStage": 12,
        "minStorageBufferOffsetAlignment": 256,
        "minUniformBufferOffsetAlignment": 256,
    },
)
"""The limits are those of a generous GPU. Planning a launch enforces the ones on memory."""
USUAL_STEPS = 1_000_000
_BYTES_PER_STEP = 4
"""A case with more is refused without a try."""
_PATIENCE = 3
"""And so is one that is larger than this many which have run out of steps."""
_SLOWDOWN = 64
"""A loop that is this many times as long at another subgroup size is taken not to end."""
_LARGEST_WORKGROUP = DEVICE.limits["maxComputeInvocationsPerWorkgroup"]
_OTHER_BUDGETS = 4
"""For a case that has fitted into one at the usual size."""
_MODEST = {
    "with WebGPU's default limits": DEVICE.features,
    "with float16 and no subgroups": DEVICE.features - {"subgroups"},
    "with subgroups and no float16": DEVICE.features - {"shader-f16"},
    "with no optional features": frozenset[str](),
}
"""Devices on which a launch file may take another route. All have the default limits."""


class Interpreter(WebGpuBackend):
    """With one subgroup size."""

    def __init__(
        self, spec: BackendSpec, device: Device, size: int, compiled: dict[str, Program]
    ) -> None:
        super().__init__(spec)
        sizes = {"minSubgroupSize": size, "maxSubgroupSize": size}
        self.device, self.size = replace(device, limits=device.limits | sizes), size
        self._compiled, self.watch = compiled, Watch(math.inf)
        self._buffers: dict[str, Array] = {}
        self._lengths: dict[str, int] = {}

    @property
    def programs(self) -> list[Program]:
        """Of the call that was last prepared."""
        return [self._compiled[_key(step)] for step in self.plan.passes]

    def compile(self, step: Pass) -> None:
        try:
            if _key(step) not in self._compiled:
                self._compiled[_key(step)] = Program(step)
            fit_directives(step.source, self.device)  # Refuses what this device lacks.
        except WgslError as error:
            raise mistake_in(step, error) from None

    def allocate(self, name: str, size: int) -> None:
        self._buffers[name] = np.zeros(size, np.uint8)

    def write(self, name: str, offset: int, bits: Array) -> None:
        self._buffers[name][offset : offset + bits.nbytes] = bits.view(np.uint8)

    def dispatch(self, passes: Sequence[Pass], timed: bool = False) -> float:
        for step in passes:
            program, bound = self._compiled[_key(step)], partial(self._bound, step)
            program.dispatch(step.grid, bound, self.size, self.watch)
        return 0

    def read(self, name: str, offset: int, size: int) -> Array:
        return self._buffers[name][offset : offset + size]

    def release(self) -> None:
        self._buffers, self._lengths = {}, {}

    def _bound(self, step: Pass, variable: Global) -> Array:
        """Without the guard, so that an index into it is out of bounds."""
        if variable.slot is None:
            return np.frombuffer(step.immediates, np.uint8)
        if isinstance(binding := step.bindings[variable.slot], Storage):
            return self._buffers[binding.buffer][: self._lengths.get(binding.buffer)]
        return np.frombuffer(bytearray(binding.data), np.uint8)

    def _plan(self, call: Call) -> Plan:
        self.plan, self.watch = super()._plan(call), Watch(math.inf)
        return self.plan

    def _run(
        self,
        call: Call,
        plan: Plan,
        memory: list[Region],
        conversions: Conversions,
        buffers: Buffers,
    ) -> Report:
        self._lengths = {region.name: region.guard_start for region in memory}
        return replace(super()._run(call, plan, memory, conversions, buffers), unguarded=())


class SanitizerBackend(Backend):
    takes_launch_files = True
    device = DEVICE

    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        compiled: dict[str, Program] = {}
        self._interpreters: dict[Variant, Interpreter] = {
            size: Interpreter(spec, self.device, size, compiled) for size in SIZES
        }
        for name, features in _MODEST.items() if spec.kernel else ():
            device = replace(DEVICE, features=features, limits=DEVICE.limits | DEFAULT_LIMITS)
            self._interpreters[name] = Interpreter(spec, device, SIZES[0], compiled)
        self._budget = spec.steps or USUAL_STEPS
        self._too_long: list[int] = []
        """The sizes in bytes of the cases that have run out of steps."""
        self._runs: dict[Variant, _Runs] = {}

    def views_for(self, call: Call) -> dict[str, View]:
        return self._interpreters[SIZES[0]].views_for(call)

    def prepare(self, call: Call) -> Kernel:
        if call.nbytes > self._budget * _BYTES_PER_STEP:
            raise Unsupported("the case is too large to interpret")
        if sum(nbytes <= call.nbytes for nbytes in self._too_long) >= _PATIENCE:
            raise Unsupported("smaller cases have run out of steps")
        self._runs, refusals = {}, []
        for variant, each in self._interpreters.items():
            try:
                kernel = each.prepare(call)
            except Unsupported as refusal:
                refusals.append(refusal)
                continue
            is_new = all(each.plan != other.interpreter.plan for other in self._runs.values())
            has_subgroups = any(program.has_subgroups for program in each.programs)
            if is_new or (has_subgroups and variant in SIZES):
                self._runs[variant] = _Runs(each, kernel, call, self._budget)
            if not has_subgroups and not (each.launch and each.launch.reads_device):
                break
        if not self._runs:
            raise refusals[0]
        self._chosen = next(iter(self._runs.values()))
        return self._run

    def choose(self, variant: Variant) -> None:
        usual, self._chosen = next(iter(self._runs.values())), self._runs[variant]
        self._chosen.budget = _OTHER_BUDGETS * self._budget
        if variant in SIZES:
            # A fallback for small subgroups may walk a whole tensor, or a whole workgroup.
            least = max(_LARGEST_WORKGROUP, *(each.size for each in usual.call.tensors.values()))
            trips = usual.baseline.trips
            self._chosen.most_trips = lambda line: max(least, _SLOWDOWN * trips[line])

    def time(self, call: Call, buffers: Buffers) -> Timing:
        raise Unsupported("the time that an interpreter takes says nothing of a kernel")

    def _run(self, buffers: Buffers) -> Report:
        runs, report, unfinished = self._chosen, Report(), None
        try:
            report = runs.run(buffers)
        except Hazard as hazard:
            runs.findings = [hazard.finding]
        except OutOfSteps as error:
            self._too_long.append(runs.call.nbytes)
            unfinished = str(error)
        programs = runs.interpreter.programs
        inspection = Inspection(
            tuple(runs.findings),
            {name: guards for each in programs for name, guards in each.statements.items()},
            frozenset(runs.baseline.reached),
            frozenset().union(*(each.sizes for each in programs)),
            any(each.has_subgroups for each in programs),
            round(runs.steps),
            runs.interpreter.plan.digest,
            unfinished,
            tuple(file for step in runs.interpreter.plan.passes for file in step.files),
        )
        return replace(report, inspection=inspection, variants=tuple(self._runs))


@dataclass
class _Runs:
    """A run of a plan, and those that find out whether the values that WGSL leaves open matter."""

    interpreter: Interpreter
    kernel: Kernel
    call: Call
    budget: float
    most_trips: Callable[[int], float] = lambda line: math.inf
    baseline: Watch = field(default_factory=lambda: Watch(0))
    steps: float = 0
    findings: list[Finding] = field(default_factory=list)

    def run(self, buffers: Buffers) -> Report:
        self.steps, self.baseline = 0, Watch(self.budget, most_trips=self.most_trips)
        report = self._once(buffers, self.baseline)
        self.findings = list(self.baseline.findings.values())
        doubts = self.baseline.doubts
        # Other poison changes no index, so the run that it is for need not repeat all this.
        if doubts and buffers.poison == NAN_POISON:
            outputs = {name: each.copy() for name, each in buffers.outputs.items()}
            for pattern in PATTERNS:
                effect_of = partial(self._effect, buffers, outputs, pattern)
                if together := effect_of(list(doubts)):
                    alone = ((site, effect) for site in doubts if (effect := effect_of([site])))
                    (kind, place), effect = next(alone, (next(iter(doubts)), together))
                    raise Hazard(kind, (place,), f"{doubts[kind, place]}; the value {effect}")
            for name, each in outputs.items():
                buffers.outputs[name][...] = each
        self.findings += [Finding("clue", kind, (at,), why) for (kind, at), why in doubts.items()]
        return report

    def _effect(
        self, buffers: Buffers, outputs: dict[str, Array], pattern: int, sites: list[Site]
    ) -> str | None:
        """What comes of another value at these sites, if anything does."""
        watch = Watch(self.baseline.steps * _SLOWDOWN**0.5, sites, pattern)
        try:
            self._once(buffers, watch)
        except Hazard as hazard:
            return f"can lead to a {hazard.finding.kind} at {hazard.finding.places[0]}"
        except OutOfSteps:
            return "decides how long a loop runs"
        for name, before in outputs.items():
            # Whether NaN is the right answer, as for the root of a negative, is for the judge.
            changed = (bits(before) != bits(after := buffers.outputs[name])) & (before != after)
            if len(indices := np.argwhere(changed & (before == before))):
                return f"reaches {name}{indices[0].tolist()}"
        if watch.writes.digest() != self.baseline.writes.digest():
            return "decides which places are written, by an index or a branch"
        return None

    def _once(self, buffers: Buffers, watch: Watch) -> Report:
        self.interpreter.watch = watch
        try:
            return self.kernel(buffers) or Report()
        finally:
            self.steps += watch.steps


def _key(step: Pass) -> str:
    return step.pipeline_key + step.origin(1)
