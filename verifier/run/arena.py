"""Memory that the runner owns and a worker can map, so that no tensor crosses a pipe.

It is a temporary file that the system deletes when its last user ends, however that happens.
"""

import ctypes
import mmap
import os
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from multiprocessing import reduction
from typing import IO, Any

import numpy as np

from opgauge.backends.interface import Buffers
from opgauge.backends.poison import GUARD_BYTES
from opgauge.spec.errors import Unavailable
from opgauge.spec.formats import Array
from opgauge.spec.signature import Call

_ZEROS = memoryview(bytes(1 << 20))


@dataclass(frozen=True)
class Arena:
    """A case's tensors, laid end to end in one file."""

    call: Call
    descriptor: int
    name: str
    """The file's path, which only Windows gives it."""

    @classmethod
    @contextmanager
    def create(cls, call: Call) -> Iterator["Arena"]:
        with ExitStack() as stack:
            try:
                file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
                _reserve(file, _size(call))
            except OSError as error:
                raise Unavailable(
                    f"no room for the {call.nbytes:,} bytes of case {call.label!r} in "
                    f"{tempfile.gettempdir()}: {error.strerror}; set TMPDIR to another folder"
                ) from None
            yield cls(call, file.fileno(), str(file.name))

    def map(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """The inputs and outputs, which count as a process's memory only while it holds them."""
        buffers = self.buffers()
        return dict(buffers.inputs), dict(buffers.outputs)

    def buffers(self, poison: int = 0, other_guards: bool = False) -> Buffers:
        memory = _mapped(self.descriptor, _size(self.call))
        arrays, rooms, offset = {}, {}, 0
        for name, tensor in self.call.tensors.items():
            rooms[name] = np.frombuffer(memory, np.uint8, tensor.nbytes + 2 * GUARD_BYTES, offset)
            arrays[name] = np.ndarray(tensor.shape, tensor.dtype, memory, offset + GUARD_BYTES)
            offset += _room(tensor.nbytes)
        inputs = {name: arrays.pop(name) for name in self.call.inputs}
        return Buffers(inputs, arrays, poison, other_guards, rooms)

    def lend(self, connection: Any) -> None:
        """Follow the pickled arena with its file, for the other end to take with `borrowed`."""
        if sys.platform != "win32":
            reduction.send_handle(connection, self.descriptor, None)

    @contextmanager
    def borrowed(self, connection: Any) -> Iterator["Arena"]:
        if sys.platform == "win32":
            descriptor = os.open(self.name, os.O_RDWR | os.O_TEMPORARY)
        else:
            descriptor = reduction.recv_handle(connection)
        try:
            yield replace(self, descriptor=descriptor)
        finally:
            os.close(descriptor)


def _size(call: Call) -> int:
    return sum(_room(tensor.nbytes) for tensor in call.tensors.values())


def _room(nbytes: int) -> int:
    """Whole pages, with room on each side that keeps an overrun out of the next tensor."""
    return nbytes + -nbytes % mmap.PAGESIZE + 2 * GUARD_BYTES


def _reserve(file: IO[bytes], size: int) -> None:
    """Write the file out. On a full disk, a store to a mapped hole would kill the process."""
    while size:
        size -= file.write(_ZEROS[:size])


if sys.platform == "win32":

    def _mapped(descriptor: int, size: int) -> Any:
        return mmap.mmap(descriptor, size)

else:
    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    _libc.mmap.argtypes = [*_libc.munmap.argtypes, *[ctypes.c_int] * 3, ctypes.c_int64]
    _libc.mmap.restype = ctypes.c_ssize_t

    def _mapped(descriptor: int, size: int) -> Any:
        """Python's own mmap holds a descriptor, so a kernel that kept its inputs would run out."""
        access = mmap.PROT_READ | mmap.PROT_WRITE
        if (address := _libc.mmap(None, size, access, mmap.MAP_SHARED, descriptor, 0)) == -1:
            raise MemoryError(f"cannot map {size:,} bytes: {os.strerror(ctypes.get_errno())}")
        memory = (ctypes.c_char * size).from_address(address)
        weakref.finalize(memory, _libc.munmap, address, size).atexit = False
        return memory
