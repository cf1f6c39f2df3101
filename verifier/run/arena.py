"""Memory that the runner owns and a worker can map, so that no tensor crosses a pipe."""

import mmap
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from opgauge.backends.poison import GUARD_BYTES
from opgauge.spec.formats import Array
from opgauge.spec.signature import Call


@dataclass(frozen=True)
class Arena:
    """A case's tensors, laid end to end in one file."""

    path: str
    call: Call

    @classmethod
    @contextmanager
    def create(cls, call: Call) -> Iterator["Arena"]:
        if sys.platform == "linux":
            # Nameless, so that it cannot outlive the run, and not limited by /dev/shm's size.
            file = os.fdopen(os.memfd_create("opgauge"), "r+b")
            path = f"/proc/{os.getpid()}/fd/{file.fileno()}"
        else:
            file = tempfile.NamedTemporaryFile()  # noqa: SIM115
            path = file.name
        with file:
            file.truncate(sum(_room(tensor.nbytes) for tensor in call.tensors.values()))
            yield cls(path, call)

    def map(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """The inputs and outputs, which count as a process's memory only while it holds them."""
        with os.fdopen(
            os.open(self.path, os.O_RDWR | getattr(os, "O_TEMPORARY", 0)), "r+b"
        ) as file:
            memory = mmap.mmap(file.fileno(), 0)
        arrays, offset = {}, 0
        for name, tensor in self.call.tensors.items():
            arrays[name] = np.ndarray(tensor.shape, tensor.dtype, memory, offset)
            offset += _room(tensor.nbytes)
        inputs = {name: arrays.pop(name) for name in self.call.inputs}
        return inputs, arrays


def _room(nbytes: int) -> int:
    """Whole pages, with a gap that keeps a native kernel's overrun out of the next tensor."""
    return nbytes + -nbytes % mmap.PAGESIZE + GUARD_BYTES
