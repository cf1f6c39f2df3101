import importlib.util

import pytest


@pytest.fixture(autouse=True)
def needs_onnx_runtime(missing):
    if not importlib.util.find_spec("onnxruntime"):
        missing("onnxruntime is not installed")


def test_the_cpu_provider_raises_no_false_alarm(verify):
    small = "all([numel(shapes[n]) < 1e6 for n in ['X', 'input', 'A', 'data'] if has(n)])"
    results = verify("--backend", "onnxruntime", "--when", small).report["results"]
    bad = {(r["op"], r["case"]) for r in results if r["status"] in ("fail", "error")}
    # Its real faults: a one-pass variance, and a refusal to normalise an axis of length 0.
    assert ("ai.onnx.GroupNormalization", "edge_offset_1000_f32") in bad
    others = {each for each in bad if each[0] != "ai.onnx.GroupNormalization"}
    assert others == {("ai.onnx.LayerNormalization", "empty_rows")}
    assert len({r["op"] for r in results if r["status"] == "pass"}) >= 22
