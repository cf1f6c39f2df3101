"""Running members on one tile, as many as it takes."""

from collections.abc import Container, Iterator, Mapping

from opgauge.judge.noise import MEMBERS, Spread
from opgauge.reference.ir.evaluation import Evaluation, Tile
from opgauge.reference.ir.graph import Graph
from opgauge.reference.numerics.bounded import Bounded
from opgauge.reference.numerics.member import ROUNDS_EVERYWHERE, Facts, Member
from opgauge.reference.numerics.plain import Plain
from opgauge.spec.formats import FLOAT32, FORMATS, Array
from opgauge.spec.signature import Call

_MAGNIFIED = 3


class Ensemble:
    def __init__(
        self, call: Call, graph: Graph, inputs: Mapping[str, Array], tile: Tile, rules: Bounded
    ) -> None:
        self._graph, self._inputs, self._size = graph, inputs, 0
        self._formats = {n: f for n in tile if (f := FORMATS.get(call.outputs[n].dtype))}
        self._parts = [(graph.outputs[name], tile[name]) for name in self._formats]
        dtypes = (step.dtype for step in graph.steps if not step.args)
        self._facts = Facts(rules, any(FORMATS.get(each, FLOAT32) != FLOAT32 for each in dtypes))
        indices = Evaluation(graph, Plain(xp=rules.xp), inputs)
        self._tasks = Evaluation(graph, indices.arithmetic, inputs, indices).plan(self._parts)
        self._spreads = {
            name: Spread(centre, self._formats[name], rules.profile)
            for name, centre in self._outputs(None).items()
        }

    def spread(self, name: str, members: int) -> Spread | None:
        """Of at least that many members, unless they cannot stand for this tile."""
        while self._size < members and not self._facts.undefined:
            for each, output in self._outputs(self._size).items():
                self._spreads[each].add(output)
            self._size += 1
        return None if self._facts.undefined else self._spreads[name]

    @property
    def optional_roundings(self) -> set[int]:
        return self._facts.optional_roundings

    def rounding_only(self, roundings: set[int]) -> dict[str, Array]:
        """The outputs of a kernel that makes some of those, on the real grid."""
        return self._outputs(ROUNDS_EVERYWHERE, roundings)

    def fused(self, name: str) -> Iterator[Array]:
        """The outputs of members that make none of them, and store as a real kernel does."""
        to, centre = self._formats[name], self._spreads[name].centre
        for number in range(MEMBERS):
            error = self._results(Member(self._facts, number, ()))[name] - centre
            # Magnified, so that a value which many elements share is tipped over a near tie.
            yield from (to.round(centre + side * _MAGNIFIED * error) for side in (-1, 1))

    def _outputs(
        self, number: int | None, rounds_at: Container[int] | None = None
    ) -> dict[str, Array]:
        member = Member(self._facts, number, rounds_at)
        results = self._results(member)
        for name, to in self._formats.items():
            if not to.holds(member.profile.working):
                results[name] = member.xp.array(member.rounded(results[name], to))
        return results

    def _results(self, member: Member) -> dict[str, Array]:
        results = Evaluation(self._graph, member, self._inputs).perform(self._tasks, self._parts)
        return dict(zip(self._formats, map(member.xp.array, results), strict=True))
