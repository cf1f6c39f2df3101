"""How many jobs a run may have if the user does not say, and when one is worth starting."""

from collections.abc import Iterable, Mapping

from opgauge.backends.interface import BackendSpec, Device
from opgauge.backends.parallel import cores
from opgauge.cases.selection import Selection
from opgauge.reference.importers.imported import Imported

_MOST = 32
"""The runner cannot hand out cases fast enough for more."""
_WITH_A_DEVICE = 8
"""A WebGPU device takes 100 MB or more of a GPU's memory, and PyTorch 300 MB of the host's."""
_WITH_A_RUNTIME = 3
"""A CUDA context or a browser takes 500 MB, and keeps the buffers that it has freed."""
_ON_THE_HOST = ("numpy", "onnxruntime", "outputs", "sanitizer")
START_SECONDS = 1.0
_TO_IMPORT_A_FRAMEWORK = 4


def start_seconds(backends: Iterable[BackendSpec], selection: Selection) -> float:
    is_heavy = isinstance(selection.only_op, Imported) or any(spec.arrays for spec in backends)
    return START_SECONDS * (_TO_IMPORT_A_FRAMEWORK if is_heavy else 1)


def usual_limit(backends: Mapping[BackendSpec, Device | None]) -> int:
    """It can only rise as devices become known."""
    return min(cores(), *(_limit(spec, device) for spec, device in backends.items()))


def _limit(spec: BackendSpec, device: Device | None) -> int:
    if spec.is_function:
        if (arrays := spec.arrays or "numpy").startswith("jax") and arrays != "jax:cpu":
            return 1  # JAX takes most of a GPU's memory as it starts.
        # A function of NumPy arrays may load any library.
        is_on_host = arrays in ("numpy", "torch", "torch:cpu", "jax:cpu")
        return _WITH_A_DEVICE if is_on_host else _WITH_A_RUNTIME
    if spec.name == "wgpu":
        return _MOST if device and device.is_software else _WITH_A_DEVICE
    return _MOST if spec.name in _ON_THE_HOST else _WITH_A_RUNTIME
