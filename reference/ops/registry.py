"""Defining an op, and finding one by name."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import TypeVar

from opgauge.reference.ops.op import Arrange, Formula, Implied, Op
from opgauge.spec.errors import BadDefinition, InvalidInput, unknown
from opgauge.spec.forms import Form
from opgauge.spec.signature import Signature

AnyFormula = TypeVar("AnyFormula", bound=Formula)

_OPS: dict[str, Op] = {}


def define(
    signature: Signature,
    *,
    forms: Sequence[Form] = (),
    sizes: Mapping[str, Sequence[int]] | None = None,
    patterns: tuple[str, ...] | None = None,
    grows: Sequence[str] = (),
    implied: Implied | None = None,
    arrange: Arrange | None = None,
    has_peer: bool = True,
) -> Callable[[AnyFormula], AnyFormula]:
    """A decorator that makes an op of a formula. One with a bundled op's id replaces it.

    `forms`, `sizes` and `patterns` shape its generated cases, and do not limit what it accepts.
    In large cases, a dimension that `grows` goes past its `sizes`.
    """
    only = {name: tuple(values) for name, values in (sizes or {}).items()}

    def register(formula: AnyFormula) -> AnyFormula:
        op = Op(
            **{each.name: getattr(signature, each.name) for each in fields(signature)},
            formula=formula,
            forms=tuple(forms),
            sizes=only,
            grows=tuple(grows),
            patterns=patterns,
            implied=implied,
            arrange=arrange,
            has_peer=has_peer,
        )
        earlier = _OPS.get(op.id)
        if earlier is None or (is_bundled(earlier) and not is_bundled(op)):
            _OPS[op.id] = op
        elif is_bundled(earlier) == is_bundled(op):
            if _declared(earlier) != _declared(op):
                raise BadDefinition(f"another op already has the id {op.id}")
            _OPS[op.id] = op  # Its file was loaded again.
        return formula

    return register


def _declared(op: Op) -> object:
    """Without its functions, which are new ones each time that a file is loaded."""
    return [getattr(op, each.name) for each in fields(Signature)], op.sizes, len(op.forms)


def is_bundled(op: Op) -> bool:
    return str(getattr(op.formula, "__module__", "")).startswith(f"{__package__}.")


def import_bundled() -> None:
    for module in pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}."):
        import_module(module.name)


@cache
def discover() -> None:
    """Import every module in the families' folders, and the installed modules that define ops."""
    import_bundled()
    for entry in entry_points(group="opgauge.ops"):
        entry.load()


def family_of(op: Op) -> str:
    """The title of a bundled op's folder."""
    folder = import_module(op.formula.__module__.rpartition(".")[0])
    return str(folder.__doc__).removesuffix(".")


def every_op() -> list[Op]:
    discover()
    return sorted(_OPS.values(), key=lambda op: (op.name, op.id))


def lookup(name: str) -> Op | None:
    """The op with this id or bare name, in any letter case.

    Of those that share a bare name it means a user's own, so that bundling more ops never changes
    what a program means, and then ONNX's.
    """
    discover()
    matches = [op for op in _OPS.values() if name.lower() in (op.id.lower(), op.name.lower())]
    return min(matches, key=lambda op: (is_bundled(op), op.domain != "ai.onnx"), default=None)


def op_for_node(domain: str, op_type: str) -> Op | None:
    """The op that means what a node of an ONNX model does."""
    op = lookup(f"{domain or 'ai.onnx'}.{op_type}")
    return op if op and op.follows_schema else None


def short_name(op: Signature) -> str:
    """The bare name, unless that means another op."""
    found = lookup(op.name)
    return op.name if found and found.id == op.id else op.id


def find(name: str) -> Op:
    if op := lookup(name):
        return op
    if namesake := lookup(name.rpartition(".")[2]):
        raise InvalidInput(f"the op {name} is not defined; {namesake.id} is, and may differ")
    raise InvalidInput(unknown("op", name.rpartition(".")[2], map(short_name, every_op())))
