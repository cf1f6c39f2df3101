"""Running an op's formula in PyTorch, so that autograd can differentiate it."""

from dataclasses import dataclass
from typing import Any

import torch

from opgauge.functions.traced import Tensors
from opgauge.reference.ir.primitive import Step
from opgauge.reference.ir.regions import Region, cut, volume, whole
from opgauge.reference.ops.op import graph_of, op_of
from opgauge.spec.arrays import namespace, numpy_namespace
from opgauge.spec.errors import InvalidInput
from opgauge.spec.formats import FORMATS, Array
from opgauge.spec.signature import Call


def formula_in_torch(call: Call, tensors: Tensors) -> Tensors:
    call = op_of(call).bind(call.inputs, call.attrs)
    graph, run = graph_of(call), _Run(tensors)
    values: list[Any] = []
    for step in graph.steps:
        values.append(run.perform(step, [values[arg] for arg in step.args]))
    return {
        name: values[graph.outputs[name]].reshape(each.shape).to(getattr(torch, each.dtype))
        for name, each in call.outputs.items()
    }


@dataclass
class _Run:
    """Each step is computed whole, in float32, and no value is looked at."""

    inputs: Tensors

    def perform(self, step: Step, operands: list[Any]) -> Any:
        first = next(iter(self.inputs.values()))
        dtype = torch.float32 if step.dtype in FORMATS else getattr(torch, step.dtype)
        if not volume(whole(step.shape)):
            raise InvalidInput("an empty tensor has no gradient to judge")
        match step.primitive.name:
            case "input":
                return self.inputs[step.params["name"]].to(dtype)
            case "round" | "hold" | "convert":  # The gradient passes through a rounding.
                return operands[0].to(dtype)
            case "take":
                return operands[0][(*[slice(None)] * step.params["axis"], operands[1].long())]
            case "take_along_axis":
                return torch.take_along_dim(operands[0], operands[1].long(), step.params["axis"])
        regions, params = step.primitive.needs(step, whole(step.shape), self)
        if not operands:
            values = step.primitive.compute(numpy_namespace(), **params)
            return torch.tensor(values.tolist(), dtype=dtype, device=first.device)
        parts = [
            cut(x, part) for x, part in zip(operands, regions, strict=True) if part is not None
        ]
        return step.primitive.compute(namespace(first), *parts, **params).to(dtype)

    def peek(self, number: int, region: Region) -> Array:
        raise InvalidInput("a formula that writes by index cannot be differentiated")
