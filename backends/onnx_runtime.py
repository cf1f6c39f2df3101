"""ONNX Runtime's CPU and WebGPU providers as backends."""

import os
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from onnx import ModelProto, helper

from opgauge.backends.interface import (
    Backend,
    BackendSpec,
    Buffers,
    Device,
    Kernel,
    Report,
    store_outputs,
)
from opgauge.spec.attributes import Choice
from opgauge.spec.errors import Unavailable, Unsupported
from opgauge.spec.ops import find
from opgauge.spec.signature import Call, TensorType

# Opset 23 is one at which MeanVarianceNormalization also loads in float16.
_OPSETS = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
_NO_KERNEL = ("NOT_IMPLEMENTED", "fallback to CPU EP has been explicitly disabled")


class CpuProvider(Backend):
    device = Device(f"ONNX Runtime {onnxruntime.__version__}, CPU")

    def prepare(self, call: Call) -> Kernel:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Errors reach the report as exceptions.
        try:
            session = self.session(single_node_model(call).SerializeToString(), options)
        except Exception as error:
            if any(sign in str(error) for sign in _NO_KERNEL):
                raise Unsupported(f"the provider has no {call.dtype} {call.op.name}") from None
            raise
        return partial(_run, call, session)

    def session(self, model: bytes, options: Any) -> Any:
        providers = ["CPUExecutionProvider"]
        return onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)


class WebGpuProvider(CpuProvider):
    def __init__(self, spec: BackendSpec) -> None:
        import onnxruntime_ep_webgpu as plugin

        super().__init__(spec)
        onnxruntime.set_default_logger_severity(3)
        os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
        onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
        name = plugin.get_ep_name()
        self._devices = [each for each in onnxruntime.get_ep_devices() if each.ep_name == name][:1]
        row = TensorType("float32", (1,))
        try:  # The provider looks for an adapter only when it makes its first session.
            self.prepare(find("LayerNormalization").bind({"X": row, "Scale": row}, {}))
        except Exception as error:
            raise Unavailable(
                f"the provider needs a GPU, or lavapipe from Mesa 26.2 or later: {error}"
            ) from None
        self.device = Device(f"ONNX Runtime {onnxruntime.__version__}, WebGPU", is_gpu=True)

    def session(self, model: bytes, options: Any) -> Any:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        options.add_provider_for_devices(self._devices, {})
        return onnxruntime.InferenceSession(model, options, enable_fallback=False)


def single_node_model(call: Call) -> ModelProto:
    # Default choices are left out, so that a version from before an attribute existed still runs.
    attrs = {
        attr.name: call.attrs[attr.name]
        for attr in call.op.attrs
        if not isinstance(attr, Choice) or call.attrs[attr.name] != attr.default
    }
    if call.op.name == "MeanVarianceNormalization":
        if attrs.pop("epsilon"):
            raise Unsupported("ONNX Runtime has no epsilon for MeanVarianceNormalization")
        if not call.axes:
            raise Unsupported("ONNX Runtime needs at least one axis to reduce")
        attrs["axes"] = attrs["axes"] or call.axes
    inputs, outputs = (
        [tensor.name if tensor.name in call.tensors else "" for tensor in side]
        for side in (call.op.inputs, call.op.outputs)
    )
    for names in (inputs, outputs):
        while not names[-1]:
            names.pop()
    domain = call.op.id.rpartition(".")[0].removeprefix("ai.onnx")
    node = helper.make_node(call.op.name, inputs, outputs, domain=domain, **attrs)
    graph = helper.make_graph([node], "case", _declare(call.inputs), _declare(call.outputs))
    return helper.make_model(graph, opset_imports=_OPSETS, ir_version=11)


def _declare(tensors: dict[str, TensorType]) -> list[Any]:
    return [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype)), tensor.shape
        )
        for name, tensor in tensors.items()
    ]


def _run(call: Call, session: Any, buffers: Buffers) -> Report:
    results = session.run(list(call.outputs), dict(buffers.inputs))
    return store_outputs(call, dict(zip(call.outputs, results, strict=True)), buffers)
