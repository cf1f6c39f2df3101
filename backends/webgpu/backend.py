"""What every WebGPU backend does with a plan, whichever implementation executes it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from opgauge.backends.interface import Backend, BackendSpec, Buffers, Fault, Kernel, Report
from opgauge.backends.poison import overrun_message, raw_bytes
from opgauge.backends.strided import gather
from opgauge.backends.timing import Timing
from opgauge.backends.webgpu import probes
from opgauge.backends.webgpu.conversions import ConversionProbe
from opgauge.backends.webgpu.executor import Executor
from opgauge.backends.webgpu.loop_cap import cuts_short
from opgauge.backends.webgpu.memory import (
    Contents,
    Region,
    check_sizes,
    contents,
    destination,
    regions,
)
from opgauge.backends.webgpu.slots import in_slots, through_slots, with_slots
from opgauge.backends.wgsl.kernels.ops import bundled_plan
from opgauge.backends.wgsl.launch.model import LaunchFile
from opgauge.backends.wgsl.launch.planner import Launch, check_outputs_are_bound
from opgauge.backends.wgsl.plan import Pass, Plan
from opgauge.spec.formats import Array, Conversions
from opgauge.spec.signature import Call
from opgauge.spec.views import View


class WebGpuBackend(Backend, Executor):
    takes_launch_files = True

    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        self.launch = None
        if spec.kernel:
            self.launch = Launch(spec.kernel, LaunchFile.read(spec.kernel), spec.allow_commands)
        self.conversion_probe = ConversionProbe(self)

    def views_for(self, call: Call) -> dict[str, View]:
        return self.launch.views_for(call) if self.launch else {}

    def prepare(self, call: Call) -> Kernel:
        call = replace(call, views=self.views_for(call))
        plan, slots = self._plan(call), self._slots_for(call)
        memory = regions(in_slots(call, slots), plan, self.device)
        for step in plan.passes:
            self.compile(step)
        if self.launch:
            check_outputs_are_bound(plan, call)
        if call.is_empty:
            plan, memory = Plan(()), []
        conversions = self.conversion_probe.of_passes(plan.passes)
        kernel = partial(self._run, in_slots(call, slots), plan, memory, conversions)
        return partial(through_slots, kernel, slots)

    def route(self, call: Call) -> str | None:
        return self._plan(replace(call, views=self.views_for(call))).digest

    def time(self, call: Call, buffers: Buffers) -> Timing:
        return probes.time_passes(self, *self._staged(call, buffers))

    def time_copy(self, nbytes: int) -> tuple[int, Timing]:
        return probes.time_copy(self, nbytes)

    def excuse(self, call: Call, buffers: Buffers) -> str | None:
        if self.loop_cap is None or not cuts_short(self, *self._staged(call, buffers)):
            return None
        return (
            f"this adapter silently ends a shader's loops after {self.loop_cap:,} iterations in "
            "all, and has done so here; "
            f"try an adapter without a loop cap: {self.uncapped_adapter}"
        )

    @cached_property
    def uncapped_adapter(self) -> str:
        return "lavapipe from Mesa 26.2 or later, or a hardware GPU"

    @cached_property
    def loop_cap(self) -> int | None:
        return probes.loop_cap(self)

    def _plan(self, call: Call) -> Plan:
        check_sizes(call.tensor_bytes, self.device)
        return (self.launch.plan if self.launch else bundled_plan)(call, self.device)

    def _staged(
        self, call: Call, buffers: Buffers
    ) -> tuple[Sequence[Pass], dict[Region, Contents]]:
        plan, slots = self._plan(call), self._slots_for(call)
        call, buffers = in_slots(call, slots), with_slots(buffers, slots)
        memory = regions(call, plan, self.device)
        return plan.passes, {each: contents(each.name, call, plan, buffers) for each in memory}

    def _slots_for(self, call: Call) -> set[str]:
        return self.launch.slots_for(call) if self.launch else set()

    def _run(
        self,
        call: Call,
        plan: Plan,
        memory: list[Region],
        conversions: Conversions,
        buffers: Buffers,
    ) -> Report:
        filled = {region: contents(region.name, call, plan, buffers) for region in memory}
        try:
            for region in memory:
                probes.upload(self, region, filled[region])
            self.dispatch(plan.passes)
            written = [region for region in memory if region.writable]
            for region in written:
                tensor, guard = destination(region.name, plan, buffers), filled[region].guard
                if view := call.views.get(region.name):
                    self._read_back(region, guard, storage := np.empty_like(filled[region].data))
                    gather(region.name, storage, view, guard, tensor)
                else:
                    self._read_back(region, guard, tensor)
        finally:
            self.release()
        bound = {plan.in_place.get(region.name, region.name) for region in written}
        optional = set(call.op.optional) - bound
        return Report(
            omitted=tuple(
                name for name, out in call.outputs.items() if name in optional and out.size
            ),
            unguarded=tuple(region.name for region in written if not region.guard),
            tunables=plan.tunables,
            conversions=conversions,
            shaders=plan.digest,
        )

    def _read_back(self, region: Region, guard: Array, tensor: Array | None) -> None:
        for piece in region.pieces():
            held = self.read(region.name, piece.start, piece.stop - piece.start)
            if tensor is not None:
                target = raw_bytes(tensor)[piece]
                target[:] = held[: target.size]
            if (overrun := region.overrun(piece, held, guard)).size:
                raise Fault(overrun_message(region.name, overrun, guard.itemsize))
