"""An op's page of the manual, as Markdown."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from opgauge.cases import patterns
from opgauge.cases.factors import Factors, T
from opgauge.cases.sketch import Sketch
from opgauge.judge.judge import Judge, Rules
from opgauge.planted.survey import bugs_for
from opgauge.reference.ir.printer import formula_lines, step_texts
from opgauge.reference.numerics.profiles import PORTABLE, STRICT
from opgauge.reference.ops.op import Op, graph_of
from opgauge.spec.attributes import Float
from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import Array
from opgauge.spec.signature import Call

_TEMPLATES = Environment(
    loader=PackageLoader(__package__, ""),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_SPECIAL_ROWS = {
    "zeros": patterns.constant(0),
    "a constant 7": patterns.constant(7),
    "values near 1e-20, whose squares are subnormal": patterns.ramp(1e-20, 1e-20),
    "subnormal values": patterns.ramp(1e-40, 1e-40),
    "values near 1e20, whose squares overflow": patterns.ramp(1e20, 1e20),
    "one NaN": patterns.spike(0, np.nan),
    "one infinity": patterns.spike(0, np.inf),
}


def op_page(op: Op) -> str:
    # Each number stands for its attribute, which is then printed by name.
    floats = [attr.name for attr in op.attrs if isinstance(attr, Float)]
    symbols = {float(np.float32(0.0123 + number)): name for number, name in enumerate(floats)}
    attrs = {name: value for value, name in symbols.items()}
    narrow = "float16" if "float16" in Factors(op).levels[T] else None
    graph = graph_of(Sketch(op, narrow, attrs=attrs, left_out=frozenset()).point().call)
    texts = step_texts(graph, symbols)
    roundings = [
        (texts[step.args[0]], step.params) for step in graph.steps if step.primitive.name == "round"
    ]
    summary, _, sources = op.notes.partition("\n---\n")
    example = Sketch(op, leading=(1,), width=2 if op.forms else 4, left_out=frozenset(op.optional))
    return _TEMPLATES.get_template("page.md").render(
        op=op,
        summary=summary.strip(),
        sources=sources.strip(),
        formula=formula_lines(graph, symbols),
        roundings=roundings,
        special={label: _behaviour(replace(example, data=p)) for label, p in _SPECIAL_ROWS.items()},
        empty={label: _outputs(sketch) for label, sketch in _empty_sketchs(example)},
        example=_example(example),
        bugs={kind: list(bugs) for kind, bugs in groupby(bugs_for(op), lambda bug: bug.kind)},
    )


def _example(sketch: Sketch) -> dict[str, object]:
    case = sketch.case()
    inputs = {
        name: (np.round(values * 4) / 4).astype(values.dtype)
        for name, values in case.make_inputs().items()
    }
    [(name, portable)], [(_, strict)] = (
        Judge(case.call, inputs, rules=Rules(profile)).expected().items()
        for profile in (PORTABLE, STRICT)
    )
    columns = (portable.value.ravel(), portable.bound.ravel(), strict.bound.ravel())
    return {
        "inputs": {n: v.tolist() for n, v in inputs.items()},
        "name": name,
        "rows": list(zip(*columns, strict=True)),
    }


def _behaviour(sketch: Sketch) -> list[str]:
    """What the result is, and whether each of two profiles can judge it."""
    case = sketch.case()
    cells = []
    for profile in (PORTABLE, STRICT):
        [expected] = Judge(case.call, case.make_inputs(), rules=Rules(profile)).expected().values()
        cells.append(_share(np.isfinite(expected.bound), "bounded", "undecided"))
    kinds = {"NaN": np.isnan(expected.value), "infinite": np.isinf(expected.value)}
    found = [kind if mask.all() else f"partly {kind}" for kind, mask in kinds.items() if mask.any()]
    return [", ".join(found) or ("finite" if expected.value.any() else "zero"), *cells]


def _share(mask: Array, yes: str, no: str) -> str:
    return yes if mask.all() else f"partly {no}" if mask.any() else no


def _empty_sketchs(example: Sketch) -> Iterator[tuple[str, Sketch]]:
    yield "With no rows", replace(example, leading=(0,))
    yield "With rows of length 0", replace(example, width=0)


def _outputs(sketch: Sketch) -> str:
    try:
        call: Call = sketch.point().call
    except InvalidInput:
        return "the call is invalid"
    return "the output is empty" if call.is_empty else "the output is not empty"
