"""The cases and results of a run, in their one order, however many jobs work on them."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count, product

from opgauge.backends.interface import BackendSpec
from opgauge.cases.case import Case, UnsupportedCase
from opgauge.cases.selection import Generated, Part
from opgauge.results import Result
from opgauge.run.jobs.backlog import Ticket
from opgauge.run.jobs.pool import Pool
from opgauge.run.jobs.tasks import Generate, Run
from opgauge.run.session import during

_GENERATING, _GIVEN, _GENERATED = range(3)
"""Jobs make cases first, because one search cannot be shared, and it gives the others work."""


class Schedule:
    def __init__(self, pool: Pool, parts: Sequence[Part], backends: Sequence[BackendSpec]) -> None:
        """A case is run on `backends` as soon as it is generated, before its results are wanted."""
        self.backends = backends
        self._pool, self._serial = pool, count()
        self._runs: dict[tuple[int, BackendSpec], Ticket] = {}
        """By the identity of the case, which its ticket keeps alive."""
        self._ops = {op: n for n, op in enumerate(dict.fromkeys(part.op_id for part in parts))}
        self._parts = [
            (part, Ticket((_GENERATING, n), Generate(part), partial(self._run_ahead, n)))
            for n, part in enumerate(parts)
        ]
        pool.submit(ticket for _, ticket in self._parts)
        pool.grow()

    def generated(self) -> Iterator[tuple[Part, list[Generated]]]:
        return ((part, self._pool.outputs(ticket)) for part, ticket in self._parts)

    def results(
        self, cases: Sequence[Case | UnsupportedCase], backends: Sequence[BackendSpec]
    ) -> Iterator[Result]:
        runs = list(product(cases, backends))
        tickets = [self._ticket(*run, (_GIVEN, next(self._serial))) for run in runs]
        for run, ticket in zip(runs, tickets, strict=True):
            with during(*run):
                results = self._pool.outputs(ticket)
            yield from results

    def _run_ahead(self, part: int, number: int, case: Generated) -> None:
        if isinstance(case, Case):
            # An op's largest cases go first, or the run would end with one job at work.
            rank = _GENERATED, self._ops[case.op_id], -(case.call.nbytes >> 24), part, number
            for position, backend in enumerate(self.backends):
                self._ticket(case, backend, (*rank, position))

    def _ticket(
        self, case: Case | UnsupportedCase, backend: BackendSpec, rank: tuple[int, ...]
    ) -> Ticket:
        ticket = Ticket(rank, Run(case, backend))
        if (known := self._runs.setdefault((id(case), backend), ticket)) is ticket:
            self._pool.submit([ticket])
        return known
