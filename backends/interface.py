"""What a backend is, and how one is found."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import TypeAlias

import numpy as np

from opgauge.backends.inspection import Inspection
from opgauge.backends.python.arrays import copy_to_host, type_of
from opgauge.backends.timing import Timing, by_wall_clock
from opgauge.spec.errors import Unavailable, unknown
from opgauge.spec.formats import Array, Conversions
from opgauge.spec.signature import Call
from opgauge.spec.tensors import TensorType
from opgauge.spec.views import View

ENTRY_POINT_GROUP = "opgauge.backends"
_EXTRAS = ("browser", "onnxruntime", "onnxruntime-webgpu")

Tensors: TypeAlias = Mapping[str, Array]
Variant: TypeAlias = int | str
"""Of a simulated device: its subgroup size, or else a phrase such as "with no subgroups"."""


class CompileError(Exception):
    """A kernel does not compile. The message is the compiler's."""


class Fault(Exception):
    """A kernel ran and broke a rule, so it fails whatever its numbers are."""


def check_output(name: str, array: Array | None, expected: TensorType) -> Array:
    """Raise `Fault` unless a kernel gave this output, with the right dtype and shape."""
    if array is None:
        raise Fault(f"missing output: the kernel gave no {name}")
    if (given := type_of(array)) != expected:
        wrong = "dtype" if given.shape == expected.shape else "shape"
        raise Fault(f"wrong {wrong}: {name} is {given}, and should be {expected}")
    return array


@dataclass(frozen=True)
class Device:
    """Where kernels run. Features and limits go by their WebGPU names."""

    name: str
    is_gpu: bool = False
    """Whether a case's `requires` and `skipGpu` apply, as they do on software adapters too."""
    features: frozenset[str] = frozenset()
    limits: dict[str, int] = field(default_factory=dict)
    is_software: bool = False
    """A WebGPU adapter that runs on the CPU."""
    conversions: Conversions = field(default_factory=Conversions)
    """What the default profile holds its kernels to."""

    @property
    def largest_binding(self) -> int:
        return min(self.limits["maxStorageBufferBindingSize"], self.limits["maxBufferSize"])


@dataclass(frozen=True)
class Buffers:
    """The tensors of one run, under the schema's names."""

    inputs: Tensors
    outputs: Tensors
    poison: int
    """The 16 bits that fill the outputs now, and that should fill any scratch memory."""
    other_guards: bool = False
    """Whether inputs are to be surrounded by the second of their two guard values."""
    rooms: Tensors = field(default_factory=dict)
    """Each tensor's own bytes, with `GUARD_BYTES` on either side for the backend to use."""


@dataclass(frozen=True)
class Report:
    """What a kernel has to say about a run, besides its outputs."""

    omitted: tuple[str, ...] = ()
    """Optional outputs that it does not compute."""
    unguarded: tuple[str, ...] = ()
    """Buffers in which a write past the end would have gone unseen."""
    tunables: frozenset[str] = frozenset()
    """The tunables that it honours."""
    overwritten: tuple[str, ...] = ()
    """Inputs that it returned an output in, and so was free to change."""
    conversions: Conversions | None = None
    """In place of the device's, where they depend on the kernel."""
    shaders: str | None = None
    """A digest of the pipelines that it ran."""
    variants: tuple[Variant, ...] = ()
    """The devices that it can be run as, on each of which it must be right. This ran the first."""
    inspection: Inspection | None = None


def store_outputs(call: Call, given: Tensors, buffers: Buffers) -> Report:
    """For a kernel that returns arrays: check them, and copy them into the buffers."""
    omitted = tuple(name for name in call.outputs if name in call.op.optional and name not in given)
    for name, expected in call.outputs.items():
        if name not in omitted:
            copy_to_host(check_output(name, given.get(name), expected), buffers.outputs[name])
    return Report(omitted)


Kernel: TypeAlias = Callable[[Buffers], Report | None]
"""Fills the outputs from the inputs."""


@dataclass(frozen=True)
class BackendSpec:
    """Enough to start a backend in another process."""

    name: str
    adapter: str | None = None
    kernel: Path | None = None
    """A launch file."""
    arrays: str | None = None
    """The kind of array that a Python function takes."""
    outputs: Path | None = None
    """A folder of results that were computed elsewhere."""
    steps: int | None = None
    """The most work that the sanitizer may spend on one run."""
    allow_commands: bool = False
    """Whether the launch file may run programs."""

    @property
    def is_function(self) -> bool:
        """Whether the name is `file.py:function`, `module:function` or a solution's `file.py`."""
        return ":" in self.name or self.name.endswith(".py")

    def start(self) -> "Backend":
        found = {each.name: each for each in entry_points(group=ENTRY_POINT_GROUP)}
        name = "python" if self.is_function else self.name
        if name not in found:
            raise Unavailable(unknown("backend", name, sorted(found)))
        try:
            backend: Backend = found[name].load()(self)
        except ModuleNotFoundError as error:
            hint = f"; install opgauge with the extra [{name}]" if name in _EXTRAS else ""
            raise Unavailable(f"{error}{hint}") from None
        return backend


class Backend(ABC):
    """Made once in a worker process, from a `BackendSpec`. May raise `Unavailable`."""

    device = Device("CPU")
    takes_launch_files = False

    def __init__(self, spec: BackendSpec) -> None:
        if spec.kernel and not self.takes_launch_files:
            raise Unavailable("--kernel needs a WGSL backend: wgpu, browser or sanitizer")
        self.spec = spec

    def views_for(self, call: Call) -> dict[str, View]:
        """Those of the call's views that its kernel is given. `prepare` then sees no others."""
        return {}

    @abstractmethod
    def prepare(self, call: Call) -> Kernel:
        """Compile for `call`, before any tensor exists. Raise `Unsupported` to decline it."""

    def route(self, call: Call) -> str | None:
        """What a run would report as its `shaders`. It compiles nothing."""
        return None

    def choose(self, variant: Variant) -> None:
        """For the next runs of the prepared kernel, out of those that its report lists."""
        raise NotImplementedError

    def time(self, call: Call, buffers: Buffers) -> Timing:
        kernel = self.prepare(call)
        return by_wall_clock(lambda: kernel(buffers))

    def time_copy(self, nbytes: int) -> tuple[int, Timing] | None:
        """Time a plain copy that moves about `nbytes`, and say how many it did move."""
        if self.device.is_gpu:
            return None
        source, copy = np.ones((2, max(1, nbytes // 2)), np.uint8)
        return 2 * source.size, by_wall_clock(lambda: np.copyto(copy, source))

    def excuse(self, call: Call, buffers: Buffers) -> str | None:
        """A limit of the device that this call runs into, which makes its numbers say nothing."""
        return None

    def close(self) -> None:  # noqa: B027
        """Let go of anything that would outlive the process."""
