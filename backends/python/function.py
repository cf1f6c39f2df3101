"""A user's Python function as a backend."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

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
from opgauge.backends.python.following import Follower
from opgauge.backends.python.loading import callable_in, import_source, split_name
from opgauge.backends.python.placed import Placed
from opgauge.backends.timing import Timing, by_wall_clock, one_at_a_time
from opgauge.spec.errors import Unsupported
from opgauge.spec.formats import Conversions
from opgauge.spec.signature import Call
from opgauge.spec.views import View


class FunctionBackend(Backend):
    def __init__(self, spec: BackendSpec, function: Callable[..., Any] | None = None) -> None:
        """Without `function`, it is imported from where `spec` names it."""
        super().__init__(spec)
        self._kind = ArrayKind.parse(spec.arrays or "numpy")
        kernel = _load(spec.name) if function is None else function
        self._function, self._follower = with_signature(kernel), Follower(kernel, self._kind)
        self._takes_out = "out" in inspect.signature(self._function).parameters
        self.device = Device(self._kind.describe(), conversions=Conversions.ieee())

    def views_for(self, call: Call) -> dict[str, View]:
        return call.views if self._kind.has_pointers else {}

    def prepare(self, call: Call) -> Kernel:
        indices = [tensor.name for tensor in call.op.inputs if tensor.role == "index"]
        for name, tensor in call.tensors.items():
            if not (
                self._kind.has_pointers or name in indices or self._kind.can_hold(tensor.dtype)
            ):
                raise Unsupported(f"{name} is {tensor.dtype}, which needs JAX_ENABLE_X64=1")
        if call.op.calling:
            self._follower.check(call)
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
            if not call.views or isinstance(error, Fault):
                raise
            self._kind.wait(None)  # An illegal access raises again here, and is no refusal.
            raise Unsupported(f"{type(error).__name__}: {error}") from None

        given = self._named(call, returned)
        overwritten = self._overwritten(call, given, placed)
        if any(0 in call.views[name].strides for name in overwritten if name in call.views):
            raise Unsupported("a broadcast view has no room for a result")
        for each in placed.values():
            each.read_back()
        if self._gets_out(call):
            first = call.op.outputs[0].name
            given[first] = buffers.outputs[first]
        skipped = self._follower.skipped_outputs(call) if call.op.calling else ()
        due = {name: each for name, each in call.outputs.items() if name not in skipped}
        report = store_outputs(replace(call, outputs=due), given, buffers)
        return replace(report, omitted=(*report.omitted, *skipped), overwritten=overwritten)

    def _gets_out(self, call: Call) -> bool:
        """Not if the reference has an argument of that name, or gradients are wanted."""
        calling = call.op.calling
        is_taken = calling and (calling.differentiated or "out" in call.inputs)
        return self._takes_out and not is_taken

    def _bind(self, call: Call, buffers: Buffers) -> tuple[Callable[[], Any], dict[str, Placed]]:
        """The function with its arguments, and the tensors among them that it could write."""
        kind, first, arrays = self._kind, call.op.outputs[0].name, dict(buffers.inputs)
        guards = {n: guard_for(call, n, each, buffers.other_guards) for n, each in arrays.items()}
        if self._gets_out(call):
            arrays[first] = buffers.outputs[first]
            guards[first] = repeated(OUTPUT_GUARD, call.outputs[first].dtype)
        placed = {
            name: Placed(name, a, guards[name], kind, call.views.get(name), buffers.rooms.get(name))
            for name, a in arrays.items()
            if kind.has_pointers
        }
        tensors = {n: placed[n].tensor if placed else kind.convert(a) for n, a in arrays.items()}
        out = {"out": tensors[first]} if self._gets_out(call) else {}
        if call.op.calling:
            return self._follower.bound(call, tensors, **out), placed
        return call.partial(
            partial(self._function, **out) if out else self._function, tensors
        ), placed

    def _named(self, call: Call, returned: Any) -> dict[str, Any]:
        """The outputs that were returned. With `out`, the first is not taken from there."""
        if call.op.calling:
            return dict(returned)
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
    """A file alone is a solution to a KernelBench problem."""
    where, attribute = split_name(name, "ModelNew")
    return callable_in(import_source(where, "opgauge_kernel"), attribute, is_named=where != name)
