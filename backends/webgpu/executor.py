"""The few operations that a WebGPU implementation has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from opgauge.backends.interface import Device
from opgauge.backends.wgsl.plan import Pass
from opgauge.spec.formats import Array


class Executor(ABC):
    """Buffers are known by name, and offsets and sizes are in bytes."""

    device: Device

    @abstractmethod
    def compile(self, step: Pass) -> None: ...

    @abstractmethod
    def allocate(self, name: str, size: int) -> None: ...

    @abstractmethod
    def write(self, name: str, offset: int, bits: Array) -> None: ...

    def copy(self, source: str, target: str, piece: slice) -> None:
        self.write(target, piece.start, self.read(source, piece.start, piece.stop - piece.start))

    @abstractmethod
    def dispatch(self, passes: Sequence[Pass], timed: bool = False) -> float:
        """If `timed`, wait and return the seconds between two timestamp queries around them."""

    @abstractmethod
    def read(self, name: str, offset: int, size: int) -> Array:
        """The buffer's contents as uint8."""

    @abstractmethod
    def release(self) -> None:
        """Free every buffer."""
