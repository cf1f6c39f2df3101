"""Which cases a command works on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeAlias

from opgauge.cases.case import Case, UnsupportedCase
from opgauge.cases.declined import guessed_conditions
from opgauge.cases.examples import has_fixed_shapes
from opgauge.cases.loading import Loaded, load
from opgauge.cases.space import NoPoint
from opgauge.cases.steering import Steering
from opgauge.cases.suites import SUITES, Section, Suites, distinct
from opgauge.fixtures import BUNDLED
from opgauge.reference.ops.op import Op, op_of
from opgauge.reference.ops.registry import every_op, find, is_bundled
from opgauge.reports.text import printable
from opgauge.spec.errors import InvalidInput, unknown
from opgauge.spec.signature import Call

USUAL_MAX_BYTES = 4 << 30
Check = Callable[[Sequence[Case | UnsupportedCase]], None]
Generated: TypeAlias = Case | UnsupportedCase | NoPoint
# Roughly, to generate and run: a whole section, a few cases of a search, and a few of a list.
_WHOLE_SECONDS, _SEARCH_SECONDS, _LIST_SECONDS = 4.0, 0.6, 0.03


class Part(NamedTuple):
    """Some cases that can be generated apart from all others."""

    op_id: str
    suite: str
    section: Section
    seconds: float


@dataclass(frozen=True)
class Selection:
    paths: Sequence[Path] = ()
    """With none, the bundled cases."""
    op: str | Op | None = None
    text: str | None = None
    """Part of `op id/case name`, in any letter case."""
    name: str | Sequence[str] = ()
    """A case's name, as it is or as reports print it, or several."""
    max_bytes: int | None = None
    """By default `USUAL_MAX_BYTES`, and no limit for huge cases."""
    suites: Sequence[str] = ()
    """With none: the fixtures, and the edge cases too unless there are paths."""
    file_name: str = "test.json"
    sampled: bool = False
    """Take only a few of the generated cases."""
    steering: Steering = field(default_factory=Steering)
    """Cases are generated inside it, and its options filter the fixtures."""
    _latest: dict[str, Suites] = field(default_factory=dict, init=False, repr=False)

    def load(self, check: Check = lambda cases: None) -> Loaded:
        """`check` sees cases as they come, beside the first, so that it can refuse them early."""
        first = self.fixtures(check)
        rest = self.gather(((p, self.generate(p)) for p in self.parts()), first.cases, check)
        return Loaded(first.cases + rest.cases, first.warnings + rest.warnings)

    def fixtures(self, check: Check) -> Loaded:
        if self.paths and "fixtures" not in self._suites:
            raise InvalidInput("a PATH holds fixtures, so add --suite fixtures or leave it out")
        for suite in self._suites:
            if suite not in ("fixtures", *SUITES):
                raise InvalidInput(unknown("suite", suite, ["fixtures", *SUITES]))
        _ = self._ops  # Refuses options that fit no op, before files are read.
        if "fixtures" not in self._suites:
            return Loaded()
        loaded = load(self.paths or [BUNDLED], self.only_op, self.file_name)
        loaded.cases = list(filter(self._selects, loaded.cases))
        check(loaded.cases)
        loaded.cases = [self._within_limit(case) for case in loaded.cases]
        return loaded

    def parts(self) -> list[Part]:
        return [part for op in self._ops for part in self._parts(Suites(op, self.steering))]

    def generate(self, part: Part) -> Iterator[Generated]:
        try:
            yield from map(self._within_limit, self._generated(self._suites_of(part.op_id), part))
        except NoPoint as miss:
            yield miss

    def gather(
        self,
        parts: Iterable[tuple[Part, Iterable[Generated]]],
        fixtures: Sequence[Case | UnsupportedCase],
        check: Check,
    ) -> Loaded:
        """The generated cases, from what `generate` gave for each part."""
        cases: list[Case | UnsupportedCase] = []
        misses: dict[str, str] = {}
        for part, outputs in parts:
            found = list(outputs)
            if found and isinstance(found[-1], NoPoint):
                misses[part.op_id] = str(found[-1])
            more = [each for each in found if not isinstance(each, NoPoint)]
            check([*(fixtures or cases)[:1], *more])
            cases += more
        miss = [*misses.values()][:1]
        if not (fixtures or cases):
            raise InvalidInput("\n".join(["no case matches the selection", *miss]))
        for name in self._names:
            if not any(_is_called(case, name) for case in (*fixtures, *cases)):
                raise InvalidInput(f"no case matches --case {name}")
        warnings = miss if len(misses) == len(self._ops) else []
        if cases and (op := self.only_op) and not self.name:
            with suppress(NoPoint):
                if forms := self._suites_of(op.id).forms_ruled_out_by_dims():
                    warnings = [f"--dim leaves out these forms of {op.name}: {', '.join(forms)}"]
        return Loaded([*distinct(cases)], warnings)

    def op_with(self, op_id: str) -> Op:
        """A user's function is in no registry."""
        return self.only_op or find(op_id)

    def by_name(self, op_id: str, name: str) -> Case | UnsupportedCase | None:
        """The generated case of that name, in whichever suite."""
        with suppress(NoPoint):
            for case in filter(None, (self._suites_of(op_id).named(s, name) for s in SUITES)):
                return self._within_limit(case)
        return None

    def more_like(self, taken: Sequence[Call], declined: Sequence[Call]) -> list[Case]:
        """If a kernel declined most calls, the generated cases that it seems likely to take."""
        if self.name or not (conditions := guessed_conditions(taken, declined)):
            return []
        suites = Suites(op_of(taken[0]), self.steering.with_conditions(conditions))
        tried = {call.label for call in (*taken, *declined)}
        with suppress(NoPoint):
            cases = (case for part in self._parts(suites) for case in self._generated(suites, part))
            fresh = (case for case in distinct(cases) if case.name not in tried)
            return [case for case in fresh if case.call.nbytes <= self._limit(case)]
        return []

    def around(self, op: Op, sizes: Sequence[int]) -> list[Case]:
        """Further cases with extents near these, unless only certain ones were asked for."""
        if self.name or self.text or "edge" not in self._suites:
            return []
        with suppress(NoPoint):
            cases = self._suites_of(op.id).around(sizes)
            return [case for case in cases if case.call.nbytes <= self._limit(case)]
        return []

    @cached_property
    def only_op(self) -> Op | None:
        return find(self.op) if self.op and isinstance(self.op, str) else self.op or None

    @cached_property
    def _ops(self) -> list[Op]:
        return self.steering.among([self.only_op] if self.only_op else self._unnamed_ops)

    @property
    def _names(self) -> Sequence[str]:
        return [self.name] if isinstance(self.name, str) else self.name

    def _suites_of(self, op_id: str) -> Suites:
        if op_id not in self._latest:
            self._latest.clear()  # Keeping those of every op would hold all their caches.
            self._latest[op_id] = Suites(self.op_with(op_id), self.steering)
        return self._latest[op_id]

    def _limit(self, case: Case) -> int:
        if self.max_bytes is None:
            return case.call.nbytes if case.overflow else USUAL_MAX_BYTES
        return self.max_bytes

    def _within_limit(self, case: Case | UnsupportedCase) -> Case | UnsupportedCase:
        """Only a size that the user wrote can be a mistake. A huge case is meant to be large."""
        if isinstance(case, Case) and case.call.nbytes > self._limit(case):
            if case.suite == "fixtures" or (self.name and not case.overflow):
                check_sizes([case], self._limit(case))
            reason = f"its tensors take {case.call.nbytes:,} bytes, which is past --max-size"
            return UnsupportedCase(case.name, case.op_id, reason)
        return case

    @property
    def _unnamed_ops(self) -> list[Op]:
        return every_op() if set(self.suites) & set(SUITES) else usual_ops(self.text or "")

    @property
    def _suites(self) -> list[str]:
        default = ["fixtures"] if self.paths else ["fixtures", "edge"]
        return list(dict.fromkeys(self.suites or default))

    def _parts(self, suites: Suites) -> Iterator[Part]:
        op, text = suites.op, self.text or ""
        start = f"{op.id}/".lower()
        if text[: text.rfind("/") + 1].lower() not in start:  # No generated name has a slash.
            return
        for suite in (suite for suite in self._suites if suite != "fixtures"):
            if self.name or self.sampled or suite != "edge" or has_fixed_shapes(op):
                seconds = _SEARCH_SECONDS if self.sampled else _LIST_SECONDS
                yield Part(op.id, suite, "directed", seconds)
                continue
            for section in suites.sections(suite, text):
                few = _LIST_SECONDS if section == "directed" else _SEARCH_SECONDS
                is_whole = text.lower() in start
                yield Part(op.id, suite, section, _WHOLE_SECONDS if is_whole else few)

    def _generated(self, suites: Suites, part: Part) -> Iterable[Case]:
        if self.name:
            named = (suites.named(part.suite, name) for name in self._names)
            return filter(self._selects, filter(None, named))
        if self.sampled:
            return suites.sample()
        return suites.section(part.suite, part.section, self.text or "")

    def _selects(self, case: Case | UnsupportedCase) -> bool:
        return (
            (self.text or "").lower() in f"{case.op_id}/{case.name}".lower()
            and (not self.name or any(_is_called(case, name) for name in self._names))
            and (self.steering.selects(case.call) if isinstance(case, Case) else True)
        )


def _is_called(case: Case | UnsupportedCase, name: str) -> bool:
    return name in (case.name, printable(case.name))


def usual_ops(text: str = "") -> list[Op]:
    """Those with bundled fixtures, a user's own, and any that `text` names."""
    named = text.lower().partition("/")[0]
    return [
        op
        for op in every_op()
        if (BUNDLED / op.id).is_dir() or not is_bundled(op) or (named and named in op.id.lower())
    ]


def check_sizes(cases: Sequence[Case | UnsupportedCase], max_bytes: int) -> None:
    for case in cases:
        if isinstance(case, Case) and case.call.nbytes > max_bytes:
            name = max(case.call.tensor_bytes, key=case.call.tensor_bytes.__getitem__)
            raise InvalidInput(
                f"{case.path or case.op_id}: case {case.name!r}: the shape of {name} brings its "
                f"tensors to {case.call.nbytes:,} bytes, past the limit of {max_bytes:,}; "
                "raise it with --max-size"
            )
