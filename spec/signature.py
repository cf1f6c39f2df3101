"""An op's signature, and the fully checked call that results from applying it."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from opgauge.spec.attributes import Attribute, Axes, Axis, FirstAxis, Int
from opgauge.spec.errors import InvalidInput, Unsupported, located, near_miss, unknown
from opgauge.spec.formats import FORMATS, INDEX_TYPES, Array, Shape
from opgauge.spec.shapes import Elements, InputRule, OutputRule, Scope

MAX_RANK = 8

Rule = TypeVar("Rule", InputRule, OutputRule)
Value = TypeVar("Value")


@dataclass(frozen=True)
class TensorType:
    dtype: str
    shape: Shape

    @classmethod
    def of(cls, array: Array) -> "TensorType":
        return cls(array.dtype.name, array.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


@dataclass(frozen=True)
class Tensor(Generic[Rule]):
    """An input or output, whose dtype is the op's T unless `dtype` says otherwise.

    That may be a type, or the name of an input that has a floating-point type of its own.
    """

    name: str
    shape: Rule
    role: Literal["data", "scale", "bias", "gate", "statistic", "index"] = "data"
    _: KW_ONLY
    optional: bool = False
    dtype: str | None = None
    also: tuple[str, ...] = ()

    @property
    def spellings(self) -> tuple[str, ...]:
        """The schema's name, its forms in fixture files (`X`, `x`, `xT`), and any others."""
        lowered = self.name[0].lower() + self.name[1:]
        return tuple(dict.fromkeys((self.name, lowered, f"{lowered}T", *self.also)))


@dataclass(frozen=True)
class Call:
    """One use of an op: everything but the tensors' contents, under the schema's names."""

    op: "Signature"
    inputs: dict[str, TensorType]
    outputs: dict[str, TensorType]
    attrs: dict[str, Any]
    axes: tuple[int, ...]
    tunables: dict[str, Any] = field(default_factory=dict)
    label: str = ""
    """The name of the case that it comes from."""

    @property
    def dtype(self) -> str:
        return next(iter(self.inputs.values())).dtype

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def tensors(self) -> dict[str, TensorType]:
        return self.inputs | self.outputs

    @property
    def tensor_bytes(self) -> dict[str, int]:
        return {name: tensor.nbytes for name, tensor in self.tensors.items()}

    @property
    def nbytes(self) -> int:
        return sum(self.tensor_bytes.values())

    @property
    def is_empty(self) -> bool:
        return not any(output.size for output in self.outputs.values())

    def partial(
        self, function: Callable[..., Value], inputs: Mapping[str, Any], **extra: Any
    ) -> Callable[[], Value]:
        """`function`, given the inputs in signature order and the attributes that it names."""
        positional = [inputs.get(tensor.name) for tensor in self.op.inputs]
        while positional[-1] is None:
            positional.pop()
        offered = self.attrs | extra
        named = inspect.signature(function).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in named.values()):
            offered = {name: value for name, value in offered.items() if name in named}
        return partial(function, *positional, **offered)


