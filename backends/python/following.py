"""Calling a kernel as its reference function is called, and taking its gradients."""

import inspect
import sys
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from importlib import import_module
from typing import Any

from opgauge.backends.interface import Fault, check_output
from opgauge.backends.python.arguments import Arguments, declared_by
from opgauge.backends.python.arrays import ArrayKind
from opgauge.spec.calling import SEED, Calling, gradient_of, matched_gradients, matched_results
from opgauge.spec.errors import InvalidInput, Unavailable
from opgauge.spec.formats import FORMATS
from opgauge.spec.shapes import Derived
from opgauge.spec.signature import Call

Named = dict[str, Any]


class Follower:
    """A function, an `autograd.Function`, or a module or its class."""

    def __init__(self, kernel: Any, kind: ArrayKind) -> None:
        self._kernel, self._kind = kernel, kind
        self._modules: dict[str, Any] = {}

    def takes_gradients(self, call: Call) -> bool:
        """Whether it computes gradients itself, and so gives no forward outputs."""
        return self._arguments(call, dict.fromkeys(call.inputs)).has_room_for(_seeds(call))

    def skipped_outputs(self, call: Call) -> tuple[str, ...]:
        return tuple(_forward_outputs(call)) if self.takes_gradients(call) else ()

    def check(self, call: Call) -> None:
        """Raises `Unsupported` if it has no place for an attribute that is not at its default."""
        if _seeds(call) and self._kind.library != "torch" and not self.takes_gradients(call):
            raise Unavailable(
                "--backward needs --arrays torch, or a kernel that takes the output gradients"
            )
        seeds = _seeds(call) if self.takes_gradients(call) else []
        self._arguments(call, dict.fromkeys(call.inputs)).placed(dict.fromkeys(seeds))

    def bound(self, call: Call, tensors: Mapping[str, Any], **extra: Any) -> Callable[[], Named]:
        """What it returns has the outputs by name, and under other names what they came from."""
        calling, kernel = _calling(call), self._callable(call)
        seeds = {name: tensors[name] for name in _seeds(call)}
        if not seeds:
            args, keywords = self._arguments(call, tensors).placed({})
            return lambda: _results(call, kernel(*args, **keywords, **extra), "out" in extra)
        if not self.takes_gradients(call):
            return partial(self._differentiate, call, tensors, seeds)
        args, keywords = self._arguments(call, tensors).placed(seeds)
        inputs = [tensor.name for tensor in call.op.inputs]
        present = [n for n in calling.differentiated if n in call.inputs or n not in inputs]
        arguments = [parameter.name for parameter in calling.parameters]
        return lambda: _or_fault(matched_gradients, kernel(*args, **keywords), present, arguments)

    def _differentiate(self, call: Call, tensors: Mapping[str, Any], seeds: Named) -> Named:
        torch, kernel, names = import_module("torch"), self._callable(call), _calling(call)
        leaves = {
            name: tensors[name].detach().requires_grad_()
            for name in names.differentiated
            if name in call.inputs
        }
        args, keywords = self._arguments(call, {**tensors, **leaves}).placed({})
        with torch.enable_grad():
            results = _results(call, kernel(*args, **keywords))
        # A backward pass may reuse the memory of what the forward pass returned.
        kept = {name: each.detach().clone() for name, each in results.items()}
        kept |= {f"{name} as returned": each for name, each in results.items()}
        roots = {name: each for name, each in results.items() if each.requires_grad}
        for name in call.outputs.keys() & results.keys():
            check_output(name, results[name], call.outputs[name])
        if not roots:
            raise Fault(
                "no gradient: autograd did not record the kernel. Make it an autograd.Function, "
                "or let it take the output gradients and return those of the inputs"
            )
        leaves |= _weights(call, kernel)
        found = torch.autograd.grad(
            list(roots.values()),
            list(leaves.values()),
            [seeds[gradient_of(name)] for name in roots],
            allow_unused=True,
        )
        gradients = zip(map(gradient_of, leaves), found, strict=True)
        return kept | {name: each for name, each in gradients if each is not None}

    def _arguments(self, call: Call, tensors: Mapping[str, Any]) -> Arguments:
        given = {**dict.fromkeys(t.name for t in call.op.inputs), **tensors}
        declared = declared_by(self._callable(call))
        declared = [
            each for each in declared if each.name != "out" or "out" in given or _seeds(call)
        ]
        return Arguments(declared, _calling(call), given, call.attrs)

    def _callable(self, call: Call) -> Any:
        kernel, torch = self._kernel, sys.modules.get("torch")
        if torch is None:
            return kernel
        kind = kernel if inspect.isclass(kernel) else type(kernel)
        if not issubclass(kind, torch.nn.Module):
            return kernel.apply if issubclass(kind, torch.autograd.Function) else kernel
        if call.dtype not in self._modules:
            module: Any
            if kernel is kind:
                torch.manual_seed(SEED)
                module = kernel(*_calling(call).constructor)
            else:
                module = deepcopy(kernel) if kernel.state_dict() else kernel
            dtype = getattr(torch, call.dtype) if call.dtype in FORMATS else None
            self._modules[call.dtype] = module.to(self._kind.device or "cpu", dtype)
        return self._modules[call.dtype]


def _forward_outputs(call: Call) -> list[str]:
    names = [tensor.name for tensor in call.op.outputs]
    return names[: len(names) - len(_calling(call).differentiated)]


def _calling(call: Call) -> Calling:
    assert call.op.calling is not None
    return call.op.calling


def _seeds(call: Call) -> list[str]:
    derived = (tensor.name for tensor in call.op.inputs if isinstance(tensor.shape, Derived))
    return [name for name in derived if name in call.inputs]


def _results(call: Call, returned: Any, skips_first: bool = False) -> Named:
    names = _forward_outputs(call)
    if _seeds(call) and isinstance(returned, tuple | list):
        returned = [each for each in returned if each is not None][: len(names)]
    inputs = [tensor.name for tensor in call.op.inputs]
    found = _or_fault(matched_results, returned, inputs, names)
    return {name: each for name, each in found.items() if name in names[skips_first:]}


def _or_fault(match: Callable[..., Named], *args: Any) -> Named:
    try:
        return {name: each for name, each in match(*args).items() if each is not None}
    except InvalidInput as error:
        raise Fault(f"too many outputs: {error}") from None


def _weights(call: Call, kernel: Any) -> Named:
    """A module's, under the reference's names: its own if they are the same, or else in order."""
    inputs = [tensor.name for tensor in call.op.inputs]
    names = [name for name in _calling(call).differentiated if name not in inputs]
    module = getattr(kernel, "_orig_mod", kernel)
    own = dict(module.named_parameters()) if hasattr(module, "named_parameters") else {}
    own = {name: weight for name, weight in own.items() if weight.requires_grad}
    if own.keys() >= set(names):
        return {name: own[name] for name in names}
    return dict(zip(names, own.values(), strict=False))
