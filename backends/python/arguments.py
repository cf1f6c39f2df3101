"""Fitting a reference's arguments to the parameters of a kernel, which may name them otherwise."""

import inspect
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

import numpy as np

from opgauge.backends.python.callables import with_signature
from opgauge.spec.calling import Calling
from opgauge.spec.errors import Unsupported

_GRADIENT = re.compile(r".*grad.*|d_?([a-z]|out\w*)|g", re.IGNORECASE)
_ANYTHING = [
    Parameter("args", Parameter.VAR_POSITIONAL),
    Parameter("kwargs", Parameter.VAR_KEYWORD),
]


def declared_by(kernel: Any) -> list[Parameter]:
    """The `apply` of an `autograd.Function` takes, by position, what its `forward` declares."""
    owner = getattr(kernel, "__self__", None)
    if inspect.isclass(owner) and hasattr(owner, "setup_context") and kernel.__name__ == "apply":
        function: Any = owner
        is_given_context = function.setup_context.__module__.startswith("torch.")
        declared = list(inspect.signature(function.forward).parameters.values())[is_given_context:]
        return [
            each.replace(kind=each.POSITIONAL_ONLY) if each.kind < each.VAR_POSITIONAL else each
            for each in declared
        ]
    return list(inspect.signature(with_signature(kernel)).parameters.values()) or _ANYTHING


@dataclass(frozen=True)
class Arguments:
    """Tensors go by position. Any other value goes where its name is, or else in its turn."""

    declared: list[Parameter]
    calling: Calling
    tensors: Mapping[str, Any]
    """With None for an optional one that is absent."""
    attrs: Mapping[str, Any]

    def has_room_for(self, gradients: Collection[str]) -> bool:
        """Whether it needs that many more arguments than the reference does."""
        needed = [each.name for each in self._slots if each.default is each.empty]
        own = [p for p in self.calling.parameters if not (p.name in self._named or p.is_keyword)]
        if len(needed) <= len(own) and not any(map(_GRADIENT.fullmatch, needed)):
            return False  # They may be the reference's optional ones, under other names.
        return 0 < len(gradients) <= len(needed) - sum(not each.defaults for each in own)

    def placed(self, gradients: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        values, keywords = {**self.tensors, **self.attrs, **self.calling.fixed}, self._named
        kinds, slots, rest = {each.kind for each in self.declared}, self._slots, []
        own = [each for each in self.calling.parameters if each.name not in keywords]
        if gradients:  # They may stand anywhere, if the kernel uses the reference's names.
            spelt = {slot.name.lower(): slot for slot in slots}
            tensors = [each for each in own if each.name in self.tensors]
            if all(each.name.lower() in spelt or each.defaults for each in tensors):
                for each in (each for each in tensors if each.name.lower() in spelt):
                    keywords[(slot := spelt[each.name.lower()]).name] = values[each.name]
                    own.remove(each)
                    slots.remove(slot)
            needed = [slot for slot in slots if slot.default is slot.empty][-len(gradients) :]
            keywords |= {slot.name: g for slot, g in zip(needed, gradients.values(), strict=False)}
            slots = [slot for slot in slots if slot not in needed]
        for name, defaults, is_keyword in own:
            value = values[name]
            is_default = bool(defaults) and _same(value, defaults[0])
            if is_keyword and Parameter.VAR_KEYWORD in kinds:
                keywords[name] = value
            elif not is_keyword and slots and self._fits(name, defaults, slots[0]):
                keywords[slots.pop(0).name] = value
            elif not is_keyword and not slots and Parameter.VAR_POSITIONAL in kinds:
                rest.append(value)
            elif name not in self.tensors and Parameter.VAR_KEYWORD in kinds:
                keywords[name] = value
            elif not is_default and defaults:
                raise Unsupported(f"the kernel has no parameter for {name}")
            elif not is_default:
                rest.append(value)  # Python will say that there are too many.
        return self._by_position(keywords, rest)

    @property
    def _named(self) -> dict[str, Any]:
        """The values whose names the kernel declares."""
        plain = {**self.attrs, **self.calling.fixed}
        by_keyword = (each.name for each in self.calling.parameters if each.is_keyword)
        plain |= {name: self.tensors[name] for name in by_keyword if name in self.tensors}
        return {each.name: plain[each.name] for each in self.declared if each.name in plain}

    @property
    def _slots(self) -> list[Parameter]:
        """The other places for an argument by position."""
        named = self._named
        return [p for p in self.declared if p.kind < p.VAR_POSITIONAL and p.name not in named]

    def _fits(self, name: str, defaults: tuple[Any, ...], slot: Parameter) -> bool:
        """An epsilon must not land in the place of a block size."""
        if name in self.tensors or not defaults or slot.default is slot.empty:
            return True
        return _same(defaults[0], slot.default)

    def _by_position(
        self, keywords: dict[str, Any], rest: list[Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        places = [each for each in self.declared if each.kind < each.VAR_POSITIONAL]
        while not rest and places and places[-1].name not in keywords:
            places.pop()
        args = []
        for each in places:
            if each.name not in keywords and each.default is each.empty:
                break  # Python will say what is missing.
            args.append(keywords.pop(each.name, each.default))
        return args + rest, keywords


def _same(value: Any, default: Any) -> bool:
    """An attribute is stored as float32."""
    if isinstance(value, float) and isinstance(default, int | float):
        return bool(np.float32(value) == np.float32(default))
    return value is default or (type(value) is type(default) and value == default)
