"""Turning nodes into expressions: by our ops, by the table of common nodes, or by ONNX's bodies."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, defs, helper

from opgauge.reference.importers.onnx.nodes import NODES, known, tensor_of
from opgauge.reference.ir.expr import Expr
from opgauge.reference.ops.op import Op
from opgauge.reference.ops.registry import lookup
from opgauge.reference.primitives.conversions import astype, may_store_as
from opgauge.spec.errors import InvalidInput, Unsupported
from opgauge.spec.formats import FORMATS
from opgauge.spec.signature import TensorType

Operands = list[Expr | None]


@dataclass(frozen=True)
class Importer:
    opsets: Mapping[str, int]

    def run(self, nodes: Iterable[NodeProto], given: Mapping[str, Expr]) -> dict[str, Expr]:
        values = dict(given)
        for node in nodes:
            try:
                for name in set(node.input).difference(values, [""]):
                    raise InvalidInput(f"nothing before it gives {name!r}")
                results = self._results(node, [values.get(name) for name in node.input])
                if any(node.output[len(results) :]):
                    raise Unsupported(f"only its first {len(results)} output(s) are defined")
            except (ValueError, TypeError, LookupError, Unsupported) as error:
                title = node.name or next(iter(node.output), "")
                raise InvalidInput(f"the {node.op_type} node {title!r}: {error}") from None
            for name, result in zip(node.output, results, strict=False):
                is_new = result.dtype in FORMATS and result.args and node.op_type not in _EXACT
                values[name] = may_store_as(result, result.dtype) if is_new else result
        return values

    def _results(self, node: NodeProto, operands: Operands) -> list[Expr]:
        domain = node.domain or "ai.onnx"
        attrs = {each.name: _value(each) for each in node.attribute}
        refusal = Unsupported("opgauge has no such op")
        if op := lookup(f"{domain}.{node.op_type}"):
            try:
                return self._by_op(op, node, operands, attrs)
            except Unsupported as reason:  # On integers, say.
                refusal = reason
        if domain == "ai.onnx" and node.op_type in NODES:
            extra = {"parts": len(node.output)} if node.op_type == "Split" else {}
            results = NODES[node.op_type](*operands, **attrs, **extra)
            return list(results) if isinstance(results, list | tuple) else [results]
        schema = self._schema(node)
        if not schema or not (body := self._body(schema, node, operands)):
            raise refusal
        given = {n: each for n, each in zip(body.input, operands, strict=False) if each is not None}
        inner = Importer({each.domain: each.version for each in body.opset_import} or self.opsets)
        values = inner.run(_specialized(body, node, schema, set(body.input) - set(given)), given)
        return [values[name] for name in body.output if name in values]

    def _by_op(
        self, op: Op, node: NodeProto, operands: Operands, attrs: Mapping[str, Any]
    ) -> list[Expr]:
        """Inputs past the op's own, such as the axes of a reduction, are attributes to it."""
        given = {t.name: x for t, x in zip(op.inputs, operands, strict=False) if x is not None}
        schema, attrs = self._schema(node), dict(attrs)
        for number, operand in list(enumerate(operands))[len(op.inputs) :]:
            if operand is not None:
                attrs[schema.inputs[number].name if schema else f"input {number}"] = known(operand)
        wanted = [t.name for t, name in zip(op.outputs, node.output, strict=False) if name]
        types = {name: TensorType(each.dtype, each.shape) for name, each in given.items()}
        call = op.bind(types, attrs, dict.fromkeys(wanted))
        returned = call.partial(op.formula, given, axes=call.axes)()
        results = returned if isinstance(returned, tuple) else (returned,)
        stored = (call.outputs.get(tensor.name) for tensor in op.outputs)
        return [
            astype(result.reshape(due.shape), due.dtype, rounds=False) if due else result
            for result, due in zip(results, stored, strict=True)
        ]

    def _schema(self, node: NodeProto) -> defs.OpSchema | None:
        domain = "" if node.domain == "ai.onnx" else node.domain
        with suppress(defs.SchemaError, KeyError):
            return defs.get_schema(node.op_type, self.opsets[domain], domain)
        return None

    def _body(self, schema: Any, node: NodeProto, operands: Operands) -> onnx.FunctionProto | None:
        if versions := schema.function_opset_versions:
            body = schema.get_function_with_opset_version(max(versions))
        elif versions := schema.context_dependent_function_opset_versions:
            types = [_type_proto(each).SerializeToString() for each in operands]
            body = schema.get_context_dependent_function_with_opset_version(
                max(versions), node.SerializeToString(), types
            )
        else:
            return None
        return onnx.FunctionProto.FromString(body) if body else None


_EXACT = (
    "Concat", "Constant", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split",
    "Squeeze", "Transpose", "Unsqueeze",
)  # fmt: skip
"""Nodes that only move values, and so have nothing to round."""


def _specialized(
    body: onnx.FunctionProto, caller: NodeProto, schema: defs.OpSchema, absent: set[str]
) -> Iterator[NodeProto]:
    """The body's nodes, with the caller's attributes in place of references to them."""
    offered = {name: each.default_value for name, each in schema.attributes.items()}
    offered |= {each.name: each for each in caller.attribute}
    for node in body.node:
        for attr in [each for each in node.attribute if each.ref_attr_name]:
            name, source = attr.name, offered[attr.ref_attr_name]
            if source.type:
                attr.CopyFrom(source)
                attr.name = name
            else:
                node.attribute.remove(attr)
        node.input[:] = ["" if name in absent else name for name in node.input]
        yield node


def _type_proto(operand: Expr | None) -> onnx.TypeProto:
    if operand is None:
        return onnx.TypeProto()
    dtype = helper.np_dtype_to_tensor_dtype(np.dtype(operand.dtype))
    return helper.make_tensor_type_proto(dtype, operand.shape)


def _value(attr: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attr)
    if isinstance(value, onnx.TensorProto):
        return tensor_of(value)
    return value.decode() if isinstance(value, bytes) else value
