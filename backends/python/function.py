"""A user's Python function as a backend."""

import importlib.util
import inspect
import sys
from collections.abc import Callable
from dataclasses import replace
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
from opgauge.backends.poison import OUTPUT_GUARD, guard_for, repeated
from opgauge.backends.python.arrays import ArrayKind
from opgauge.backends.python.callables import with_signature
from opgauge.backends.python.placed import Placed
from opgauge.backends.timing import Timing, by_wall_clock, one_at_a_time
from opgauge.spec.errors import Unavailable, Unsupported, unknown
from opgauge.spec.signature import Call
from opgauge.spec.views import View


class FunctionBackend(Backend):
    def __init__(self, spec: BackendSpec, function: Callable[..., Any] | None = None) -> None:
        """Without `function`, it is imported from where `spec` names it."""
        super().__init__(spec)
        self._kind = ArrayKind.parse(spec.arrays or "numpy")
        self._function = with_signature(_load(spec.name) if function is None else function)
        self._takes_out = "out" in inspect.signature(self._function).parameters
        self.device = Device(self._kind.describe())

    def views_for(self, call: Call) -> dict[str, View]:
        return call.views if self._kind.has_pointers else {}

    def prepare(self, call: Call) -> Kernel:
        indices = [tensor.name for tensor in call.op.inputs if tensor.role == "index"]
        for name, tensor in call.tensors.items():
            if not (
                self._kind.has_pointers or name in indices or self._kind.can_hold(tensor.dtype)
            ):
                raise Unsupported(f"{name} is {tensor.dtype}, which needs JAX_ENABLE_X64=1")
        return partial(self._run, call)

    def time(self, call: Call, buffers: Buffers) -> Timing:
        """The arrays are copied to the device first, and are not part of the time."""
        buffers = replace(buffers, rooms={})
        work, placed = self._bind(call, buffers)
        if not (overwritten := self._overwritten(call, self._named(call, work()), placed)):
            return by_wall_clock(work, self._kind.wait)
        originals = {name: self._kind.convert(buffers.inputs[name]) for name in overwritten}

        def reset() -> None:
            for name, original in originals.items():
                placed[name].tensor[...] = original

        return one_at_a_time(reset, work, self._kind.wait)

    def time_copy(self, nbytes: int) -> tuple[int, Timing]:
        source = self._kind.convert(np.ones(max(1, nbytes // 8), np.float32))
        copy = getattr(source, "clone", None) or source.copy
        return 2 * source.nbytes, by_wall_clock(copy, self._kind.wait)

    def _run(self, call: Call, buffers: Buffers) -> Report:
        work, placed = self._bind(call, buffers)
        try:
            returned = work()
        except NotImplementedError as reason:
            raise Unsupported(str(reason) or "the kernel declined the case") from None
        except Exception as error:
            if not call.views:
                raise
            self._kind.wait(None)  # An illegal access raises again here, and is no refusal.
            raise Unsupported(f"{type(error).__name__}: {error}") from None

        given = self._named(call, returned)
        overwritten = self._overwritten(call, given, placed)
        if any(0 in call.views[name].strides for name in overwritten if name in call.views):
            raise Unsupported("a broadcast view has no room for a result")
        for each in placed.values():
            each.read_back()
        if self._takes_out:
            first = call.op.outputs[0].name
            given[first] = buffers.outputs[first]
        return replace(store_outputs(call, given, buffers), overwritten=overwritten)

    def _bind(self, call: Call, buffers: Buffers) -> tuple[Callable[[], Any], dict[str, Placed]]:
        """The function with its arguments, and the tensors among them that it could write."""
        kind, first, arrays = self._kind, call.op.outputs[0].name, dict(buffers.inputs)
        guards = {n: guard_for(call, n, each, buffers.other_guards) for n, each in arrays.items()}
        if self._takes_out:
            arrays[first] = buffers.outputs[first]
            guards[first] = repeated(OUTPUT_GUARD, call.outputs[first].dtype)
        placed = {
            name: Placed(name, a, guards[name], kind, call.views.get(name), buffers.rooms.get(name))
            for name, a in arrays.items()
            if kind.has_pointers
        }
        tensors = {n: placed[n].tensor if placed else kind.convert(a) for n, a in arrays.items()}
        function = (
            partial(self._function, out=tensors[first]) if self._takes_out else self._function
        )
        return call.partial(function, tensors), placed

    def _named(self, call: Call, returned: Any) -> dict[str, Any]:
        """The outputs that were returned. With `out`, the first is not taken from there."""
        results = list(returned) if isinstance(returned, tuple | list) else [returned]
        if len(results) > len(call.op.outputs):
            raise Fault(f"too many outputs: got {len(results)} for {len(call.op.outputs)}")
        named = list(zip((tensor.name for tensor in call.op.outputs), results, strict=False))
        return {name: result for name, result in named[self._takes_out :] if result is not None}

    def _overwritten(
        self, call: Call, given: dict[str, Any], placed: dict[str, Placed]
    ) -> tuple[str, ...]:
        inputs = (name for name in call.inputs if name in placed)
        return tuple(name for name in inputs if any(map(placed[name].holds, given.values())))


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
