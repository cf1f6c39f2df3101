"""What every WebGPU backend does with a plan, whichever implementation executes it."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from importlib.resources import files

import numpy as np

from opgauge.backends.interface import Backend, BackendSpec, Buffers, Fault, Kernel, Report
from opgauge.backends.kernels.ops import bundled_plan
from opgauge.backends.launch.loading import read_launch
from opgauge.backends.launch.planner import Launch
from opgauge.backends.poison import halfwords, overrun_message
from opgauge.backends.webgpu.memory import Region, check_sizes, contents, destination, regions
from opgauge.backends.webgpu.plan import Pass, Plan, Storage
from opgauge.spec.formats import Array
from opgauge.spec.signature import Call

_PROBE_ITERATIONS = 1 << 20


class WebGpuBackend(Backend):
    """Buffers are known by name, and offsets and sizes are in bytes."""

    takes_launch_files = True

    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        self._launch = Launch(spec.kernel, read_launch(spec.kernel)) if spec.kernel else None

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
        plan = (self._launch.plan if self._launch else bundled_plan)(call, self.device)
        memory = regions(call, plan, self.device)
        for step in plan.passes:
            self.compile(step)
        return partial(self._run, call, plan, memory)

    def advise(self, reduction: int) -> str | None:
        # The cap is shared among a shader's loops, and a normalisation walks its row thrice.
        if reduction < 1024 or self.loop_cap is None or 3 * reduction < self.loop_cap:
            return None
        return (
            f"this adapter silently ends a shader's loops after {self.loop_cap:,} iterations in "
            f"all, and the case reduces {reduction:,} elements, so the kernel may be right; "
            f"try an adapter without a loop cap: {self.uncapped_adapter()}"
        )

    def uncapped_adapter(self) -> str:
        return "lavapipe from Mesa 26.2 or later, or a hardware GPU"

    @cached_property
    def loop_cap(self) -> int | None:
        """How many iterations a long loop really gets, if that is fewer than it asks for."""
        source = files(__package__).joinpath("loop_probe.wgsl").read_text(encoding="utf-8")
        probe = Pass(source, {0: Storage("state", writable=True)}, (1, 1, 1))
        self.compile(probe)
        self.allocate("state", 12)
        self.write("state", 0, np.array([_PROBE_ITERATIONS, 0, 0], np.uint32))
        self.dispatch([probe])
        done = int(self.read("state", 4, 4).view(np.uint32)[0])
        self.release()
        return done if done < _PROBE_ITERATIONS else None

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
        optional = set(call.op.optional) - bound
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
                raise Fault(overrun_message(region.name, overrun))
