"""Runs in which the faults of ONNX Runtime that docs/faults.md lists are expected failures."""

from dataclasses import replace
from pathlib import Path

from builders import literal, make_case

from opgauge.run import session
from opgauge.run.runner import Settings, run_case
from opgauge.run.waivers import Waivers
from opgauge.spec.generators import Cycle

FILES = sorted(Path(__file__).with_name("known").glob("*.toml"))
KNOWN = Waivers(failure=[each for path in FILES for each in Waivers.read(path).failure])
SIGNED = {
    "ConvInteger": "x",
    "MatMulInteger": "B",
    "QAttention": "weight",
    "QLinearConv": "w",
    "QLinearMatMul": "b",
}
"""The input that the provider takes as the int8 side of a product."""


def run(cases, workers):
    for case in cases:
        for worker in workers:
            [result] = session.run([case], [worker], Settings(), KNOWN)
            if result.outcome == "fail" and result.backend == "onnxruntime":
                result.expected_failure = saturation(case, worker)
            yield result


def saturation(case, worker):
    """The reason to excuse a failure, if it is this fault, which depends on the CPU.

    The worker must get the smallest example wrong, and pass the case with its int8 side halved.
    """
    name = SIGNED.get(case.call.op.name)
    if name is None or case.call.inputs[name].dtype != "int8":
        return None
    pair = {"A": literal([[255, 255]], "uint8"), "B": literal([[127], [127]], "int8")}
    side = name, f"{name.lower()}_zero_point"  # An image is padded with its zero point.
    halved = {n: Cycle(x.ravel() // 2) for n, x in case.make_inputs().items() if n in side}
    trials = make_case("MatMulInteger", pair), replace(case, sources=case.sources | halved)
    if [run_case(each, worker, Settings()).status for each in trials] != ["fail", "pass"]:
        return None
    return "It adds each pair of products in 16 bits, which saturate."
