"""Each op's template, and how its tensors lie over the space that the kernel walks."""

import math
from collections.abc import Callable

from opgauge.backends.interface import Device
from opgauge.backends.kernels.families import elementwise, normalization, strides_of
from opgauge.backends.webgpu.plan import Plan
from opgauge.spec.errors import Unsupported
from opgauge.spec.signature import Call


def _gated_rms_norm(call: Call, device: Device) -> Plan:
    width = call.inputs["scale"].size
    rows = (call.inputs["X"].size // width, width)
    strides = strides_of(call, 2, X=rows, gate=rows, Y=rows, scale=(width,))
    return normalization("gated_rms_norm.wgsl", call, device, rows, [1], strides)


def _gated_add(call: Call, device: Device) -> Plan:
    shape = call.inputs["X"].shape
    return elementwise("gated_add.wgsl", call, device, shape, strides_of(call, len(shape)))


def _bias_split_gelu(call: Call, device: Device) -> Plan:
    shape = call.outputs["Y"].shape
    return elementwise(
        "bias_split_gelu.wgsl", call, device, shape, strides_of(call, 3), half_width=shape[-1]
    )


def _mean_variance_normalization(call: Call, device: Device) -> Plan:
    shape, template = call.inputs["X"].shape, "mean_variance_normalization.wgsl"
    strides = strides_of(call, len(shape))
    return normalization(template, call, device, shape, call.axes, strides, call.attrs["epsilon"])


def _layer_normalization(call: Call, device: Device) -> Plan:
    shape, template = call.inputs["X"].shape, "layer_normalization.wgsl"
    strides, least_unit = strides_of(call, len(shape)), math.sqrt(call.attrs["epsilon"])
    return normalization(template, call, device, shape, call.axes, strides, least_unit)


_PLANS: dict[str, Callable[[Call, Device], Plan]] = {
    "com.microsoft.GatedRMSNorm": _gated_rms_norm,
    "com.microsoft.GatedAdd": _gated_add,
    "com.microsoft.BiasSplitGelu": _bias_split_gelu,
    "ai.onnx.MeanVarianceNormalization": _mean_variance_normalization,
    "ai.onnx.LayerNormalization": _layer_normalization,
}


def bundled_plan(call: Call, device: Device) -> Plan:
    if call.op.id not in _PLANS:
        raise Unsupported(f"there is no bundled WGSL kernel for {call.op.name}")
    return Plan(()) if call.is_empty else _PLANS[call.op.id](call, device)
