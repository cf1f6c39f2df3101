"""A user's Python function as a backend."""

import importlib.util
import inspect
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numpy as np

from opgauge.backends.interface import (
    Backend,
    BackendSpec,
    Buffers,
    Device,
    Fault,
    Kernel,
    Report,
    store_outputs,
)
from opgauge.backends.poison import (
    GUARD_BYTES,
    INPUT_GUARD,
    OUTPUT_GUARD,
    halfwords,
    overrun_message,
)
from opgauge.backends.python.arrays import ArrayKind, to_numpy
from opgauge.backends.python.callables import with_signature
from opgauge.backends.timing import Timing, by_wall_clock
from opgauge.spec.errors import Unavailable, Unsupported, unknown
from opgauge.spec.formats import Array
from opgauge.spec.signature import Call


class FunctionBackend(Backend):
    def __init__(self, spec: BackendSpec, function: Callable[..., Any] | None = None) -> None:
        """Without `function`, it is imported from where `spec` names it."""
        super().__init__(spec)
        self._kind = ArrayKind.parse(spec.arrays or "numpy")
        self._function = with_signature(_load(spec.name) if function is None else function)
        self._takes_out = "out" in inspect.signature(self._function).parameters
        self.device = Device(self._kind.describe())

    def prepare(self, call: Call) -> Kernel:
        return partial(self._run, call)

    def time(self, call: Call, buffers: Buffers) -> Timing:
        """The arrays are moved to the device first, and are not part of the time."""
        inputs = {name: self._kind.convert(each) for name, each in buffers.inputs.items()}
        function = self._function
        if self._takes_out:
            function = partial(
                function, out=self._kind.convert(buffers.outputs[call.op.outputs[0].name])
            )
        return by_wall_clock(call.partial(function, inputs), self._kind.wait)

    def time_copy(self, nbytes: int) -> tuple[int, Timing]:
        source = self._kind.convert(np.ones(max(1, nbytes // 8), np.float32))
        copy = getattr(source, "clone", None) or source.copy
        return 2 * source.nbytes, by_wall_clock(copy, self._kind.wait)

    def _run(self, call: Call, buffers: Buffers) -> Report:
        inputs: dict[str, Any] = dict(buffers.inputs)
        moved: dict[str, _Guarded] = {}
        if self._kind.library != "numpy":
            moved = {
                name: _Guarded(name, each, INPUT_GUARD, self._kind) for name, each in inputs.items()
            }
            inputs = {name: guarded.tensor for name, guarded in moved.items()}
        first, function, out = call.op.outputs[0].name, self._function, None
        if self._takes_out:
            out = _Guarded(first, buffers.outputs[first], OUTPUT_GUARD, self._kind)
            function = partial(function, out=out.tensor)
        try:
            returned = call.partial(function, inputs)()
        except NotImplementedError as reason:
            raise Unsupported(str(reason) or "the kernel declined the case") from None

        for name, guarded in moved.items():
            buffers.inputs[name][...] = guarded.fetch()
        results = list(returned) if isinstance(returned, tuple | list) else [returned]
        if len(results) > len(call.op.outputs):
            raise Fault(f"too many outputs: got {len(results)} for {len(call.op.outputs)}")
        named = zip((tensor.name for tensor in call.op.outputs), results, strict=False)
        given = {name: to_numpy(result) for name, result in named if result is not None}
        return store_outputs(call, given | ({first: out.fetch()} if out else {}), buffers)


class _Guarded:
    """A copy of a tensor on the kernel's device, between two guards."""

    def __init__(self, name: str, array: Array, pattern: int, kind: ArrayKind) -> None:
        self._name, self._shape, self._pattern = name, array.shape, pattern
        guard = np.full(GUARD_BYTES // 2, pattern, np.uint16).view(array.dtype)
        self._own = slice(guard.size, guard.size + array.size)
        self._whole = kind.convert(np.concatenate([guard, array.reshape(-1), guard]))
        self.tensor = self._whole[self._own].reshape(array.shape)

    def fetch(self) -> Array:
        whole = to_numpy(self._whole)
        if np.any(halfwords(whole[: self._own.start]) != self._pattern):
            raise Fault(f"write before the start of {self._name}")
        if (changed := np.flatnonzero(halfwords(whole[self._own.stop :]) != self._pattern)).size:
            raise Fault(overrun_message(self._name, 2 * changed))
        return whole[self._own].reshape(self._shape)


def _load(name: str) -> Callable[..., Any]:
    where, _, attribute = name.rpartition(":")
    if not where or name.endswith(".py"):  # The colon may be a drive letter's.
        raise Unavailable("name a function, as file.py:function or module:function")
    try:
        module = _import_file(Path(where)) if where.endswith(".py") else _import_module(where)
    except SystemExit as error:
        raise Unavailable(f"{where} called sys.exit({error.code!r}) as it was imported") from None
    if not callable(function := getattr(module, attribute, None)):
        known = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise Unavailable(unknown("function", attribute, known))
    return cast(Callable[..., Any], function)


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, "")
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    """Under a name of its own, so that a file called `numpy.py` or `torch.py` hides nothing."""
    if not path.is_file():
        raise Unavailable(f"{path}: no such file")
    sys.path.append(str(path.resolve().parent))
    spec = importlib.util.spec_from_file_location("opgauge_kernel", path.resolve())
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
