"""What opgauge made of a user's function or model, as Markdown."""

from opgauge.cases.space import Space
from opgauge.cases.steering import Steering
from opgauge.reference.importers.imported import Imported
from opgauge.reference.ir.printer import formula_lines
from opgauge.reference.ops.op import graph_of
from opgauge.spec.shapes import Derived


def imported_page(op: Imported, steering: Steering) -> str:
    """It is traced for one small call, and nothing is evaluated."""
    call = Space(op, steering).anchor.call
    tensors = [
        f"| `{t.name}` | `{t.shape}` | {' or '.join(t.fixed_dtypes) or 'T'} | {t.role} |"
        for t in op.inputs
        if not isinstance(t.shape, Derived)
    ]
    attrs = [f"| `{each.name}` | {each.default} | {each.meaning} |" for each in op.attrs]
    given = [f"{name} {tensor}" for name, tensor in call.tensors.items()]
    given += [f"{name} = {value}" for name, value in call.attrs.items()]
    sections = [
        f"# {op.id}",
        op.notes,
        "\n".join(["| Input | Shape | Type | Values |", "|---|---|---|---|", *tensors]),
        "\n".join(["| Attribute | Default | Meaning |", "|---|---|---|", *attrs]) * bool(attrs),
        f"T is {' or '.join(op.dtypes)}. With `{'`, `'.join(given)}`:",
        "\n".join(["```text", *formula_lines(graph_of(call), {}), "```"]),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"
