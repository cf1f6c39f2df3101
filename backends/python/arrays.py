"""Moving arrays between NumPy and the libraries that users' kernels are written in."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from opgauge.spec.errors import InvalidInput, Unavailable, unknown
from opgauge.spec.formats import Array

_LIBRARIES = ("numpy", "torch", "jax", "cupy")


def to_numpy(array: Any) -> Array:
    """A NumPy, PyTorch, JAX or CuPy array on the host. None of the last three is imported."""
    if hasattr(array, "detach"):
        if str(array.dtype) == "torch.bfloat16":
            return to_numpy(array.detach().view(import_module("torch").int16)).view("bfloat16")
        try:
            array = array.numpy(force=True)
        except TypeError:
            raise InvalidInput(f"{array.dtype} is not supported") from None
    elif hasattr(array, "__cuda_array_interface__") and hasattr(array, "get"):
        array = array.get()
    return np.asarray(array)


@dataclass(frozen=True)
class ArrayKind:
    """A library and one of its devices, as `--arrays` names them: `torch:cuda`."""

    library: str
    device: str

    @classmethod
    def parse(cls, text: str) -> "ArrayKind":
        library, _, device = text.partition(":")
        if library not in _LIBRARIES:
            raise Unavailable(unknown("array library", library, _LIBRARIES))
        kind = cls(library, device)
        try:
            kind.convert(np.zeros(1, np.float32))
        except Exception as error:
            raise Unavailable(f"--arrays {text}: {error}") from None
        return kind

    def convert(self, array: Array) -> Any:
        """`array` as this kind. On the host it may share the memory."""
        module = import_module(self.library)
        if self.library == "torch":
            if array.dtype == "bfloat16":
                return self.convert(array.view(np.int16)).view(module.bfloat16)
            return module.from_numpy(array).to(self.device or "cpu")
        if self.library == "jax":
            return module.device_put(array.copy(), module.devices(self.device or None)[0])
        if self.device:
            raise ValueError(f"{self.library} takes no device")
        return module.asarray(array)

    def wait(self, result: object) -> None:
        """Tile until the device has computed `result`."""
        module = import_module(self.library)
        if self.library == "jax":
            module.block_until_ready(result)
        elif self.library == "cupy":
            module.cuda.Device().synchronize()
        elif self.library == "torch":
            module.get_device_module(self.device or "cpu").synchronize()

    def describe(self) -> str:
        module = import_module(self.library)
        name = f"{self.library} {module.__version__}"
        if self.library == "torch" and self.device.startswith("cuda"):
            return f"{name}, {module.cuda.get_device_name(self.device)}"
        return f"{name}, {self.device}" if self.device else name