@dataclass(frozen=True)
class Signature:
    id: str
    _: KW_ONLY
    inputs: tuple[Tensor[InputRule], ...]
    outputs: tuple[Tensor[OutputRule], ...]
    attrs: tuple[Attribute, ...] = ()
    nonzero: tuple[str, ...] = ()
    """Dimensions that must be at least 1."""
    unsupported_inputs: tuple[str, ...] = ()
    """Inputs of the schema that select a mode which is not defined here."""
    example: Callable[[Shape, int, int, dict[str, Any]], Mapping[str, Shape]] | None = None
    """Where the shape rules are irregular: input shapes for generated cases."""

    @property
    def name(self) -> str:
        return self.id.rpartition(".")[2]

    @property
    def tensors(self) -> list[Tensor[Any]]:
        return [*self.inputs, *self.outputs]

    @property
    def spellings(self) -> dict[str, str]:
        """The schema's name for every spelling of every tensor."""
        return {spelling: tensor.name for tensor in self.tensors for spelling in tensor.spellings}

    @property
    def optional(self) -> list[str]:
        return [tensor.name for tensor in self.tensors if tensor.optional]

    def name_inputs(self, given: Mapping[str, Value]) -> dict[str, Value]:
        """Key by the schema's names, in signature order."""
        for name in self.unsupported_inputs:
            if name in given:
                raise Unsupported(f"the input {name} is not supported")
        named = _respell(given, self.inputs, "input")
        for tensor in self.inputs:
            if not tensor.optional and tensor.name not in named:
                raise InvalidInput(f"{self.name} needs the input {tensor.name}")
        return named

    def name_outputs(self, given: Mapping[str, Value]) -> dict[str, Value]:
        return _respell(given, self.outputs, "output")

    def bind(
        self,
        inputs: Mapping[str, TensorType],
        attrs: Mapping[str, object],
        optional_outputs: Iterable[str] = (),
    ) -> Call:
        """Check the inputs and attributes, fill in defaults and infer the outputs."""
        with located("inputs"):
            named = self.name_inputs(inputs)
        first = next(iter(named.values()))
        scope = Scope({name: tensor.shape for name, tensor in named.items()})
        scope.attrs = values = self._parse_attrs(attrs, len(first.shape), scope)
        self._check_shapes(scope, dict(self.name_inputs({name: name for name in inputs})))
        self._check_support(named)
        wanted = set(optional_outputs)
        outputs = {
            tensor.name: TensorType(_dtype_of(tensor, named), tensor.shape.infer(scope))
            for tensor in self.outputs
            if not tensor.optional or tensor.name in wanted
        }
        return Call(self, named, outputs, values, scope.axes)

    def _check_shapes(self, scope: Scope, spelt: Mapping[str, str]) -> None:
        given = [tensor for tensor in self.inputs if tensor.name in scope.shapes]
        # An element count defines its dimension outright, so patterns can then divide by it.
        for tensor in sorted(given, key=lambda each: not isinstance(each.shape, Elements)):
            with located(f"inputs.{spelt[tensor.name]}.shape"):
                if (
                    0 in (shape := scope.shapes[tensor.name])
                    and math.prod(filter(None, shape)) >> 56
                ):
                    raise InvalidInput(f"{list(shape)} has extents too large to index")
                tensor.shape.check(scope.shapes[tensor.name], scope)
                for name in self.nonzero:
                    if scope.dims.get(name) == 0:
                        raise InvalidInput(f"{name} must be at least 1 in {tensor.shape}")

    def _parse_attrs(self, given: Mapping[str, object], rank: int, scope: Scope) -> dict[str, Any]:
        known = [attr.name for attr in self.attrs]
        for name in given:
            if name not in known and near_miss(name, known):
                raise InvalidInput(f"attrs: {unknown('attribute', name, known)}")
            if name not in known:
                raise Unsupported(f"the attribute {name} is not supported")
        values: dict[str, Any] = {}
        for attr in self.attrs:
            defaulted = (
                ""
                if attr.name in given or attr.default is None
                else f" (by default {attr.default})"
            )
            with located(f"attrs.{attr.name}{defaulted}"):
                values[attr.name] = attr.parse(given.get(attr.name, attr.default), rank)
            if isinstance(attr, FirstAxis | Axis | Axes):
                scope.axes = attr.reduced(values[attr.name], rank)
            elif isinstance(attr, Int):
                scope.dims[attr.name] = values[attr.name]
        if values.get("noop_with_empty_axes") and not values["axes"]:
            scope.axes = ()
        return values

    def _check_support(self, inputs: Mapping[str, TensorType]) -> None:
        for tensor in self.inputs:
            if (given := inputs.get(tensor.name)) is None:
                continue
            types = INDEX_TYPES if tensor.role == "index" else FORMATS
            if given.dtype not in types:
                raise Unsupported(f"{tensor.name} is {given.dtype}, not {' or '.join(types)}")
            if tensor.role != "index" and given.dtype != (expected := _dtype_of(tensor, inputs)):
                raise Unsupported(f"{tensor.name} is {given.dtype} in a {expected} call")
            if len(given.shape) > MAX_RANK:
                raise Unsupported(f"{tensor.name} has more than {MAX_RANK} axes")


def _dtype_of(tensor: Tensor[Any], inputs: Mapping[str, TensorType]) -> str:
    name = tensor.dtype or next(iter(inputs))
    return inputs[name].dtype if name in inputs else name


def _respell(
    given: Mapping[str, Value], tensors: Sequence[Tensor[Any]], kind: str
) -> dict[str, Value]:
    known = [spelling for tensor in tensors for spelling in tensor.spellings]
    for name in given:
        if name not in known:
            raise InvalidInput(unknown(kind, name, known))
    named = {}
    for tensor in tensors:
        found = [spelling for spelling in tensor.spellings if spelling in given]
        if len(found) > 1:
            raise InvalidInput(f"{' and '.join(found)} are the same {kind}")
        if found:
            named[tensor.name] = given[found[0]]
    return named
