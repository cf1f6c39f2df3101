"""Which cases a command works on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opgauge.fixtures import BUNDLED
from opgauge.spec.case import Case
from opgauge.spec.errors import InvalidInput
from opgauge.spec.loading import Loaded, load
from opgauge.spec.ops import find


@dataclass(frozen=True)
class Selection:
    paths: Sequence[Path] = ()
    """With none, the bundled cases."""
    op: str | None = None
    text: str | None = None
    """Part of `op id/case name`, in any letter case."""
    name: str | None = None
    max_bytes: int = 4 << 30

    def load(self) -> Loaded:
        loaded = load(self.paths or [BUNDLED], find(self.op) if self.op else None)
        loaded.cases = [
            case
            for case in loaded.cases
            if (self.text or "").lower() in f"{case.op_id}/{case.name}".lower()
            and self.name in (None, case.name)
        ]
        if not loaded.cases:
            raise InvalidInput("no case matches the selection")
        for case in loaded.cases:
            if isinstance(case, Case) and case.call.nbytes > self.max_bytes:
                name = max(case.call.sizes, key=case.call.sizes.__getitem__)
                raise InvalidInput(
                    f"{case.path}: case {case.name!r}: the shape of {name} brings its tensors to "
                    f"{case.call.nbytes:,} bytes, past the limit of {self.max_bytes:,}; "
                    "raise it with --max-size"
                )
        return loaded
