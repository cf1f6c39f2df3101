"""Reports to make pages from, without running a backend."""

import numpy as np
from builders import normal

from opgauge import check
from opgauge.bench.results import BenchReport, Measurement
from opgauge.results import OutputResult, Result, RunReport


def result(case, status="pass", backend="numpy", op="ai.onnx.Relu", **more):
    usual = {"dtype": "float32", "shapes": {"X": [4]}}
    usual["outputs"] = [OutputResult(name="Y", elements=4)]
    return Result(op=op, case=case, backend=backend, status=status, **usual | more)


def spoilt(shape, where, value=7.0, case="spoilt", **more):
    """A Relu that is wrong at an index or under a mask."""
    y = np.array(np.maximum(x := normal(*shape), 0))
    y[where] = value
    verdict = check("Relu", x, y)
    found = {"reason": verdict.reason, "outputs": verdict.outputs, "shapes": {"X": shape}}
    return result(case, verdict.status, **found | more)


def run_of(*results, **more):
    usual = {"profile": "platform", "accumulate": "float32", "tolerance": "both"}
    devices = {each.backend: "a device" for each in results}
    return RunReport(results=list(results), **usual | {"devices": devices} | more)


def timed(case, microseconds, backend="wgpu", spread=0.02, **more):
    figures = {"microseconds": microseconds, "spread": spread, "method": "wall clock"}
    return Measurement(**dict(result(case, backend=backend, **more)), **figures)


def bench_of(*results):
    devices = {each.backend: "a device" for each in results}
    return BenchReport(devices=devices, software=[], results=list(results))


def write_page(cli, folder, *reports):
    """By way of JSON, as `opgauge report` makes it."""
    names = [f"{letter}.json" for letter, _ in zip("abcdefgh", reports, strict=False)]
    for name, report in zip(names, reports, strict=True):
        (folder / name).write_text(report.as_json(), "utf-8")
    done = cli("report", *names)
    assert done.returncode == 0, done.stderr
    return (folder / "report.html").read_text("utf-8")
