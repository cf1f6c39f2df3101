"""What a backend is, and how one is found."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import TypeAlias

from opgauge.spec.errors import Unavailable, unknown
from opgauge.spec.formats import Array
from opgauge.spec.signature import Call, TensorType

ENTRY_POINT_GROUP = "opgauge.backends"

Tensors: TypeAlias = Mapping[str, Array]


class CompileError(Exception):
    """A kernel does not compile. The message is the compiler's."""


class Fault(Exception):
    """A kernel ran and broke a rule, so it fails whatever its numbers are."""


def check_output(name: str, array: Array | None, expected: TensorType) -> Array:
    """Raise `Fault` unless a kernel gave this output, with the right dtype and shape."""
    if array is None:
        raise Fault(f"missing output: the kernel gave no {name}")
    if (given := TensorType.of(array)) != expected:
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


@dataclass(frozen=True)
class Buffers:
    """The tensors of one run, under the schema's names."""

    inputs: Tensors
    outputs: Tensors
    poison: int
    """The 16 bits that fill the outputs now, and that should fill any scratch memory."""


@dataclass(frozen=True)
class Report:
    """What a kernel has to say about a run, besides its outputs."""

    omitted: tuple[str, ...] = ()
    """Optional outputs that it does not compute."""
    unguarded: tuple[str, ...] = ()
    """Buffers in which a write past the end would have gone unseen."""
    tunables: frozenset[str] = frozenset()
    """The tunables that it honours."""


Kernel: TypeAlias = Callable[[Buffers], Report | None]
"""Fills the outputs from the inputs."""


@dataclass(frozen=True)
class BackendSpec:
    """Enough to start a backend in another process."""

    name: str
    adapter: str | None = None
    kernel: Path | None = None

    def start(self) -> "Backend":
        found = {each.name: each for each in entry_points(group=ENTRY_POINT_GROUP)}
        if self.name not in found:
            raise Unavailable(unknown("backend", self.name, sorted(found)))
        backend: Backend = found[self.name].load()(self)
        return backend


class Backend(ABC):
    """Made once in a worker process, from a `BackendSpec`. May raise `Unavailable`."""

    device = Device("CPU")

    def __init__(self, spec: BackendSpec) -> None:
        self.spec = spec

    @abstractmethod
    def prepare(self, call: Call) -> Kernel:
        """Compile for `call`, before any tensor exists. Raise `Unsupported` to decline it."""

    def advise(self, reduction: int) -> str | None:
        """A quirk of the device that could explain a failure on a reduction of this length."""
        return None
