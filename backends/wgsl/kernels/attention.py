"""The plans for Attention and GroupQueryAttention, which prepare their caches and then attend."""

import math
from collections.abc import Mapping

from opgauge.backends.interface import Device
from opgauge.backends.wgsl.kernels.caches import cached
from opgauge.backends.wgsl.kernels.heads import Heads, Passes
from opgauge.backends.wgsl.kernels.online_softmax import Scoring, attend
from opgauge.backends.wgsl.kernels.shader import Operand
from opgauge.backends.wgsl.plan import Plan
from opgauge.spec.errors import Unsupported
from opgauge.spec.signature import Call

_HEAD_LANES = 32


def attention(call: Call, device: Device) -> Plan:
    attrs = call.attrs
    _refuse_scores(call, "qk_matmul_output")
    q, y = (Heads.of(call, name, attrs["q_num_heads"]) for name in "QY")
    k, v = (Heads.of(call, name, attrs["kv_num_heads"]) for name in "KV")
    passes = Passes(call, device, _counts(call, q, k))
    k, v = cached(passes, k, v, {})
    scoring = Scoring(
        q.shape[3] ** -0.5 if attrs["scale"] is None else attrs["scale"],
        attrs["left_window_size"],
        0 if attrs["is_causal"] else attrs["right_window_size"],
        Heads.if_given(call, "attn_mask"),
        passes.given("nonpad_kv_seqlen"),
    )
    attend(passes, q, k, v, y, scoring)
    return passes.plan


def group_query_attention(call: Call, device: Device) -> Plan:
    attrs = call.attrs
    _refuse_scores(call, "output_qk")
    if attrs["k_quant_type"] != "NONE" or attrs["v_quant_type"] != "NONE":
        raise Unsupported("the bundled kernel has no quantised cache")
    heads, groups, window = attrs["num_heads"], attrs["kv_num_heads"], attrs["local_window_size"]
    if "key" in call.inputs:
        q = Heads.of(call, "query", heads)
        k, v = Heads.of(call, "key", groups), Heads.of(call, "value", groups)
    else:
        packed = Heads.of(call, "query", heads + 2 * groups)
        q, k = packed.some(0, heads), packed.some(heads, groups)
        v = packed.some(heads + groups, groups)
    passes = Passes(call, device, _counts(call, q, k))
    if attrs["sliding_window_cache"]:
        passes.counts["slack"] = passes.counts["past"] - window + 1
    lengths = passes.given("seqlens_k", "query_seqlens")
    q, k = _positioned(passes, "q", q, lengths), _positioned(passes, "k", k, lengths)
    k, v = cached(passes, k, v, lengths)
    scoring = Scoring(
        attrs["scale"] or q.shape[3] ** -0.5,
        window - 1,
        0 if attrs["causal"] else -1,
        Heads.if_given(call, "attention_bias"),
        lengths,
        attrs["smooth_softmax"] == 1,
    )
    attend(passes, q, k, v, Heads.of(call, "output", heads), scoring)
    return passes.plan


def _refuse_scores(call: Call, name: str) -> None:
    if name in call.outputs:
        raise Unsupported(f"the bundled kernel never holds all the scores, so it has no {name}")


def _counts(call: Call, q: Heads, k: Heads) -> dict[str, int]:
    past = Heads.if_given(call, "past_key")
    return {"past": past.shape[2] if past else 0, "fresh": k.shape[2], "queries": q.shape[2]}


def _positioned(passes: Passes, kind: str, x: Heads, lengths: Mapping[str, Operand]) -> Heads:
    """The queries or the fresh keys, normalised and rotated if the call asks for that."""
    call = passes.call
    operands = {}
    if (weight := f"{kind}_norm_weight") in call.inputs:
        operands["weight"] = Operand.of(call, weight)
    if call.attrs["do_rotary"]:
        operands |= passes.given("cos_cache", "sin_cache")
        operands |= passes.given("position_ids") or lengths
    if not operands:
        return x
    y, rows = passes.room(f"positioned_{kind}", "float32", x.shape), math.prod(x.shape[:3])
    operands |= {"X": x.operand(by_quads=False), "Y": y.operand(output=True, by_quads=False)}
    params = {
        **x.params("X"),
        **dict(zip(("heads", "tokens", "size"), x.shape[1:], strict=True)),
        "rows": rows,
        "pairs": call.inputs["cos_cache"].shape[1] if call.attrs["do_rotary"] else 0,
        "is_query": int(kind == "q"),
        "epsilon": call.attrs[f"{kind}_norm_epsilon"] or call.attrs["qk_norm_epsilon"],
    }
    passes.add("positioned.wgsl", operands, _HEAD_LANES, rows, params)
    return y
