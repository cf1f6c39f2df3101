"""Turning each ATen op that a function runs into steps, gradients included."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch._C._functorch import is_functorch_wrapped_tensor
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from opgauge.reference import vocabulary as v
from opgauge.reference.importers.pytorch import aten, complex_numbers
from opgauge.reference.importers.pytorch.captured import captured
from opgauge.reference.importers.pytorch.memory import Memory, View, capacity
from opgauge.reference.importers.pytorch.opaque import opaque
from opgauge.reference.importers.pytorch.precision import (
    HALVES,
    converted,
    number_as,
    step_type,
    stored,
)
from opgauge.reference.importers.pytorch.rules import Rule, rule_for
from opgauge.reference.ir.evaluation import evaluate
from opgauge.reference.ir.expr import Expr
from opgauge.reference.ir.graph import Graph
from opgauge.reference.numerics.plain import Plain
from opgauge.spec.errors import InvalidInput

_PLACEMENT = ("dtype", "device", "layout", "memory_format", "pin_memory", "non_blocking")
"""Keywords whose whole effect shows in the result's type."""


@contextmanager
def _untraced() -> Iterator[None]:
    with _disable_current_modes(), torch._C.DisableTorchFunction(), torch._C._DisableFuncTorch():
        yield


def _on_tensors(function: Callable[[torch.Tensor], Any], tree: Any) -> Any:
    """As `tree_map_only`, which would take a sixth of the time of a trace."""
    if isinstance(tree, torch.Tensor):
        return function(tree)
    if isinstance(tree, dict):
        return {key: _on_tensors(function, each) for key, each in tree.items()}
    if isinstance(tree, list | tuple):
        mapped = [_on_tensors(function, each) for each in tree]
        return mapped if isinstance(tree, list) else tuple(mapped)
    return tree


