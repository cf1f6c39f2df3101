"""Timing ONNX Runtime's WebGPU provider on a call, as one of many nodes in a model."""

import time
from collections.abc import Iterator

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from opgauge.backends.interface import BackendSpec, Tensors
from opgauge.backends.onnx_node import declared, model_of
from opgauge.backends.onnxruntime.nodes import USUAL_OPSET, nodes_for
from opgauge.backends.onnxruntime.providers import WebGpuProvider
from opgauge.spec.signature import Call
from opgauge.spec.tensors import TensorType

NODES = 65
ROTATED_BYTES = 1 << 27
CACHES = ("present_key", "present_value")
"""These are updated in place."""
WEIGHTED = ("Conv", "MatMulNBits", "Gemm")
"""All but their first input are constants of the model, which the provider may prepare."""


class OnnxRuntime:
    def __init__(self) -> None:
        self._provider = WebGpuProvider(BackendSpec("onnxruntime-webgpu"))
        x, y = (declared({name: TensorType("float32", (1,))}) for name in "xy")
        graph = helper.make_graph([helper.make_node("Tanh", ["x"], ["y"])], "wait", x, y)
        self._waiting = self._session(model_of(graph, USUAL_OPSET))

    def time(self, call: Call, inputs: Tensors) -> float | None:
        """Microseconds, from the slope between few and many nodes. None if it cannot run."""
        try:
            few, many = (self._seconds(call, inputs, nodes) for nodes in (1, NODES))
        except Exception as error:
            print(f"ONNX Runtime: {str(error)[-160:]}")
            return None
        return (many - few) / (NODES - 1) * 1e6

    def _seconds(self, call: Call, inputs: Tensors, nodes: int) -> float:
        model, feeds = repeated(call, inputs, nodes)
        session = self._session(model)
        binding, held = session.io_binding(), {}
        for name, array in feeds.items():
            is_count = array.dtype.kind == "i" and "total" in name  # It reads that on the host.
            held[name] = session.create_ortvalue_from_shape_and_type(
                array.shape, array.dtype, "cpu" if is_count else "webgpu"
            )
            held[name].update_inplace(array)
            binding.bind_ortvalue_input(name, held[name])
        for name, each in call.outputs.items():
            shape = np.roll(each.shape[1:], -1).tolist() if call.op.name == "Conv" else None
            held[name] = session.create_ortvalue_from_shape_and_type(
                [each.shape[0], *shape] if shape else each.shape, np.dtype(each.dtype), "webgpu"
            )
        for output in model.graph.output:
            name, number = output.name.split()
            place = f"{name.replace('present', 'past')} {int(number) % copies_of(call, nodes)}"
            binding.bind_ortvalue_output(output.name, held[place if name in CACHES else name])
        samples, begun = [], time.perf_counter()
        while len(samples) < 4 or time.perf_counter() < begun + 0.2:
            start = time.perf_counter()
            session.run_with_iobinding(binding)
            self._waiting.run(None, {"x": np.ones(1, "float32")})  # It is behind in the queue.
            samples.append(time.perf_counter() - start)
        return min(samples)

    def _session(self, model: onnx.ModelProto) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.add_session_config_entry(
            "optimization.disable_specified_optimizers", "CommonSubexpressionElimination"
        )
        return self._provider.session(model.SerializeToString(), options)


def repeated(call: Call, inputs: Tensors, count: int) -> tuple[onnx.ModelProto, Tensors]:
    """A model of `count` nodes, which take turns at copies of the inputs, and what to feed it."""
    single = next(nodes_for(call))
    [node], types = single.model().graph.node, single.types()
    copies, first = copies_of(call, count), node.input[0]
    arrays = {name: each.astype(types[name].dtype) for name, each in inputs.items()}
    if call.op.name == "Conv":
        arrays[first] = np.moveaxis(arrays[first], 1, -1).copy()
    feeds, constants = {}, list(single.model().graph.initializer)
    for name, array in arrays.items():
        for copy in range(copies):
            if call.op.name in WEIGHTED and name != first:
                constants.append(numpy_helper.from_array(array, f"{name} {copy}"))
            else:
                feeds[f"{name} {copy}"] = array
    nodes, outputs = [], []
    for number in range(count):
        nodes.append(own := onnx.NodeProto.FromString(node.SerializeToString()))
        own.input[:] = [f"{n} {number % copies}" if n in arrays else n for n in node.input]
        own.output[:] = [name and f"{name} {number}" for name in node.output]
        outputs += filter(None, own.output)
        if call.op.name == "Conv":
            nodes += channels_last(own, arrays[first].ndim)
    given = declared({n: TensorType(each.dtype.name, each.shape) for n, each in feeds.items()})
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "repeated", given, results, constants)
    return model_of(graph, single.opset), feeds


def copies_of(call: Call, nodes: int) -> int:
    return min(nodes, -(-ROTATED_BYTES // call.nbytes))


def channels_last(conv: onnx.NodeProto, rank: int) -> Iterator[onnx.NodeProto]:
    """Transposes that cancel the provider's own, as they do between the layers of a model."""
    [x, *_], [y] = conv.input, conv.output
    conv.input[0], conv.output[0] = f"before {y}", f"after {y}"
    inner = list(range(1, rank - 1))
    yield helper.make_node("Transpose", [x], [conv.input[0]], perm=[0, rank - 1, *inner])
    yield helper.make_node("Transpose", conv.output, [y], perm=[0, *(n + 1 for n in inner), 1])
