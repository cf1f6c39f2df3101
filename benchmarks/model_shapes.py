"""Attention, quantised products and convolutions at the shapes of published models."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from opgauge.cases.case import Case, resolve
from opgauge.reference.ops.registry import find
from opgauge.spec.fixture import CaseSpec


class Transformer(NamedTuple):
    name: str
    hidden: int
    inner: int
    heads: int
    key_heads: int
    head_size: int
    prompt: int
    cached: int
    dtype: str = "float16"


class Layer(NamedTuple):
    name: str
    images: int
    channels: int
    side: int
    filters: int
    window: int
    stride: int = 1
    groups: int = 1
    dtype: str = "float16"


TUNED = [
    Transformer("Llama 3 8B", 4096, 14336, 32, 8, 128, 1024, 4096),
    Transformer("Qwen2.5 0.5B", 896, 4864, 14, 2, 64, 2048, 2048, "float32"),
    Transformer("Phi-3 mini", 3072, 8192, 32, 32, 96, 512, 4096),
    Layer("ResNet-50 stem", 1, 3, 224, 64, 7, 2, dtype="float32"),
    Layer("ResNet-50 stage 1", 8, 64, 56, 64, 3, dtype="float32"),
    Layer("ResNet-50 stage 4", 1, 512, 7, 512, 3, dtype="float32"),
    Layer("ResNet-50 pointwise", 8, 256, 56, 64, 1),
    Layer("Stable Diffusion U-Net", 1, 320, 64, 320, 3),
    Layer("MobileNetV2 depthwise", 8, 144, 56, 144, 3, groups=144),
]
UNSEEN = [
    Transformer("Llama 3.2 1B", 2048, 8192, 32, 8, 64, 700, 8000),
    Transformer("Qwen3 4B", 2560, 9728, 32, 8, 128, 1500, 16000),
    Transformer("Gemma 2 2B", 2304, 9216, 8, 4, 256, 900, 4000, "float32"),
    Layer("VGG-16 stage 3", 1, 256, 56, 256, 3, dtype="float32"),
    Layer("YOLOv8s downsampling", 1, 128, 80, 256, 3, 2),
    Layer("ViT-B patches", 4, 3, 224, 768, 16, 16, dtype="float32"),
    Layer("Stable Diffusion decoder", 1, 512, 128, 512, 3),
    Layer("ConvNeXt-T depthwise", 8, 192, 28, 192, 7, groups=192, dtype="float32"),
    Layer("EfficientNet-B0 pointwise", 8, 112, 14, 672, 1),
]
"""No route was chosen by timing these."""


def model_cases(models: list[Transformer | Layer]) -> dict[str, list[Case]]:
    """By the kind of work."""
    found: dict[str, list[Case]] = {}
    for model in models:
        for kind, case in _convolution(model) if isinstance(model, Layer) else _layers(model):
            found.setdefault(kind, []).append(case)
    return found


def _layers(model: Transformer) -> Iterator[tuple[str, Case]]:
    yield "Attention, prefill", _attention(model, model.prompt, model.prompt)
    yield "Attention, decode", _attention(model, 1, model.cached)
    for kind, rows in (("1 row", 1), ("512 rows", 512)):
        for depth, columns in ((model.hidden, model.inner), (model.inner, model.hidden)):
            yield f"MatMulNBits, {kind}", _quantised(model, rows, depth, columns)


def _attention(model: Transformer, tokens: int, length: int) -> Case:
    heads = {"query": model.heads, "key": model.key_heads, "value": model.key_heads}
    inputs = {n: _tensor(model.dtype, 1, tokens, heads[n] * model.head_size) for n in heads}
    cache = _tensor(model.dtype, 1, model.key_heads, length, model.head_size)
    inputs |= {"past_key": cache, "past_value": cache}
    for name, value in (("seqlens_k", length - 1), ("total_sequence_length", length)):
        inputs[name] = _tensor("int32", 1, data={"kind": "values", "values": [value]})
    attrs = {"num_heads": model.heads, "kv_num_heads": model.key_heads}
    moved = f"2 * dtypeBytes('{model.dtype}') * (numel(shapes.query) + numel(shapes.past_key))"
    bench = {"metrics": [{"type": "bandwidth", "value": moved}]}  # The cache stays in place.
    return _case("GroupQueryAttention", f"{model.name} {tokens}x{length}", inputs, attrs, bench)


def _quantised(model: Transformer, rows: int, depth: int, columns: int) -> Case:
    blocks = depth // 32
    inputs = {
        "A": _tensor(model.dtype, rows, depth),
        "B": _tensor("uint8", columns, blocks, 16, dist="uniform", min=0, max=255),
        "scales": _tensor(model.dtype, columns, blocks, dist="uniform", min=0.002, max=0.01),
    }
    attrs = {"K": depth, "N": columns, "bits": 4, "block_size": 32}
    return _case("MatMulNBits", f"{model.name} {rows}x{depth}x{columns}", inputs, attrs)


def _convolution(layer: Layer) -> Iterator[tuple[str, Case]]:
    window, pad = layer.window, layer.window // 2 * (layer.stride < layer.window)
    inputs = {
        "X": _tensor(layer.dtype, layer.images, layer.channels, layer.side, layer.side),
        "W": _tensor(layer.dtype, layer.filters, layer.channels // layer.groups, window, window),
        "B": _tensor(layer.dtype, layer.filters),
    }
    attrs = {"pads": [pad] * 4, "strides": [layer.stride] * 2, "group": layer.groups}
    yield "Conv", _case("Conv", layer.name, inputs, attrs)


def _tensor(dtype: str, *shape: int, **more: Any) -> dict[str, Any]:
    return {"dtype": dtype, "shape": list(shape), **more}


def _case(
    op: str, name: str, inputs: dict[str, Any], attrs: dict[str, Any], bench: Any = None
) -> Case:
    spec = CaseSpec.model_validate({"name": name, "inputs": inputs, "attrs": attrs, "bench": bench})
    return resolve(spec, find(op), {})
