"""A case that is ready to run, and how one is made from its entry in a fixture file."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from opgauge.backends.parallel import in_parallel
from opgauge.cases.integers import check_formula, exactly
from opgauge.cases.spelling import DISTS, check_spelling
from opgauge.reference.ops.op import Asked, Op
from opgauge.spec.errors import InvalidInput, Unsupported, located, unknown
from opgauge.spec.expressions import evaluate, names_of
from opgauge.spec.fixture import CaseSpec, InputSpec, OutputSpec, Requires
from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.generators import (
    KINDS,
    STRETCH,
    Constant,
    Cycle,
    FillFloat32,
    Generator,
    Linspace,
    Listed,
    NegativeInfinity,
    Random,
    Reference,
    Source,
    UnknownGenerator,
)
from opgauge.spec.signature import Call
from opgauge.spec.tensors import TensorType, camel_case
from opgauge.spec.views import view_of

Arrays: TypeAlias = Mapping[str, list[float]]

_REFERENCE_PREFIX = "#/fixtureArrays/"


@dataclass(frozen=True)
class Declared:
    """What a fixture says of one output."""

    tolerance: float | None = None
    rel_tolerance: float | None = None
    allow_nan: bool = False
    pinned: Source | None = None
    regenerated: bool = False
    """The tolerance is regen's summary of the default bound, and no independent demand."""

    @property
    def has_tolerance(self) -> bool:
        return self.tolerance is not None or self.rel_tolerance is not None


@dataclass(frozen=True)
class Case:
    name: str
    call: Call
    sources: dict[str, Source]
    declared: dict[str, Declared] = field(default_factory=dict)
    requires: Requires = field(default_factory=Requires)
    skip_gpu: str | None = None
    path: Path | None = None
    suite: str = "fixtures"
    spec: CaseSpec | None = None
    """Its entry in a file, which says how to benchmark it."""
    overflow: int | None = None
    """In a huge case, the signed offset that its largest tensor is made to pass."""

    @property
    def op_id(self) -> str:
        return self.call.op.id

    def meets(self, when: str | None) -> bool:
        return not when or bool(evaluate(when, names_of(self.call)))

    def make_inputs(self) -> dict[str, Array]:
        inputs = {name: np.empty(each.shape, each.dtype) for name, each in self.call.inputs.items()}
        self.fill_inputs(inputs)
        return inputs

    def fill_inputs(self, inputs: Mapping[str, Array]) -> None:
        for name, source in self.sources.items():
            fill(inputs[name], source)
        for name, view in self.call.views.items():
            if 0 in view.strides:  # A broadcast view holds one slice, and repeats it.
                first = tuple(slice(None if stride else 1) for stride in view.strides)
                inputs[name][...] = inputs[name][first]


@dataclass(frozen=True)
class UnsupportedCase:
    """A well-formed case that uses an op, dtype, generator or attribute which is not defined."""

    name: str
    op_id: str
    reason: str
    path: Path | None = None


def fill(tensor: Array, source: Source) -> None:
    flat, rounding = tensor.reshape(-1), FORMATS.get(tensor.dtype.name)

    def fill_stretch(start: int) -> None:
        stop = min(start + STRETCH, flat.size)
        values = source.stretch(start, stop, flat.size)
        flat[start:stop] = (
            rounding.cast(values) if rounding and values.dtype != flat.dtype else values
        )

    in_parallel(fill_stretch, range(0, flat.size, STRETCH))


def resolve(spec: CaseSpec, op: Op, arrays: Arrays, path: Path | None = None) -> Case:
    """Check `spec` against the op. Nothing of the tensors' size is allocated."""
    check_spelling(spec, op)
    known = {camel_case(attr.name): attr.name for attr in op.attrs}
    attrs = {known.get(n, n): value for n, value in spec.args.items() if n not in op.hints}
    if others := attrs.keys() - {attr.name for attr in op.attrs}:  # One may change the result.
        raise Unsupported(f"the case has args that are not supported: {', '.join(sorted(others))}")
    for name in (name for name in attrs if spec.attrs.get(name, attrs[name]) != attrs[name]):
        raise InvalidInput(f"args and attrs give {name} different values")
    types = {name: TensorType(each.dtype, tuple(each.shape)) for name, each in spec.inputs.items()}
    with located("outputs"):
        spelt_outputs = op.name_outputs({name: name for name in spec.outputs})
    asked = {
        name: Asked(each.dtype, None if each.shape is None else tuple(each.shape))
        for name, each in op.name_outputs(spec.outputs).items()
    }

    def source_of(name: str) -> Source:
        spelt = op.name_inputs({n: n for n in spec.inputs})[name]
        is_index = any(each.name == name and each.role == "index" for each in op.inputs)
        with located(f"inputs.{spelt}"):
            return _input_source(name, spec.inputs[spelt], types[spelt], is_index, arrays)

    def read(name: str) -> Array:
        tensor = op.name_inputs(types)[name]
        fill(values := np.empty(tensor.shape, tensor.dtype), source_of(name))
        return values

    call = op.bind(types, spec.attrs | attrs, asked, read)

    sources, views = {}, {}
    for position, (name, spelt) in enumerate(op.name_inputs({n: n for n in spec.inputs}).items()):
        given, tensor = spec.inputs[spelt], call.inputs[name]
        sources[name] = source_of(name)
        if given.layout and (view := view_of(given.layout, tensor.shape, position)):
            views[name] = view

    declared = {}
    for name, inferred in call.outputs.items():
        spelt = spelt_outputs.get(name, name)
        with located(f"outputs.{spelt}"):
            declared[name] = _declared(
                spec.outputs.get(spelt, OutputSpec()), spec, inferred, arrays
            )

    skip_gpu = spec.skip_gpu.reason if spec.skip_gpu else None
    call = replace(call, tunables=spec.tunables, label=spec.name, views=views)
    return Case(spec.name, call, sources, declared, spec.requires, skip_gpu, path, spec=spec)


