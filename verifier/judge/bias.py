"""Finding a small error that a whole row shares, which no single element would give away.

A row's elements depend on a few statistics, such as its mean and variance. Their errors
therefore tell what statistics the kernel used. On long rows of irregular numbers the
roundings of a sum are as good as independent, so a statistic can be held to a much tighter
limit than the per-element bound, which has to allow for the worst row.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opgauge.reference.ir.evaluation import Evaluation, Part
from opgauge.reference.ir.graph import Graph
from opgauge.reference.ir.primitive import Step
from opgauge.reference.ir.regions import with_whole
from opgauge.reference.numerics.ball import Ball
from opgauge.reference.numerics.bounded import Bounded
from opgauge.reference.numerics.profiles import Profile
from opgauge.reference.numerics.sums import Axes, as_rows, count, running_errors
from opgauge.reference.primitives.elementwise import Elementwise
from opgauge.reference.primitives.functions import sigmoid
from opgauge.reference.primitives.reductions import MEAN, SUM
from opgauge.spec.formats import FLOAT32, FORMATS, Array

_SHORTEST_ROW = 1024
_SIGMAS = 6
_WORST_TRIED = 16
_MOST_POOLED = 16
"""Over more rows, what is left of the noise is smaller than the model's own error."""
_STATISTICS = ("sum", "mean", "variance")
_SUSPICIOUS = 0.04
"""A row whose errors average less than this share of their bounds has no bias to find."""


@dataclass(frozen=True)
class Bias:
    statistic: str
    error: float
    allowed: float
    elements: int
    """In the rows that have it."""


@dataclass(frozen=True)
class _Statistic:
    name: str
    ball: Ball
    noise: Array
    """The part of the radius that averages out over unrelated rows."""


@dataclass(frozen=True)
class _Probe(Bounded):
    """Records each statistic with its tight radius, and passes it on as if it were exact."""

    axes: Axes = ()
    nudged: int | None = None
    """The number of a statistic to move by its radius."""
    found: list[_Statistic] = field(default_factory=list)

    def apply(self, step: Step, operands: list[Ball], params: Mapping[str, Any]) -> Ball:
        name = step.primitive.name
        if name in _STATISTICS:
            return self._record(step, operands[0], params)
        # The absolute allowance is for tanh, whose error is odd. Where the arguments have both
        # signs, that error cannot push three quarters of a row the same way.
        if name == "sigmoid" and operands[0].value.ndim >= -min(self.axes):
            positive = np.mean(operands[0].value > 0, self.axes, keepdims=True)
            if np.all(np.abs(positive - 0.5) < 1 / 6):
                relative = replace(sigmoid, portable=replace(sigmoid.portable, absolute=0))
                step = replace(step, primitive=relative)
        return super().apply(step, operands, params)

    def _record(self, step: Step, x: Ball, params: Mapping[str, Any]) -> Ball:
        inner, name = _Tight(self.profile), step.primitive.name
        mean = [MEAN.bound(inner, x, axes=self.axes, welford=True)] if name == "variance" else []
        ball = step.primitive.bound(inner, x, *mean, **params)
        noise = inner.noise[-1] / (1 if name == "sum" else count(x.value, self.axes))
        moved = np.nan_to_num(ball.radius, posinf=0) * (len(self.found) == self.nudged)
        self.found.append(_Statistic(name, ball, noise))
        return Ball(ball.value + moved, known_size=ball.size)


@dataclass(frozen=True)
class _Tight(Bounded):
    """Bounds a sum as a random walk of its real partial sums' roundings."""

    may_shift: bool = True
    noise: list[Array] = field(default_factory=list)

    def sum_error(self, x: Ball, reach: Array, size: Array, axes: Axes) -> Array:
        rows, working = as_rows(x.value, axes), self.profile.working
        # Strides of 8 and more have partial sums no larger than these, whatever the signs.
        orders = [np.abs(rows) / 8, rows]
        if x.floor is None and self.may_shift:  # Signed terms may be summed less the first.
            orders.append(rows - rows[:, :1])
        squares = [
            _squared_partials(ordered, stride)
            for terms in orders
            for ordered in (terms, terms[:, ::-1])
            for stride in (1, 2, 3, 4)
        ]
        # A rounding is uniform over a gap of at most ulp * |partial sum|.
        noise = _SIGMAS * working.ulp * np.sqrt(np.max(squares, 0) / 12)
        distinct = np.count_nonzero(np.diff(np.sort(rows)), axis=1)
        noise = np.where(distinct > 0.9 * rows.shape[1], noise, np.inf).reshape(size.shape)
        self.noise.append(noise)
        # For each direction, scale and row, what a serial sum is really off by.
        errors = [
            [run[:, -1] for run in running_errors(ordered, working)]
            for ordered in (rows, rows[:, ::-1])
        ]
        # Terms too small to register are all lost, at any scale. That part does not average out.
        lean = np.abs(np.mean(errors, 1)).max(0).reshape(size.shape)
        # Terms that differ by less than the sum can register round alike, one way at each scale.
        alike = np.abs(errors).max((0, 1)).reshape(size.shape)
        return np.asarray(np.maximum(noise + 2 * lean, 2 * alike))


