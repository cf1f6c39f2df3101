"""Running an op's formula in PyTorch, so that autograd can differentiate it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from opgauge.functions.traced import Tensors
from opgauge.reference.ir.expr import Expr
from opgauge.reference.ir.primitive import Step
from opgauge.reference.ir.regions import Region, cut, volume, whole
from opgauge.reference.ops.op import graph_of, op_of
from opgauge.reference.primitives.conversions import astype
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


def with_own_rules(traced: Mapping[str, Expr], forward: Call) -> dict[str, Expr]:
    """The formula's own results, and gradients that may be rounded as a formula's steps may.

    In a traced function, a conversion to float32 says that what follows is held in float32.
    """
    unwidened: dict[Expr, Expr] = {}
    pending = list(traced.values())
    while pending:
        if unseen := [arg for arg in pending[-1].args if arg not in unwidened]:
            pending += unseen
        elif (x := pending.pop()) not in unwidened:
            args = tuple(unwidened[arg] for arg in x.args)
            widens = x.primitive.name == "convert" and x.dtype == "float32"
            unwidened[x] = args[0] if widens and args[0].dtype in FORMATS else replace(x, args=args)
    own = op_of(forward).results(forward)
    return {name: unwidened[x] for name, x in traced.items()} | {
        name: astype(own[name], due.dtype, rounds=False).reshape(due.shape)
        for name, due in forward.outputs.items()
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
            case "sigmoid":  # Whose gradient kernels take from its result.
                return operands[0].sigmoid()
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
