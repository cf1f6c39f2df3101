"""An op's page of the manual, as Markdown."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from opgauge.cases.factors import FORM, Factors, T
from opgauge.cases.limits import Limits
from opgauge.cases.point import Point
from opgauge.cases.sketch import Sketch
from opgauge.cases.steering import Steering
from opgauge.judge.judge import Judge, Rules
from opgauge.manual.bugs import caught_on_small_cases
from opgauge.manual.special import special_values
from opgauge.planted.survey import space_of
from opgauge.reference.ir.printer import formula_lines, step_texts
from opgauge.reference.numerics.profiles import PLATFORM, STRICT
from opgauge.reference.ops.op import Op, graph_of, only_moves
from opgauge.spec.attributes import Float, is_required
from opgauge.spec.errors import InvalidInput, Unsupported
from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.signature import MAX_RANK, Call

_TEMPLATES = Environment(
    loader=PackageLoader(__package__, ""),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_LARGEST_EXAMPLE = 32
_LONGEST_SETTING = 40
"""In characters. A longer one is a tensor, which the formula names."""


def op_page(op: Op) -> str:
    # Each number stands for its attribute, which is then printed by name.
    floats = [attr.name for attr in op.attrs if isinstance(attr, Float)]
    symbols = {float(np.float32(0.0123 + number)): name for number, name in enumerate(floats)}
    attrs = {name: value for value, name in symbols.items()}
    narrow = "float16" if "float16" in Factors(op).levels[T] else None
    shown = _admitted(Sketch(op, narrow, attrs=attrs, left_out=frozenset()))
    graph = graph_of(shown.call)
    texts = step_texts(graph, symbols)
    roundings = [
        (texts[step.args[0]], step.params) for step in graph.steps if step.primitive.name == "round"
    ]
    summary, _, sources = op.notes.partition("\n---\n")
    example = small_point(op)
    unusual = _unusual_attrs(shown.call).items()
    settings = {name: x for name, x in unusual if name not in floats and len(x) <= _LONGEST_SETTING}
    by_kind = groupby(caught_on_small_cases(op), lambda bug: bug.kind)
    return _TEMPLATES.get_template("page.md").render(
        op=op,
        is_required=is_required,
        summary=summary.strip(),
        sources=sources.strip(),
        formula=formula_lines(graph, symbols),
        shown=shown.call,
        settings=settings,
        rounds=not only_moves(shown.call) and any(step.dtype in FORMATS for step in graph.steps),
        roundings=roundings,
        special=special_values(example.case()),
        empty=dict(_empty_calls(_small_sketch(op))) if not op.sizes else {},
        example=_example(example),
        bugs={kind: list(bugs) for kind, bugs in by_kind},
        max_rank=MAX_RANK,
    )


def small_point(op: Op) -> Point:
    return _admitted(_small_sketch(op))


def _small_sketch(op: Op) -> Sketch:
    return Sketch(op, leading=(1,), width=2 if op.forms else 4, left_out=frozenset(op.optional))


def _admitted(sketch: Sketch) -> Point:
    """Or else the nearest point that the op takes."""
    point = sketch.point()
    if Limits(point.factors, Steering()).admits(point):
        return point
    space = space_of(sketch.op)
    return space.nearest(point, space.budget)


def _example(point: Point) -> dict[str, object] | None:
    case = point.case()
    largest = max(tensor.size for tensor in case.call.tensors.values())
    if largest > _LARGEST_EXAMPLE or case.call.is_empty:
        return None
    fixed = point.factors.recipes[point.values[FORM]].values
    inputs = {
        name: values if name in fixed else _in_quarters(values)
        for name, values in case.make_inputs().items()
    }
    (name, usual), (_, strict) = (
        next(iter(Judge(case.call, inputs, rules=Rules(profile)).expected().items()))
        for profile in (PLATFORM, STRICT)
    )
    columns = (usual.value.ravel(), usual.bound.ravel(), strict.bound.ravel())
    return {
        "dtype": case.call.dtype,
        "inputs": {n: v.tolist() for n, v in inputs.items()},
        "attrs": _unusual_attrs(case.call),
        "name": name,
        "rows": list(zip(*columns, strict=True)),
        "is_exact": not (usual.bound.any() or strict.bound.any()),
    }


def _unusual_attrs(call: Call) -> dict[str, str]:
    """As JSON. One that is required has no usual value."""

    def text(value: object) -> str:
        return str(np.float32(value)) if isinstance(value, float) else json.dumps(value)

    given = ((attr, text(call.attrs[attr.name])) for attr in call.op.attrs)
    return {attr.name: x for attr, x in given if is_required(attr) or x != text(attr.default)}


def _in_quarters(values: Array) -> Array:
    if values.dtype.name not in FORMATS:
        return values
    rounded = np.round(values * 4) / 4
    return np.where((rounded == 0) & (values.min(initial=1) > 0), 0.25, rounded).astype(
        values.dtype
    )


def _empty_calls(example: Sketch) -> Iterator[tuple[str, str]]:
    yield "With no rows", _outputs(replace(example, leading=(0,)))
    yield "With rows of length 0", _outputs(replace(example, width=0))


def _outputs(sketch: Sketch) -> str:
    try:
        call: Call = sketch.point().call
    except (InvalidInput, Unsupported):
        return "the call is invalid"
    return "the output is empty" if call.is_empty else "the output is not empty"