def _squared_partials(rows: Array, stride: int) -> Array:
    lanes = rows[:, : rows.shape[1] // stride * stride].reshape(len(rows), -1, stride)
    return np.asarray(np.square(np.cumsum(lanes, 1)).sum((1, 2)))


def find_bias(
    graph: Graph,
    inputs: Mapping[str, Array],
    part: Part,
    got: Array,
    excess: Array,
    profile: Profile,
) -> Bias | None:
    """`got` is that part of a float32 output, and `excess` its errors over their bounds."""
    if profile.any_order or profile.accumulate != FLOAT32.name:
        return None
    if graph.steps[part[0]].primitive.name in ("sum", "mean", "matmul"):
        return _noisy_sum(graph, inputs, part, got, excess, profile)
    if not (axes := _row_axes(graph, part)) or count(got, axes) < _SHORTEST_ROW:
        return None
    if not np.any(excess.mean(axes) > _SUSPICIOUS):
        return None

    def evaluate(nudged: int | None) -> tuple[Ball, list[_Statistic]]:
        probe = _Probe(profile, axes=axes, nudged=nudged)
        return Evaluation(graph, probe, inputs).values([part])[0], probe.found

    def rows_of(values: Array) -> Array:
        return as_rows(np.broadcast_to(values, got.shape), axes)

    base, statistics = evaluate(None)
    # In units of what rounding could do to each element if the statistics were exact.
    error = rows_of((got - base.value) / base.radius)
    effects = np.stack(
        [rows_of((evaluate(n)[0].value - base.value) / base.radius) for n in range(len(statistics))]
    )
    radii = np.stack([rows_of(each.ball.radius)[:, 0] for each in statistics])
    usable = np.isfinite(radii).all(0) & np.isfinite(error + effects.sum(0)).all(1)
    if not usable.any():
        return None
    shares = _shared_errors(error[usable], effects[:, usable])
    for statistic, share, radius in zip(statistics, shares, radii[:, usable], strict=True):
        noise = rows_of(statistic.noise)[usable, 0] / radius
        # Rows that differ by a power of two round alike, so they count as one.
        unrelated = len(np.unique(np.abs(np.frexp(rows_of(statistic.ball.value)[usable, 0])[0])))
        pooled = 1 - noise.mean() * (1 - min(unrelated, _MOST_POOLED) ** -0.5)
        if (biased := np.abs(share) > 1).any():
            found, limit = (each[np.abs(share).argmax()] for each in (share * radius, radius))
        elif abs(share.mean()) > pooled:
            biased[:], found, limit = True, (share * radius).mean(), pooled * radius.mean()
        else:
            continue
        return Bias(
            statistic.name, float(found), float(limit), int(biased.sum()) * count(got, axes)
        )
    return None


def _row_axes(graph: Graph, part: Part) -> Axes:
    """The axes that all statistics are taken over, if each reaches the part's rows unmoved."""
    (number, region), reduced, reached = part, set(), set()
    for step in graph.steps[: number + 1]:
        if step.primitive.name in _STATISTICS:
            shape = step.operands[0].shape
            if step.operands[0].dtype not in FORMATS or shape != graph.steps[number].shape:
                return ()
            reduced.add(step.params["axes"])
            reached.add(step.number)
        elif step.primitive.name == "matmul":
            return ()
        elif reached.intersection(step.args):
            if not isinstance(step.primitive, Elementwise):
                return ()
            reached.add(step.number)
    if len(reduced) != 1 or number not in reached:
        return ()
    [axes] = reduced
    return axes if region == with_whole(region, graph.steps[number].shape, axes) else ()


def _noisy_sum(
    graph: Graph,
    inputs: Mapping[str, Array],
    part: Part,
    got: Array,
    excess: Array,
    profile: Profile,
) -> Bias | None:
    """For an output that is itself a long sum: holds its worst elements to the tight limit."""
    root = graph.steps[part[0]]
    if (length := root.primitive.terms(root)) < _SHORTEST_ROW or not np.any(excess > _SUSPICIOUS):
        return None
    evaluation = Evaluation(graph, Bounded(profile, thorough=False), inputs)
    balls = evaluation.values(evaluation.plan([part])[-1].operands)
    if not all(ball.exact for ball in balls):
        return None
    worst = np.argsort(np.nan_to_num(excess), axis=None)[-_WORST_TRIED:]
    if root.primitive.name == "matmul":
        a, b = balls[0].value[..., :, None, :], balls[1].value.swapaxes(-1, -2)[..., None, :, :]
        index, shape = np.unravel_index(worst, got.shape), (*got.shape, length)
        terms = np.broadcast_to(a, shape)[index] * np.broadcast_to(b, shape)[index]
    else:
        terms = as_rows(balls[0].value, root.params["axes"])[worst]
    rounded_once = Ball(terms, profile.working.ulp * np.abs(terms))
    reduction = MEAN if root.primitive is MEAN else SUM
    ball = reduction.bound(_Tight(profile, may_shift=False), rounded_once, axes=(-1,))
    error, limit = got.ravel()[worst] - ball.value[:, 0], ball.radius[:, 0]
    if not (beyond := np.abs(error) > limit).any():
        return None
    return Bias("sum", float(error[beyond][-1]), float(limit[beyond][-1]), int(beyond.sum()))


def _shared_errors(error: Array, effects: Array) -> list[Array]:
    """For each statistic and row, the error that three quarters of the row insist on, in radii."""
    fitted = np.einsum("rsn,rn->sr", np.linalg.pinv(effects.transpose(1, 2, 0)), error)
    residual = error - np.einsum("sr,srn->rn", fitted, effects)
    shares = []
    for fit, effect in zip(fitted, effects, strict=True):
        implied, slack = fit[:, None] + residual / effect, 1 / np.abs(effect)
        # Elements that the statistic hardly moves, such as those with a tiny scale, get no say.
        silent = np.where(slack > 4 * np.quantile(slack, 0.1, axis=1, keepdims=True), np.nan, 0)
        at_least = np.nanquantile(np.fmax(implied - slack, 0) + silent, 0.25, axis=1)
        at_most = np.nanquantile(np.fmin(implied + slack, 0) + silent, 0.75, axis=1)
        shares.append(at_least + at_most)
    return shares
