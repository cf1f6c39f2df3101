"""Bugs in which elements a kernel visits. What it leaves unwritten is zero, as in a new buffer."""

import numpy as np

from opgauge.planted import addressing, mistakes
from opgauge.planted.addressing import TILE
from opgauge.planted.catalogue import Planted
from opgauge.planted.changes import columns, inputs, output, rows, sums, terms, words
from opgauge.planted.simulation import f32
from opgauge.spec.views import View, contiguous_strides

_WORKGROUPS = 65_535
"""The most that WebGPU promises along one axis of a grid."""

BY_KIND: dict[str, list[Planted]] = {
    "tails and padding": [
        Planted(
            "columns past the last whole vec4 left out",
            columns(lambda y: y[:, y.shape[1] // 4 * 4 :].fill(0)),
        ),
        Planted("columns from 1,024 left out", columns(lambda y: y[:, 1024:].fill(0), 1024)),
        Planted(
            "rows past the last whole tile of 4 left out",
            rows(lambda y: y[len(y) // 4 * 4 :].fill(0)),
        ),
        Planted("a sum that skips the last element", terms(lambda i: i[:-1]), "terms"),
        Planted(
            "a sum that stops at the last whole vec4",
            terms(lambda i: i[: len(i) // 4 * 4]),
            "terms",
        ),
        Planted("a sum that stops after 4,096 elements", terms(lambda i: i[:4096], 4096), "terms"),
        Planted(
            "a count that includes padding",
            words(average=lambda total, n: total / f32(n + -n % 4)),
            "mean",
        ),
        Planted(
            "padding that enters the variance",
            words(row_variance=mistakes.padded_variance),
            "variance",
        ),
    ],
    "broadcast index": [
        Planted(
            "an operand read only at its first element",
            inputs("scale bias", lambda x: np.full_like(x, x.flat[0])),
            "scale|bias",
        ),
        Planted(
            "an operand's index off by one",
            inputs("scale bias", lambda x: np.roll(x, -1)),
            "scale|bias",
        ),
        Planted(
            "an operand's index wrapped at 256",
            inputs("scale bias", lambda x: np.resize(x.flat[:256], x.shape)),
            "scale|bias",
        ),
        Planted("an operand indexed modulo its size", addressing.indexed_modulo_size, "broadcast"),
    ],
    "large grid": [
        Planted(
            "a grid that stops at 65,535 rows", rows(lambda y: y[_WORKGROUPS:].fill(0), _WORKGROUPS)
        ),
        Planted("a 16-bit row index", rows(addressing.wrap_rows, 1 << 16)),
        Planted(
            "a grid that stops at 65,535 workgroups of 256",
            output(
                lambda y: y.reshape(-1)[_WORKGROUPS * 256 :].fill(0),
                lambda shape: np.prod(shape) > _WORKGROUPS * 256,
            ),
        ),
    ],
    "tiles and batches": [
        Planted("inner tiles left out", addressing.inner_tiles(lambda _: 0), "matrix"),
        Planted(
            "inner tiles taken from one tile to the left",
            addressing.inner_tiles(lambda y: y[..., TILE:, :-TILE]),
            "matrix",
        ),
        Planted("a product with no inner tiles", addressing.inner_product_tiles(0), "matmul"),
        Planted(
            "a product whose inner tiles stop after 256 terms",
            addressing.inner_product_tiles(TILE),
            "matmul",
        ),
        Planted("a sum that stops after its first tile", terms(lambda i: i[:TILE], TILE), "terms"),
        Planted(
            "a long sum split in 8 that drops the remainder",
            terms(lambda i: i[: len(i) // 8 * 8], 8 * TILE),
            "terms",
        ),
        Planted(
            "a batch index ignored once rows and columns pass 256",
            addressing.batches_wrapped(1, lambda m, n: min(m, n) > TILE),
            "batch",
        ),
        Planted(
            "a batch index wrapped at 256 once a side passes 256",
            addressing.batches_wrapped(TILE, lambda m, n: max(m, n) > TILE),
            "batch",
        ),
    ],
    "index": [
        Planted(
            "indices held in 8 bits", addressing.indices(lambda i: i.astype("uint8"), 255), "index"
        ),
        Planted(
            "indices held in 16 bits",
            addressing.indices(lambda i: i.astype("uint16"), 65_535),
            "index",
        ),
        Planted(
            "indices held in float16",
            addressing.indices(lambda i: i.astype("float16"), 2048),
            "index",
        ),
        Planted(
            "indices held in bfloat16",
            addressing.indices(lambda i: i.astype("bfloat16"), 256),
            "index",
        ),
        Planted(
            "indices taken to count up from 0",
            addressing.indices(lambda i: np.indices((1, *i.shape))[-1][0]),
            "index",
        ),
    ],
    "mask": [
        Planted(
            "a mask ignored",
            addressing.masks(lambda m: np.full_like(m, m.dtype.kind in "biu")),
            "mask",
        ),
        Planted(
            "a mask off by one",
            addressing.masks(lambda m: np.concatenate([m[..., :1], m[..., :-1]], -1)),
            "mask",
        ),
        Planted(
            "a mask broadcast along the wrong axis",
            addressing.masks(lambda m: np.broadcast_to(m[..., :1, :], m.shape)),
            "mask",
        ),
        Planted("a mask read transposed", addressing.masks(lambda m: m.mT), "mask"),
    ],
    "missing barrier": [
        Planted(
            "a sum read before lanes 64 and up have added to it",
            terms(lambda i: i[i % 256 < 64], 64),
            "terms",
        ),
    ],
    "stale state": [
        Planted(
            "a sum that is not reset between rows", sums(lambda x: np.cumsum(x.sum(1))), "float_sum"
        ),
        Planted(
            "a register that is not reset when a lane takes its next row",
            rows(addressing.accumulate_rows, 256),
        ),
    ],
    "subgroup assumption": [
        Planted("subgroups of 16 taken for 32", terms(lambda i: i[i % 32 < 16], 16), "terms"),
    ],
    "strides and views": [
        Planted(
            "rows taken to start on vec4 boundaries",
            inputs("data gate", addressing.rows_padded_to_vec4),
            "data|gate",
        ),
        Planted(
            "a view read as contiguous",
            addressing.views(lambda view, shape: View(contiguous_strides(shape), view.offset)),
        ),
        Planted("a view's offset ignored", addressing.views(lambda view, _: View(view.strides))),
        Planted(
            "a view's inner stride taken as 1",
            addressing.views(
                lambda view, shape: View((*view.strides[:-1], 1)[: len(shape)], view.offset)
            ),
        ),
    ],
}