def _input_source(
    name: str, spec: InputSpec, tensor: TensorType, is_index: bool, arrays: Arrays
) -> Source:
    if spec.data is not None:
        for key in ("dist", "seed", "scale", "offset", "min", "max"):
            if getattr(spec, key) is not None:
                raise InvalidInput(f"{key} describes random values, so it cannot go with data")
        return _source(spec.data, tensor, arrays, is_index)

    is_whole = tensor.dtype not in FORMATS
    if is_whole and spec.min is None and spec.max is None:
        raise Unsupported(f"{name} is {tensor.dtype}, and has no data, nor a min and a max")
    # Without a seed, two inputs of one shape must still differ.
    seed = zlib.crc32(name.encode()) if spec.seed is None else spec.seed
    scale, offset = 1.0 if spec.scale is None else spec.scale, spec.offset or 0.0
    if spec.dist not in (None, *DISTS):
        raise Unsupported(unknown("dist", str(spec.dist), DISTS))
    if spec.min is None and spec.max is None:
        return Random("uniform" if spec.dist == "uniform" else "normal", seed, scale, offset)
    if spec.dist != "uniform" or spec.min is None or spec.max is None or spec.min > spec.max:
        raise InvalidInput('min and max go together, in that order, with "dist": "uniform"')
    if spec.scale is not None or spec.offset is not None:
        raise InvalidInput("give either min and max, or scale and offset")
    if is_whole:
        exactly([spec.min, spec.max], tensor.dtype)
        return Random("integers", seed, spec.max - spec.min, spec.min)
    return Random("uniform", seed, (spec.max - spec.min) / 2, (spec.max + spec.min) / 2)


def _declared(spec: OutputSpec, case: CaseSpec, inferred: TensorType, arrays: Arrays) -> Declared:
    if spec.shape is not None and tuple(spec.shape) != inferred.shape:
        raise InvalidInput(f"shape: the op gives {list(inferred.shape)}, not {spec.shape}")
    if spec.dtype not in (None, inferred.dtype):
        raise InvalidInput(f"dtype: the op gives {inferred.dtype}, not {spec.dtype}")
    return Declared(
        case.tolerance if spec.tolerance is None else spec.tolerance,
        case.rel_tolerance if spec.rel_tolerance is None else spec.rel_tolerance,
        bool(case.allow_nan if spec.allow_nan is None else spec.allow_nan),
        None if spec.data is None else _source(spec.data, inferred, arrays),
        "tolerance" in spec.regenerated,
    )


def _source(data: Generator, tensor: TensorType, arrays: Arrays, is_index: bool = False) -> Source:
    if isinstance(data, UnknownGenerator):
        raise Unsupported(unknown("generator", data.kind, KINDS))
    if data.model_extra:
        raise Unsupported(f"{data.kind} with {', '.join(data.model_extra)} is not supported")
    if isinstance(data, FillFloat32) and None in (data.sin_step, data.cos_step):
        raise Unsupported("fillFloat32 needs sinStep and cosStep: their defaults are not published")
    count, is_float = tensor.size, tensor.dtype in FORMATS
    if isinstance(data, Constant | NegativeInfinity) and not is_float:
        with located("data"):
            return Cycle(exactly([getattr(data, "value", -np.inf)], tensor.dtype))
    if isinstance(data, Linspace | FillFloat32) and not is_float:
        with located("data"):
            check_formula(data, count, tensor.dtype, is_index)
    if not isinstance(data, Listed):
        return data
    with located("data.values"):
        values = _follow(data.values, arrays) if isinstance(data.values, Reference) else data.values
        if data.kind == "values" and len(values) != count:
            raise InvalidInput(f"the shape holds {count} values, but there are {len(values)}")
        if count and not values:
            raise InvalidInput("a cycle needs at least one value")
        return Cycle(np.array(values, np.float64) if is_float else exactly(values, tensor.dtype))


def _follow(reference: Reference, arrays: Arrays) -> list[float]:
    if not reference.ref.startswith(_REFERENCE_PREFIX):
        raise InvalidInput(f"$ref {reference.ref!r} must start with {_REFERENCE_PREFIX}")
    name = reference.ref.removeprefix(_REFERENCE_PREFIX)
    if name not in arrays:
        raise InvalidInput(f"$ref: {unknown('array', name, arrays)}")
    return arrays[name]
