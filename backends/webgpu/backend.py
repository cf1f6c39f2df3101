"""What every WebGPU backend does with a plan, whichever implementation executes it."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

from opgauge.backends.interface import Backend, Buffers, Fault, Kernel, Report
from opgauge.backends.kernels.ops import bundled_plan
from opgauge.backends.poison import halfwords
from opgauge.backends.webgpu.memory import Region, check_sizes, contents, destination, regions
from opgauge.backends.webgpu.plan import Pass, Plan
from opgauge.spec.formats import Array
from opgauge.spec.signature import Call


class WebGpuBackend(Backend):
    """Buffers are known by name, and offsets and sizes are in bytes."""

    @abstractmethod
    def compile(self, step: Pass) -> None: ...

    @abstractmethod
    def allocate(self, name: str, size: int) -> None: ...

    @abstractmethod
    def write(self, name: str, offset: int, bits: Array) -> None: ...

    @abstractmethod
    def dispatch(self, passes: Sequence[Pass]) -> None: ...

    @abstractmethod
    def read(self, name: str, offset: int, size: int) -> Array:
        """The buffer's contents as uint16."""

    @abstractmethod
    def release(self) -> None:
        """Free every buffer."""

    def prepare(self, call: Call) -> Kernel:
        check_sizes(call.sizes, self.device)
        plan = bundled_plan(call, self.device)
        memory = regions(call, plan, self.device)
        for step in plan.passes:
            self.compile(step)
        return partial(self._run, call, plan, memory)

    def _run(self, call: Call, plan: Plan, memory: list[Region], buffers: Buffers) -> Report:
        try:
            for region in memory:
                self.allocate(region.name, 2 * region.total)
                for piece in region.pieces():
                    bits = region.initial(piece, contents(region.name, plan, buffers))
                    self.write(region.name, 2 * piece.start, bits)
            self.dispatch(plan.passes)
            written = [region for region in memory if region.writable]
            for region in written:
                self._read_back(region, destination(region.name, plan, buffers))
        finally:
            self.release()
        bound = {plan.in_place.get(region.name, region.name) for region in written}
        optional = {tensor.name for tensor in call.op.outputs if tensor.optional} - bound
        return Report(
            omitted=tuple(
                name for name, out in call.outputs.items() if name in optional and out.size
            ),
            unguarded=tuple(region.name for region in written if not region.guard),
            tunables=plan.tunables,
        )

    def _read_back(self, region: Region, tensor: Array | None) -> None:
        for piece in region.pieces():
            bits = self.read(region.name, 2 * piece.start, 2 * (piece.stop - piece.start))
            if tensor is not None:
                target = halfwords(tensor)[piece]
                target[:] = bits[: target.size]
            if (overrun := region.overrun(piece, bits)).size:
                span = f"bytes {overrun[0]:,} to {overrun[-1] + 1:,} after it"
                raise Fault(f"write past the end of {region.name}: it changed {span}")
