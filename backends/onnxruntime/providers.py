"""ONNX Runtime's CPU and WebGPU providers as backends."""

import os
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from onnx import GraphProto, ModelProto, helper, numpy_helper

from opgauge.backends.interface import (
    Backend,
    BackendSpec,
    Buffers,
    Device,
    Kernel,
    Report,
    store_outputs,
)
from opgauge.spec.attributes import Choice, Int
from opgauge.spec.errors import Unavailable, Unsupported
from opgauge.spec.formats import Conversions
from opgauge.spec.signature import Call, TensorType

_OPSET = 23
"""One at which MeanVarianceNormalization also loads in float16."""
_NO_BFLOAT16 = "ONNX Runtime's Python interface takes no bfloat16 arrays"
_NO_KERNEL = (
    "NOT_IMPLEMENTED",
    "fallback to CPU EP has been explicitly disabled",
    "ValidateOpsetForDomain",
)


class CpuProvider(Backend):
    device = Device(f"ONNX Runtime {onnxruntime.__version__}, CPU", conversions=Conversions.ieee())

    def prepare(self, call: Call) -> Kernel:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Errors reach the report as exceptions.
        try:
            model = (
                _own_model(call) if call.op.model else single_node_model(call).SerializeToString()
            )
            session = self.session(model, options)
        except Exception as error:
            if any(sign in str(error) for sign in _NO_KERNEL):
                raise Unsupported(f"the provider has no {call.dtype} {call.op.name}") from None
            raise
        return partial(_run, call, session)

    def session(self, model: bytes | str, options: Any) -> Any:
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
        x, y = (_declare({name: TensorType("float32", (1,))}) for name in "xy")
        trial = _model(helper.make_graph([helper.make_node("Tanh", ["x"], ["y"])], "trial", x, y))
        try:  # The provider looks for an adapter only when it makes its first session.
            self.session(trial.SerializeToString(), onnxruntime.SessionOptions())
        except Exception as error:
            raise Unavailable(
                f"the provider needs a GPU, or lavapipe from Mesa 26.2 or later: {error}"
            ) from None
        self.device = Device(f"ONNX Runtime {onnxruntime.__version__}, WebGPU", is_gpu=True)

    def session(self, model: bytes | str, options: Any) -> Any:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        options.add_provider_for_devices(self._devices, {})
        return onnxruntime.InferenceSession(model, options, enable_fallback=False)


def _refusal(call: Call) -> str | None:
    """What ONNX Runtime is known not to take, though the op allows it."""
    name, first = call.op.name, next(iter(call.inputs.values()))
    if not call.op.id.startswith(("ai.onnx.", "com.microsoft.")):
        return f"ONNX Runtime has no {name}"
    if any(tensor.dtype == "bfloat16" for tensor in call.tensors.values()):
        return _NO_BFLOAT16
    if call.is_mixed:
        return f"ONNX Runtime's {name} does not mix these floating-point types"
    if name.startswith("Skip") and len(first.shape) not in (2, 3):
        return f"ONNX Runtime's {name} needs rank 2 or 3"
    if name == "FastGelu" and (
        not first.shape or len(call.inputs.get("bias", TensorType("", (0,))).shape) > 1
    ):
        return "ONNX Runtime's FastGelu needs an X with axes, and a bias with one"
    if name == "RMSNormalization" and call.inputs["scale"].dtype != call.dtype:
        return "ONNX Runtime's RMSNormalization needs X and scale of one type"
    return None


def _own_model(call: Call) -> str:
    """By its path, beside which its weights may lie."""
    if any(tensor.dtype == "bfloat16" for tensor in call.tensors.values()):
        raise Unsupported(_NO_BFLOAT16)
    return str(call.op.model)


def single_node_model(call: Call) -> ModelProto:
    if reason := _refusal(call):
        raise Unsupported(reason)
    # Default choices are left out, so that a version from before an attribute existed still runs.
    attrs = {
        attr.name: call.attrs[attr.name]
        for attr in call.op.attrs
        if not isinstance(attr, Choice | Int) or call.attrs[attr.name] != attr.default
    }
    if call.op.name == "MeanVarianceNormalization":
        if attrs.pop("epsilon"):
            raise Unsupported("ONNX Runtime has no epsilon for MeanVarianceNormalization")
        if not call.axes:
            raise Unsupported("ONNX Runtime needs at least one axis to reduce")
        attrs["axes"] = attrs["axes"] or call.axes
    constants = []
    if call.op.name.startswith("Reduce"):  # They take their axes as an input.
        constants.append(numpy_helper.from_array(np.array(attrs.pop("axes"), np.int64), "axes"))
    inputs, outputs = (
        [tensor.name if tensor.name in call.tensors else "" for tensor in side]
        for side in (call.op.inputs, call.op.outputs)
    )
    for names in (inputs, outputs):
        while not names[-1]:
            names.pop()
    inputs += [constant.name for constant in constants]
    domain = call.op.id.rpartition(".")[0].removeprefix("ai.onnx")
    node = helper.make_node(call.op.name, inputs, outputs, domain=domain, **attrs)
    graph = helper.make_graph(
        [node], "case", _declare(_onnx_inputs(call)), _declare(call.outputs), constants
    )
    return _model(graph, 28 if call.op.name == "SwiGLU" else _OPSET)


def _model(graph: GraphProto, opset: int = _OPSET) -> ModelProto:
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11)


def _onnx_inputs(call: Call) -> dict[str, TensorType]:
    """ONNX's indices are int64, whatever type a case stores them in."""
    indices = {
        tensor.name for tensor in call.op.inputs if tensor.role == "index" and not call.op.model
    }
    return {
        name: TensorType("int64", tensor.shape) if name in indices else tensor
        for name, tensor in call.inputs.items()
    }


def _declare(tensors: dict[str, TensorType]) -> list[Any]:
    return [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype)), tensor.shape
        )
        for name, tensor in tensors.items()
    ]


def _run(call: Call, session: Any, buffers: Buffers) -> Report:
    inputs = {
        name: buffers.inputs[name].astype(tensor.dtype, copy=False)
        for name, tensor in _onnx_inputs(call).items()
    }
    results = session.run(list(call.outputs), inputs)
    return store_outputs(call, dict(zip(call.outputs, results, strict=True)), buffers)
