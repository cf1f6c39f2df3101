"""Results that were computed elsewhere and saved as safetensors, as a backend."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
from safetensors import SafetensorError, deserialize

from opgauge.backends.interface import (
    Backend,
    BackendSpec,
    Buffers,
    Device,
    Kernel,
    Report,
    store_outputs,
)
from opgauge.spec.errors import InvalidInput, Unavailable, Unsupported, located
from opgauge.spec.formats import Array
from opgauge.spec.signature import Call

_SUFFIX = ".safetensors"
_LONGEST_FILE_NAME = 255
_KEPT_LETTERS = 64
"""Of a shortened name, which leaves room in the 260 characters of a Windows path."""
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)\.", re.I)
_DTYPES = {
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "BOOL": "bool",
}


class CaseFiles:
    """Where cases lie in an export, and their results in a folder of outputs.

    A file has its case's name, percent-encoded. Where some file system could not hold that, or
    tell it from a neighbour, it has the start of that name, a plus sign and a digest.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listings: dict[str, defaultdict[str, set[str]]] = {}

    def find(self, call: Call) -> Path | None:
        """Letter case counts even where the file system ignores it."""
        for name in (_shortened(call.label), _spelt_out(call.label)):
            if name in self._spellings(call, name):
                return self._folder / call.op.id / name
        return None

    def place(self, call: Call) -> Path:
        """The case's file if it has one, or else a free path, which is then its own."""
        if found := self.find(call):
            return found
        name = self.name_for(call)
        self._spellings(call, name).add(name)
        return self._folder / call.op.id / name

    def others(self, op_id: str, names: Iterable[str]) -> list[str]:
        """The cases, besides those named, that have a file. A shortened name stays so."""
        known = {spell(name) for name in names for spell in (_spelt_out, _shortened)}
        paths = sorted((self._folder / op_id).glob(f"*{_SUFFIX}"))
        return [unquote(path.stem) for path in paths if path.name not in known]

    def name_for(self, call: Call) -> str:
        name = _spelt_out(call.label)
        unfit = len(name) > _LONGEST_FILE_NAME or _WINDOWS_DEVICE.match(name)
        return _shortened(call.label) if unfit or self._spellings(call, name) else name

    def _spellings(self, call: Call, name: str) -> set[str]:
        """The files of the op whose names are this one, in any letter case."""
        if call.op.id not in self._listings:
            listing = self._listings[call.op.id] = defaultdict(set)
            if (folder := self._folder / call.op.id).is_dir():
                for path in folder.iterdir():
                    listing[path.name.lower()].add(path.name)
        return self._listings[call.op.id][name.lower()]


def _spelt_out(case: str) -> str:
    return quote(case, safe="") + _SUFFIX


def _shortened(case: str) -> str:
    """Percent-encoding leaves no plus sign, so this is never another case's full name."""
    start = re.sub(r"[^\w-]+", "_", case, flags=re.ASCII)[:_KEPT_LETTERS]
    return f"{start}+{hashlib.sha256(case.encode()).hexdigest()[:16]}{_SUFFIX}"


class StoredOutputs(Backend):
    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        if spec.outputs is None or not spec.outputs.is_dir():
            raise Unavailable(f"--outputs must name a folder, not {spec.outputs}")
        self._folder, self._files = spec.outputs, CaseFiles(spec.outputs)
        self.device = Device(str(spec.outputs))

    def prepare(self, call: Call) -> Kernel:
        if (path := self._files.find(call)) is None:
            raise Unsupported(
                f"there is no {self._folder / call.op.id / self._files.name_for(call)}"
            )

        def read(buffers: Buffers) -> Report:
            with located(str(path)):
                try:
                    given = call.op.name_outputs(_load(path))
                except (SafetensorError, OSError) as error:
                    raise InvalidInput(str(error)) from None
            return store_outputs(call, given, buffers)

        return read


def _load(path: Path) -> dict[str, Array]:
    """safetensors can save NumPy's 8-bit floats, but its own loader cannot read them."""
    arrays = {}
    for name, tensor in deserialize(path.read_bytes()):  # type: ignore[no-untyped-call]
        if (dtype := _DTYPES.get(tensor["dtype"])) is None:
            raise InvalidInput(f"{name} is {tensor['dtype']}, which is not supported")
        arrays[name] = np.frombuffer(tensor["data"], dtype).reshape(tensor["shape"])
    return arrays
