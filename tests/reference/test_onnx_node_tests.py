"""The reference against the test cases that the onnx package builds."""

import warnings

import numpy as np

from opgauge import expect
from opgauge.reference.ops.registry import lookup

# ONNX's default epsilon for this op is 1e-9. Ours is 0, as in ONNX Runtime and the fixtures.
ONNX_DEFAULTS = {"MeanVarianceNormalization": {"epsilon": 1e-9}}


def test_every_node_test_agrees(missing):
    try:
        from onnx.backend.test.case.node import collect_testcases
        from onnx.helper import get_attribute_value
    except ImportError:
        missing("onnx is not installed")
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    compared = []
    for case in cases:
        node, [(inputs, outputs), *_] = case.model.graph.node[0], case.data_sets
        op = lookup(f"ai.onnx.{node.op_type}")
        if (
            len(case.model.graph.node) > 1
            or not op
            or inputs[0].dtype not in ("float32", "float16")
        ):
            continue
        attrs = {each.name: get_attribute_value(each) for each in node.attribute}
        attrs = {name: v.decode() if isinstance(v, bytes) else v for name, v in attrs.items()}
        if op.name.startswith("Reduce") and len(inputs) > 1:
            inputs, attrs["axes"] = inputs[:1], inputs[1].tolist()
        expected = expect(op.id, inputs, ONNX_DEFAULTS.get(op.name, {}) | attrs)
        for ours, theirs in zip(expected.values(), outputs, strict=False):
            with np.errstate(over="ignore"):
                value = ours.value.astype(theirs.dtype)
            np.testing.assert_allclose(
                value, theirs, case.rtol, case.atol, err_msg=case.name, strict=True
            )
        compared.append(op.name)
    assert len(compared) > 100
    assert len(set(compared)) == 15
