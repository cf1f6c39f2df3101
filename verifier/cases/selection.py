"""Which cases a command works on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opgauge.cases.case import Case, UnsupportedCase
from opgauge.cases.edge import edge_cases, extreme_cases, is_telling
from opgauge.cases.loading import Loaded, load
from opgauge.cases.sample import sample
from opgauge.fixtures import BUNDLED
from opgauge.reference.ops.registry import every_op, find
from opgauge.reports.text import printable
from opgauge.spec.errors import InvalidInput, unknown

_GENERATORS = {"edge": edge_cases, "extreme": extreme_cases}


@dataclass(frozen=True)
class Selection:
    paths: Sequence[Path] = ()
    """With none, the bundled cases."""
    op: str | None = None
    text: str | None = None
    """Part of `op id/case name`, in any letter case."""
    name: str | None = None
    """A case's name, as it is or as reports print it."""
    max_bytes: int = 4 << 30
    suites: Sequence[str] = ()
    """With none: the fixtures, and the edge cases too unless there are paths."""
    file_name: str = "test.json"
    sampled: bool = False
    """Take only a few of the generated cases."""

    def load(self) -> Loaded:
        op = find(self.op) if self.op else None
        suites = dict.fromkeys(
            self.suites or (["fixtures"] if self.paths else ["fixtures", "edge"])
        )
        if self.paths and "fixtures" not in suites:
            raise InvalidInput("a PATH holds fixtures, so add --suite fixtures or leave it out")
        loaded = (
            load(self.paths or [BUNDLED], op, self.file_name) if "fixtures" in suites else Loaded()
        )
        for suite in suites:
            if suite not in ("fixtures", *_GENERATORS):
                raise InvalidInput(unknown("suite", suite, ["fixtures", *_GENERATORS]))
            for each in [op] if op else every_op():
                generated = _GENERATORS[suite](each) if suite in _GENERATORS else []
                loaded.cases += sample(generated, is_telling) if self.sampled else generated
        loaded.cases = [
            case
            for case in loaded.cases
            if (self.text or "").lower() in f"{case.op_id}/{case.name}".lower()
            and self.name in (None, case.name, printable(case.name))
            and (not isinstance(case, Case) or case.suite != "edge" or is_telling(case))
        ]
        if not loaded.cases:
            raise InvalidInput("no case matches the selection")
        check_sizes(loaded.cases, self.max_bytes)
        return loaded


def check_sizes(cases: Sequence[Case | UnsupportedCase], max_bytes: int) -> None:
    for case in cases:
        if isinstance(case, Case) and case.call.nbytes > max_bytes:
            name = max(case.call.tensor_bytes, key=case.call.tensor_bytes.__getitem__)
            raise InvalidInput(
                f"{case.path or case.op_id}: case {case.name!r}: the shape of {name} brings its "
                f"tensors to {case.call.nbytes:,} bytes, past the limit of {max_bytes:,}; "
                "raise it with --max-size"
            )
