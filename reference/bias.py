"""Finding a small error that a whole row shares, which no single element would give away.

A row's elements depend on a few statistics, such as its mean and variance. Their errors
therefore tell what statistics the kernel used. On long rows of irregular numbers the
roundings of a sum are as good as independent, so a statistic can be held to a much tighter
limit than the per-element bound, which has to allow for the worst row.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from opgauge.reference.ball import Ball
from opgauge.reference.bounded import Bounded
from opgauge.reference.graph import Graph, Step
from opgauge.reference.profiles import Profile
from opgauge.reference.sums import Axes, as_rows, count, running_errors
from opgauge.spec.formats import FLOAT32, Array
from opgauge.spec.tiles import Tile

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

    def sum(self, x: Ball, axes: Axes) -> Ball:
        inner = _Tight(self.profile)
        return self._record("sum", inner.sum(x, axes), inner.noise[0])

    def mean(self, x: Ball, axes: Axes, welford: bool = False) -> Ball:
        inner = _Tight(self.profile)
        ball = inner.mean(x, axes, welford)
        return self._record("mean", ball, inner.noise[0] / count(x.value, axes))

    def variance(self, x: Ball, mean: Ball, axes: Axes) -> Ball:
        inner = _Tight(self.profile)
        ball = inner.variance(x, inner.mean(x, axes, welford=True), axes)
        return self._record("variance", ball, inner.noise[1] / count(x.value, axes))

    def sigmoid(self, x: Ball) -> Ball:
        # The absolute allowance is for tanh, whose error is odd. Where the arguments have both
        # signs, that error cannot push three quarters of a row the same way.
        positive = np.mean(x.value > 0, self.axes, keepdims=True)
        if np.all(np.abs(positive - 0.5) < 1 / 6):
            return Bounded(replace(self.profile, sigmoid_absolute=0)).sigmoid(x)
        return super().sigmoid(x)

    def _record(self, name: str, ball: Ball, noise: Array) -> Ball:
        moved = np.nan_to_num(ball.radius, posinf=0) * (len(self.found) == self.nudged)
        self.found.append(_Statistic(name, ball, noise))
        return Ball(ball.value + moved, ball.size)


@dataclass(frozen=True)
class _Tight(Bounded):
    """Bounds a sum as a random walk of its real partial sums' roundings."""

    may_shift: bool = True
    noise: list[Array] = field(default_factory=list)

    def _sum_error(self, x: Ball, reach: Array, size: Array, axes: Axes) -> Array:
        rows, working = as_rows(x.value, axes), self.profile.working
        # Strides of 8 and more have partial sums no larger than these, whatever the signs.
        orders = [np.abs(rows) / 8, rows]
        if (
            x.floor is None and self.may_shift
        ):  # Signed terms may be summed as differences from the first.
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
        # Terms too small to register are all lost, at any scale. That part does not average out.
        leans = [
            np.mean([run[:, -1] for run in running_errors(ordered, working)], 0)
            for ordered in (rows, rows[:, ::-1])
        ]
        return np.asarray(noise + 2 * np.abs(leans).max(0).reshape(size.shape))


def _squared_partials(rows: Array, stride: int) -> Array:
    lanes = rows[:, : rows.shape[1] // stride * stride].reshape(len(rows), -1, stride)
    return np.asarray(np.square(np.cumsum(lanes, 1)).sum((1, 2)))


def find_bias(
    graph: Graph,
    inputs: Mapping[str, Array],
    tile: Tile,
    output: str,
    got: Array,
    excess: Array,
    profile: Profile,
) -> Bias | None:
    """`got` is a tile of a float32 output, and `excess` its errors over their bounds."""
    if profile.any_order or profile.working is not FLOAT32:
        return None
    root = graph.steps[graph.outputs[output]]
    if root.op in ("sum", "mean", "matmul"):
        return _noisy_sum(graph, inputs, tile, root, got, excess, profile)
    reduced = {step.params["axes"] for step in graph.steps if step.op in _STATISTICS}
    if len(reduced) != 1 or any(step.op in ("matmul", "reshape") for step in graph.steps):
        return None
    [axes] = reduced
    if count(got, axes) < _SHORTEST_ROW or not np.any(excess.mean(axes) > _SUSPICIOUS):
        return None

    def evaluate(nudged: int | None) -> tuple[Ball, list[_Statistic]]:
        probe = _Probe(profile, axes=axes, nudged=nudged)
        return graph.evaluate(probe, inputs, tile)[output], probe.found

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


def _noisy_sum(
    graph: Graph,
    inputs: Mapping[str, Array],
    tile: Tile,
    root: Step,
    got: Array,
    excess: Array,
    profile: Profile,
) -> Bias | None:
    """For an output that is itself a long sum: holds its worst elements to the tight limit."""
    if graph.reduction < _SHORTEST_ROW or not np.any(excess > _SUSPICIOUS):
        return None
    operands = replace(graph, outputs={str(number): arg for number, arg in enumerate(root.args)})
    balls = list(operands.evaluate(Bounded(profile, thorough=False), inputs, tile).values())
    if not all(ball.exact for ball in balls):
        return None
    worst = np.argsort(np.nan_to_num(excess), axis=None)[-_WORST_TRIED:]
    if root.op == "matmul":
        a, b = balls[0].value[..., :, None, :], balls[1].value.swapaxes(-1, -2)[..., None, :, :]
        index, shape = np.unravel_index(worst, got.shape), (*got.shape, graph.reduction)
        terms = np.broadcast_to(a, shape)[index] * np.broadcast_to(b, shape)[index]
    else:
        terms = as_rows(balls[0].value, root.params["axes"])[worst]
    size = np.abs(terms)
    rounded_once = Ball(terms, size, profile.working.ulp * size)
    ball = getattr(_Tight(profile, may_shift=False), "mean" if root.op == "mean" else "sum")(
        rounded_once, (-1,)
    )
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
