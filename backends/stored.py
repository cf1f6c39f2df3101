"""Results that were computed elsewhere and saved as safetensors, as a backend."""

from pathlib import Path
from urllib.parse import quote

from safetensors import SafetensorError
from safetensors.numpy import load_file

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
from opgauge.spec.signature import Call


def file_of(folder: Path, call: Call) -> Path:
    """Where a case lies in an export, and its result in a folder of outputs."""
    return folder / call.op.id / f"{quote(call.label, safe='')}.safetensors"


class StoredOutputs(Backend):
    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        if spec.outputs is None or not spec.outputs.is_dir():
            raise Unavailable(f"--outputs must name a folder, not {spec.outputs}")
        self._folder = spec.outputs
        self.device = Device(str(spec.outputs))

    def prepare(self, call: Call) -> Kernel:
        path = file_of(self._folder, call)
        if not path.is_file():
            raise Unsupported(f"there is no {path}")

        def read(buffers: Buffers) -> Report:
            with located(str(path)):
                try:
                    given = call.op.name_outputs(load_file(path))
                except SafetensorError as error:
                    raise InvalidInput(str(error)) from None
            return store_outputs(call, given, buffers)

        return read
