"""A softmax that meets its scores one tile at a time, done rightly and wrongly."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from opgauge.planted.catalogue import Change
from opgauge.planted.changes import with_steps
from opgauge.planted.simulation import Outputs, Simulation, by_row, in_lanes, require_size
from opgauge.planted.traits import softmaxes
from opgauge.reference.numerics.sums import Axes, as_rows
from opgauge.spec.formats import Array


def online_total(tile: int, rescales: bool = True) -> Change:
    """Each sum of exponentials is kept relative to the largest score so far."""

    def total(scores: Array) -> Array:
        tiles, peaks = _running(scores, tile)
        parts, shrinks = np.exp(tiles - peaks[..., None]).sum(2), np.exp(-np.diff(peaks))
        so_far = parts[:, 0]
        for part, shrink in zip(parts.T[1:], shrinks.T, strict=True):
            so_far = (so_far * shrink if rescales else so_far) + part
        return np.asarray(so_far)

    def change(kernel: Simulation) -> Outputs:
        found = softmaxes(kernel.graph)
        from_scores = [replace(each.total, args=(each.scores.number,)) for each in found]
        totals = {s.number: partial(by_row, total, axes=s.params["axes"]) for s in from_scores}
        return replace(with_steps(kernel, from_scores), overrides=totals).outputs

    return change


def weights(weigh: Callable[[Array, int], Array], tile: int) -> Change:
    """Take the exponentials another way, given rows of scores less their maximum."""

    def along(axes: Axes, shifted: Array) -> Array:
        last = range(-len(axes), 0)
        rows = weigh(as_rows(shifted, axes), tile)
        return np.moveaxis(rows.reshape(np.moveaxis(shifted, axes, last).shape), last, axes)

    def change(kernel: Simulation) -> Outputs:
        found = softmaxes(kernel.graph)
        require_size(any(each.total.primitive.terms(each.total) > tile for each in found))
        edits = {each.weights.number: partial(along, each.total.params["axes"]) for each in found}
        return replace(kernel, overrides=edits).outputs

    return change


def never_rescaled(scores: Array, tile: int) -> Array:
    tiles, peaks = _running(scores, tile)
    return np.asarray(
        np.exp(tiles - peaks[..., None]).reshape(len(scores), -1)[:, : scores.shape[1]]
    )


def first_tile_only(scores: Array, tile: int) -> Array:
    return np.where(np.arange(scores.shape[1]) < tile, np.exp(scores), 0)


def unguarded(scores: Array, tile: int) -> Array:
    """The first tile's exponentials subtract its own maximum, which a mask makes minus infinity."""
    first = scores[:, :tile].max(1, keepdims=True)
    return np.asarray(np.exp(scores + (first - first)))


def _running(scores: Array, tile: int) -> tuple[Array, Array]:
    """The tiles, and the maximum up to each. That stays finite even where all are masked."""
    tiles = in_lanes(scores, tile, -np.inf)
    peaks = np.maximum.accumulate(tiles.max(2), 1)
    return tiles, np.maximum(peaks, np.finfo(peaks.dtype).min)
