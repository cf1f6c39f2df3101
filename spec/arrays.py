"""The array API, with the few things that it lacks, for NumPy and for libraries on a GPU."""

import math
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any

import array_api_compat
import numpy as np

_LONG = 4096
_NUMPY_TYPES = (np.ndarray, np.generic, float)


class Namespace:
    """One library on one device. Whatever is not defined here is the standard's own."""

    def __init__(self, module: ModuleType, device: Any) -> None:
        self._module, self.device = module, device
        self._is_torch = array_api_compat.is_torch_namespace(module)
        self.is_on_host = str(device) == "cpu"

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(self._module, name))
        return found

    def array(self, values: Any, dtype: str = "float64") -> Any:
        """A number, or an array from the host or this device, as `dtype` on this device."""
        kind = getattr(self._module, dtype)
        return self._module.asarray(values, dtype=kind, device=self.device)

    def view(self, array: Any, dtype: str) -> Any:
        """The same bits, as another type of that width."""
        return self.asarray(array).view(self.array(0, dtype).dtype)

    def on_host(self, array: Any) -> Any:
        return np.asarray(array_api_compat.to_device(array, "cpu"))

    def dtype_of(self, array: Any) -> str:
        return str(array.dtype).rpartition(".")[2]

    def largest(self, array: Any) -> float:
        """NaN if there is one, and 0 for an empty array."""
        if isinstance(array, float):
            return array
        return float(self.max(array)) if math.prod(array.shape) else 0.0

    def largest_size(self, array: Any) -> float:
        """Likewise, of the magnitudes."""
        return self.largest(abs(array))

    def clip_in_place(self, array: Any, low: float, high: float) -> Any:
        return self._module.clip(array, low, high)

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        return self._module.where(condition, *self._pair(a, b))

    def maximum(self, a: Any, b: Any) -> Any:
        return self._module.maximum(*self._pair(a, b))

    def minimum(self, a: Any, b: Any) -> Any:
        return self._module.minimum(*self._pair(a, b))

    def special(self, name: str, x: Any) -> Any:
        """A function such as erf, which each library keeps in a module of its own."""
        library = self._module.__name__.rpartition(".")[2]
        home = {"numpy": "scipy", "torch": "torch", "cupy": "cupyx.scipy"}[library]
        return getattr(import_module(f"{home}.special"), name)(x)

    def running_max(self, rows: Any) -> Any:
        """Along the last axis."""
        return (
            rows.cummax(-1).values if self._is_torch else self._module.maximum.accumulate(rows, -1)
        )

    def scatter(self, into: Any, indices: Any, values: Any, combine: str) -> Any:
        """A copy of `into`, combined along its last axis by NumPy's function of this name."""
        if self._is_torch:
            reductions = {"add": "sum", "multiply": "prod", "maximum": "amax", "minimum": "amin"}
            return into.scatter_reduce(-1, indices, values, reductions[combine])
        result = into.copy()
        *leading, _ = self._module.indices(indices.shape, sparse=True)
        getattr(self._module, combine).at(result, (*leading, indices), values)
        return result

    def _pair(self, a: Any, b: Any) -> tuple[Any, Any]:
        """Not every library takes a plain number in place of an array."""
        dtype = next((self.dtype_of(x) for x in (a, b) if hasattr(x, "dtype")), "float64")
        # Unlike a copy from the host, filling does not wait for the device.
        full = partial(self.full, (), dtype=getattr(self._module, dtype), device=self.device)
        a, b = (x if hasattr(x, "dtype") else full(x) for x in (a, b))
        return a, b


class _NumPy(Namespace):
    def __init__(self) -> None:
        super().__init__(np, "cpu")  # Its wrapper in array_api_compat takes 70 ms to import.
        # NumPy's functions of these names wrap the ufuncs, and take longer than a small array does.
        reductions = {"max": np.maximum, "min": np.minimum, "sum": np.add}
        for name, ufunc in (reductions | {"any": np.logical_or, "all": np.logical_and}).items():
            setattr(self, name, partial(ufunc.reduce, axis=None))

    def array(self, values: Any, dtype: str = "float64") -> Any:
        return np.asarray(values, dtype)

    def argsort(self, array: Any, **options: Any) -> Any:
        """NumPy's own is not stable by default, and has no `descending`."""
        return import_module("array_api_compat.numpy").argsort(array, **options)

    def largest_size(self, array: Any) -> float:
        if np.size(array) > _LONG:  # Two passes that only read are quicker than one that writes.
            return max(float(self.max(array)), -float(self.min(array)))
        return super().largest_size(array)

    def clip_in_place(self, array: Any, low: float, high: float) -> Any:
        return array.clip(low, high, array if array.ndim else None)

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        return np.where(condition, a, b)

    def maximum(self, a: Any, b: Any) -> Any:
        return a.clip(b, math.inf) if _is_a_long_limit(a, b) else np.maximum(a, b)

    def minimum(self, a: Any, b: Any) -> Any:
        return a.clip(-math.inf, b) if _is_a_long_limit(a, b) else np.minimum(a, b)


def _is_a_long_limit(a: Any, b: Any) -> bool:
    """NumPy's `clip` is vectorised against one number, and its `maximum` is not."""
    return type(b) is float and getattr(a, "size", 0) > _LONG and a.dtype == np.float64


def namespace(array: Any) -> Namespace:
    if isinstance(array, _NUMPY_TYPES):
        return numpy_namespace()
    return _namespace(array_api_compat.array_namespace(array), array_api_compat.device(array))


numpy_namespace = cache(_NumPy)
_namespace = cache(Namespace)
