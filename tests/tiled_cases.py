"""A small case for each route of the tiled kernels, with a word from that route's shader.

Sizes leave the last tile partly empty.
"""

import numpy as np
from builders import literal, make_case, tensor

HALF = "float16"


def drawn(shape, dtype, below=256):
    return literal(np.random.default_rng(0).integers(0, below, shape), dtype)


def floats(dtype="float32", **shapes):
    return {name: tensor(shape, dtype) for name, shape in shapes.items()}


def transpose(shape, perm, dtype):
    data = tensor(shape, dtype) if "float" in dtype else drawn(shape, dtype)
    return make_case("Transpose", {"data": data}, attrs={"perm": perm})


def gather(shape, axis, dtype, indices, index_type):
    inputs = {"data": tensor(shape, dtype), "indices": literal(indices, index_type)}
    return make_case("Gather", inputs, attrs={"axis": axis})


def gemm(a, b, c, dtype="float32", **attrs):
    return make_case("Gemm", floats(dtype, A=a, B=b, C=c), attrs=attrs)


def conv(x, w, dtype="float32", **attrs):
    return make_case("Conv", floats(dtype, X=x, W=w, B=w[:1]), attrs=attrs)


def nbits(rows, depth, columns, bits, zeros, dtype="float32", reordered=False):
    blocks = -(-depth // 32)
    inputs = floats(dtype, A=(rows, depth), bias=(columns,))
    inputs["scales"] = tensor((columns, blocks), dtype, scale=2.0**-bits)
    inputs["B"] = drawn((columns, blocks, 4 * bits), "uint8")
    if zeros == "packed":
        inputs["zero_points"] = drawn((columns, -(-blocks * bits // 8)), "uint8")
    elif zeros == "float":
        inputs["zero_points"] = tensor((columns, blocks), dtype, offset=2 ** (bits - 1))
    if reordered:
        inputs["g_idx"] = drawn((depth,), "int32", blocks)
    attrs = {"K": depth, "N": columns, "bits": bits, "block_size": 32}
    return make_case("MatMulNBits", inputs, attrs=attrs)


def attention(q, k, v, dtype="float32", more=None, outputs=(), **attrs):
    inputs = floats(dtype, Q=q, K=k, V=v) | (more or {})
    wanted = {name: {} for name in ("Y", *outputs)}
    return make_case("ai.onnx.Attention", inputs, attrs=attrs, outputs=wanted)


def grouped(tokens, size, capacity, lengths, dtype="float32", more=None, packed=False, **attrs):
    """With six query heads and two key heads."""
    new, past = (len(lengths), tokens), (len(lengths), 2, capacity, size)
    inputs = floats(dtype, query=(*new, (10 if packed else 6) * size))
    inputs |= {} if packed else floats(dtype, key=(*new, 2 * size), value=(*new, 2 * size))
    inputs |= floats(dtype, past_key=past, past_value=past) | (more or {})
    inputs["seqlens_k"] = literal(np.subtract(lengths, 1), "int32")
    inputs["total_sequence_length"] = literal([max(lengths)], "int32")
    return make_case(
        "GroupQueryAttention", inputs, attrs={"num_heads": 6, "kv_num_heads": 2, **attrs}
    )


def angles(pairs, dtype="float32"):
    table = tensor((200, pairs), dtype, dist="uniform", min=-1, max=1)
    return {"cos_cache": table, "sin_cache": table}


TILES, PIECES, PRODUCT, PATCHES = "fn down_from", "fn assembled", "B_tile", "var window"
DIRECT, VECTOR, PREFILL, DECODE = "turn++", "const RUN", "> exchange:", "> parts:"
MERGE, POSITIONED = "fn found_in", "per_root"

MOVES = {
    "tiles": (lambda: transpose((3, 35, 2, 70), [2, 0, 3, 1], "float32"), TILES),
    "tiles of halves": (lambda: transpose((2, 70, 66), [0, 2, 1], HALF), TILES),
    "tiles of bytes": (lambda: transpose((68, 72), [1, 0], "uint8"), TILES),
    "tiles of pairs": (lambda: transpose((33, 9, 2), [1, 0, 2], "int32"), TILES),
    "odd halves": (lambda: transpose((35, 9), [1, 0], HALF), PIECES),
    "last axis stays": (lambda: transpose((30, 5, 8), [1, 0, 2], "float32"), PIECES),
    "int64 indices": (
        lambda: gather((2, 5, 8), 1, "float32", [4, -5, 5, -6, 2**32, -(2**32) - 1, -1], "int64"),
        PIECES,
    ),
    "int32 indices": (lambda: gather((5, 3), 0, HALF, [-1, 0, -6, 5, 2], "int32"), PIECES),
    "uint32 indices": (lambda: gather((3, 5), -1, "float32", [4, 2**32 - 1], "uint32"), PIECES),
}

PRODUCTS = {
    "linear": (lambda: gemm((70, 36), (132, 36), (132,), HALF, transB=1, alpha=0.5), PRODUCT),
    "transposed A": (lambda: gemm((19, 70), (19, 33), (70, 1), transA=1, beta=2.0), PRODUCT),
    "whole steps": (lambda: gemm((124, 256), (256, 120), (120,)), PRODUCT),
    "turned steps": (lambda: gemm((256, 120), (124, 256), (1,), transA=1, transB=1), PRODUCT),
    "wide tiles": (lambda: gemm((61, 70), (70, 250), (61, 250), HALF), PRODUCT),
    "split terms": (lambda: gemm((5, 601), (601, 7), (7,), alpha=2.0), PRODUCT),
    "no terms": (lambda: gemm((3, 0), (0, 5), (3, 5)), PRODUCT),
    "grouped conv": (
        lambda: conv(
            (2, 6, 9, 21),
            (10, 3, 2, 3),
            group=2,
            strides=[1, 2],
            dilations=[3, 1],
            pads=[0, 2, 1, 0],
        ),
        PATCHES,
    ),
    "conv by whole quads": (lambda: conv((1, 3, 5, 16), (6, 3, 3, 3), pads=[1] * 4), PATCHES),
    "depthwise by whole quads": (
        lambda: conv((1, 2, 5, 15), (2, 1, 3, 3), group=2, pads=[1] * 4, strides=[2, 2]),
        DIRECT,
    ),
    "pointwise conv": (lambda: conv((2, 40, 6, 14), (10, 20, 1, 1), HALF, group=2), PRODUCT),
    "depthwise conv": (
        lambda: conv((2, 3, 37), (6, 1, 4), HALF, group=3, strides=[2], auto_pad="SAME_LOWER"),
        DIRECT,
    ),
    "conv of volumes": (lambda: conv((1, 2, 4, 5, 6), (3, 2, 2, 3, 2), pads=[1] * 6), DIRECT),
    "4-bit vector": (lambda: nbits(1, 1100, 7, 4, "packed", HALF), VECTOR),
    "8-bit rows": (lambda: nbits(6, 175, 8, 8, None), VECTOR),
    "2-bit reordered": (lambda: nbits(2, 200, 5, 2, "packed", reordered=True), VECTOR),
    "4-bit tiles": (lambda: nbits(20, 75, 70, 4, "float"), PRODUCT),
}

PRESENT = ("present_key", "present_value")
ATTENTIONS = {
    "causal prefill": (
        lambda: attention(
            (2, 50, 4 * 20), (2, 40, 2 * 20), (2, 40, 2 * 136), HALF,
            floats(HALF, past_key=(2, 2, 45, 20), past_value=(2, 2, 45, 136)), PRESENT,
            q_num_heads=4, kv_num_heads=2, is_causal=1, left_window_size=50, softcap=2.0,
        ),
        PREFILL,
    ),
    "split prefill": (
        lambda: attention(
            (2, 1, 18, 19), (2, 1, 1100, 19), (2, 1, 1100, 5),
            more={"attn_mask": drawn((18, 1090), "bool", 2),
                  "nonpad_kv_seqlen": literal([1100, 9], "int64")},
            right_window_size=2,
        ),
        PREFILL, MERGE,
    ),
    "wide decode": (
        lambda: attention(
            (1, 3, 2, 256), (1, 1, 2, 256), (1, 1, 2, 256),
            more=floats(attn_mask=(3, 1, 42), past_key=(1, 1, 40, 256), past_value=(1, 1, 40, 256)),
        ),
        DECODE,
    ),
    "decode of one head": (lambda: attention((1, 2, 1, 96), *[(1, 2, 150, 96)] * 2), DECODE),
    "decode of two heads": (
        lambda: attention((1, 2, 1, 30), (1, 1, 90, 30), (1, 1, 90, 7), HALF), DECODE
    ),
    "head too wide to decode": (
        lambda: attention((1, 1, 2, 260), (1, 1, 5, 260), (1, 1, 5, 4)), PREFILL
    ),
    "split decode in place": (
        lambda: grouped(1, 8, 1200, [1100, 70, 1], HALF, floats(HALF, head_sink=(6,))),
        DECODE, MERGE,
    ),
    "nothing to append": (
        lambda: grouped(1, 8, 9, [5, 3], more=floats(key=(2, 0, 16), value=(2, 0, 16))), DECODE
    ),
    "rotary, normed and packed": (
        lambda: grouped(
            2, 12, 20, [22, 1],
            more=angles(4) | floats(q_norm_weight=(12,), k_norm_weight=(12,)),
            packed=True, do_rotary=1, smooth_softmax=1,
        ),
        DECODE, POSITIONED,
    ),
    "sliding cache": (
        lambda: grouped(
            9, 18, 12, [150, 16], HALF,
            angles(9, HALF) | floats(HALF, attention_bias=(2, 1, 9, 150)),
            sliding_window_cache=1, local_window_size=8, do_rotary=1, rotary_interleaved=1,
        ),
        PREFILL, POSITIONED,
    ),
    "own positions and counts": (
        lambda: grouped(
            3, 8, 30, [20, 7],
            more=angles(4) | {"position_ids": drawn((2, 3), "int64", 200),
                              "query_seqlens": literal([1, 3], "int32")},
            do_rotary=1,
        ),
        DECODE, POSITIONED,
    ),
}  # fmt: skip

ROUTES = MOVES | PRODUCTS | ATTENTIONS
