"""Finding an op by name."""

from functools import cache
from importlib.metadata import entry_points

from opgauge.spec.catalogue import BUNDLED_OPS
from opgauge.spec.errors import InvalidInput, unknown
from opgauge.spec.signature import Signature

OPS = {op.id: op for op in BUNDLED_OPS}


@cache
def discover() -> None:
    """Import the installed modules that define ops, which add them to `OPS`."""
    for entry in entry_points(group="opgauge.ops"):
        entry.load()


def lookup(name: str) -> Signature | None:
    """The op with this id or bare name, in any letter case."""
    discover()
    matches = (op for op in OPS.values() if name.lower() in (op.id.lower(), op.name.lower()))
    return next(matches, None)


def find(name: str) -> Signature:
    if op := lookup(name):
        return op
    raise InvalidInput(unknown("op", name.rpartition(".")[2], [op.name for op in OPS.values()]))