class Recorder(TorchDispatchMode):
    """Ops run on fake tensors, which gives PyTorch's own checks, types and shapes at no cost."""

    supports_higher_order_operators = True
    """So that they reach `aten.check`, which names them."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self.device = device
        self.fakes = FakeTensorMode(allow_fallback_kernels=False)
        self._memory = Memory()
        self.read = self._memory.read
        self._stand_ins: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self._storages: dict[tuple[int, torch.dtype], torch.Tensor] = {}
        self._inside_a_kernel = False

    def holding(self, x: Expr, dtype: torch.dtype) -> torch.Tensor:
        """A new tensor."""
        with self.fakes:
            tensor = torch.empty(x.shape, dtype=dtype, device=self.device)
        self._memory.fill(tensor, x)
        return tensor

    def fake_of(self, tensor: torch.Tensor) -> torch.Tensor:
        """What stands in for a real tensor, with the same strides and the same aliases."""
        if isinstance(tensor, FakeTensor) and tensor.fake_mode is not self.fakes:
            raise InvalidInput("it uses a tensor that it cached while it was traced before")
        if isinstance(tensor, FakeTensor) or is_functorch_wrapped_tensor(tensor):
            return tensor
        if id(tensor) not in self._stand_ins:
            with _untraced():
                self._stand_ins[id(tensor)] = tensor, self._stand_in(tensor)
        return self._stand_ins[id(tensor)][1]

    def _stand_in(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.layout != torch.strided or tensor.is_meta or torch.nn.parameter.is_lazy(tensor):
            raise InvalidInput("it uses a tensor that is sparse, or has no values yet")
        if aten.redefines_ops(tensor):
            raise InvalidInput(f"it uses a {type(tensor).__name__}, which is no plain tensor")
        if tensor.is_complex():
            pairs = self._stand_in(torch.view_as_real(tensor.resolve_conj()))
            with self.fakes:
                return torch.view_as_complex(pairs)
        key, view = (tensor.untyped_storage()._cdata, tensor.dtype), View.of(tensor)
        if key not in self._storages:
            grid, _ = view.as_slice(size := capacity(tensor)) or ((size,), None)
            whole = tensor.detach().as_strided((size,), (1,), 0).view(grid if size else 0)
            self._storages[key] = self.holding(captured(whole), tensor.dtype)
        with self.fakes:
            fake = self._storages[key].as_strided(*view).detach()
        fake.requires_grad = tensor.requires_grad
        return fake

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = _on_tensors(self.fake_of, (args, kwargs or {}))
        if op.namespace in ("prim", "profiler"):  # Questions about a tensor's type, and timers.
            return op(*args, **kwargs)
        aten.check(op, args, kwargs)
        if op is torch.ops.aten.lift_fresh.default:
            return args[0]
        if op is torch.ops.aten._local_scalar_dense.default:
            return self._number(args[0])
        if aten.is_composite(op):
            with self:
                return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        if aten.is_view(op):
            return op(*args, **kwargs)
        if op._schema.is_mutable and not aten.decomposition_of(op):
            return self._in_place(op, args, kwargs)
        returned = op(*args, **kwargs)
        results = [each for each in tree_leaves(returned) if isinstance(each, torch.Tensor)]
        if results and complex_numbers.is_among(args, results):
            with self:
                complex_numbers.fill(returned, op, args, kwargs)
        elif any(each.numel() for each in results):
            for tensor, x in zip(results, self._computed(op, args, kwargs, returned), strict=True):
                self._memory.write(tensor, x)
        return returned

    def _number(self, tensor: torch.Tensor) -> Any:
        """A Python number can be had only of what depends on no input."""
        graph = Graph.trace({"number": self.read(tensor)})
        if any(step.primitive.name == "input" for step in graph.steps):
            raise InvalidInput(
                "it branches on a tensor's values, or makes a Python number of them as .item() "
                "does. Keep them in tensors, and choose with torch.where"
            )
        with _untraced(), np.errstate(all="ignore"):
            return torch.tensor(evaluate(graph, Plain(), {})["number"]).to(tensor.dtype).item()

    def _in_place(self, op: OpOverload, args: Any, kwargs: Any) -> Any:
        targets, functional = aten.without_mutation(op, args, kwargs)
        with self:
            results = tree_leaves(functional())
        returned = op(*args, **kwargs)
        for target, result in zip(targets, results, strict=True):
            x = self._converted(self.read(result), result.dtype, target.dtype)
            self._memory.write(target, x.reshape(*target.shape))
        return returned

    def _computed(self, op: OpOverload, args: Any, kwargs: Any, returned: Any) -> Iterator[Expr]:
        """What each tensor that the op returned holds."""
        results = returned if isinstance(returned, tuple | list) else [returned]
        rule = rule_for(op)
        found = self._by_rule(rule, args, kwargs, results[0]) if rule else NotImplemented
        if found is NotImplemented and (decomposition := aten.decomposition_of(op)):
            rule, found = None, self._by_decomposition(decomposition, args, kwargs)
        if found is NotImplemented:
            rule, found = None, opaque(op, self._read_all((args, kwargs)), results)
        parts = found if isinstance(found, tuple | list) else [found]
        for place, (tensor, x) in enumerate(zip(results, parts, strict=True)):
            if tensor is None:
                continue
            shape = tuple(tensor.shape)
            if x is None or not tensor.numel():  # It is left unwritten.
                x = self.read(tensor)
            elif not isinstance(x, Expr):
                x = number_as(x, tensor.dtype)
            elif (rule and rule.exact) or aten.stays_float32(op, place):
                x = x.astype(step_type(tensor.dtype), rounds=False)
            else:
                x = self._converted(x, None, tensor.dtype)
            # So no rule need mind `keepdim`, or the shape of a tensor that it fills.
            yield x.reshape(shape) if x.size == tensor.numel() else v.broadcast_to(x, shape)

    def _by_rule(self, rule: Rule, args: Any, kwargs: Any, first: torch.Tensor | None) -> Any:
        operands = list(self._read_all(args))
        given = self._read_all({key: kwargs[key] for key in kwargs if key not in _PLACEMENT})
        if rule.converts:
            dtype = aten.operand_type(args, first)
            for place in rule.converts:
                if place < len(args) and (arg := args[place]) is not None:
                    if isinstance(arg, torch.Tensor):
                        operands[place] = self._converted(operands[place], arg.dtype, dtype)
                    elif not (self._inside_a_kernel and dtype in HALVES):
                        operands[place] = number_as(arg, dtype)
        elif kwargs.get("dtype") and args and isinstance(args[0], torch.Tensor):
            operands[0] = self._converted(operands[0], args[0].dtype, kwargs["dtype"])
        if rule.stages:
            dtype = aten.operand_type(args, first)
            given["stored"] = lambda x: self._converted(x, None, dtype)
        return rule.steps(*operands, **given)

    def _by_decomposition(self, decomposition: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        with self._one_kernel(), self:
            return self._read_all(decomposition(*args, **kwargs))

    def _read_all(self, tree: Any) -> Any:
        return _on_tensors(lambda each: self.read(self.fake_of(each)), tree)

    def _converted(self, x: Expr, source: torch.dtype | None, to: torch.dtype) -> Expr:
        """Without a `source`, `x` has just been computed."""
        if self._inside_a_kernel and to in HALVES:
            return x.astype("float32", rounds=False)
        return stored(x, to) if source is None else converted(x, source, to)

    @contextmanager
    def _one_kernel(self) -> Iterator[None]:
        """The parts of a decomposition share their results in float32."""
        outer, self._inside_a_kernel = self._inside_a_kernel, True
        try:
            yield
        finally:
            self._inside_a_kernel = outer
