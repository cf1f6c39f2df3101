"""The size and speed of the HTML report with 20,000 results: 10,000 cases on two backends.

python benchmarks/report_page.py
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from opgauge.backends.webgpu.browser import launch
from opgauge.judge.picture import LEVELS, picture
from opgauge.reports.html import page
from opgauge.results import Element, OutputResult, Result, RunReport

CASES, OPS, REPEATS = 10_000, 200, 3
DTYPES = ("float32", "float16", "bfloat16")
FILTERS = ("text=width_99", "status=fail", "differ=1&dtype=float16", "op=Op7", "page=50")
UNTIL_DRAWN = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
OPENING = f"async () => {{ await {UNTIL_DRAWN}; return performance.now(); }}"
FILTERING = f"""async (hash) => {{
    const start = performance.now();
    history.pushState(null, "", "#" + hash);
    dispatchEvent(new Event("popstate"));
    await {UNTIL_DRAWN};
    return performance.now() - start;
}}"""


def wrong_output(shape: tuple[int, int]) -> OutputResult:
    """Its levels are random, which is the worst case for compression."""
    levels = np.random.default_rng(0).integers(1, len(LEVELS) - 1, shape, np.uint8)
    drawn = picture(levels, np.bincount(levels.ravel(), minlength=len(LEVELS)), np.zeros(shape))
    worst = Element(index=[1, 2], got=1.5, wanted=1.0, allowed=1e-6, excess=5e5, test="derived")
    return OutputResult(
        name="Y", elements=levels.size, failed=["derived"], worst=worst, picture=drawn
    )


def report_of(failures: int, shape: tuple[int, int]) -> RunReport:
    right = OutputResult(name="Y", elements=64, status="pass", resolution=1e-6)
    wrong, results = wrong_output(shape), []
    for number in range(CASES):
        op, case = f"ai.onnx.Op{number % OPS}", f"edge_mix_rank2_width_{number}_data_normal"
        about = {"op": op, "case": case, "dtype": DTYPES[number % 3], "shapes": {"X": [8, number]}}
        failure = {
            "status": "fail",
            "reason": f"Y: {number:,} elements mismatch, outside the derived bound",
            "replay": f"verify --backend wgpu --suite edge --op {op} --case {case}",
            "outputs": [wrong],
        }
        passed = {"status": "pass", "outputs": [right]}
        results.append(Result(backend="numpy", **about, **passed))
        results.append(
            Result(backend="wgpu", **about, **(failure if number < failures else passed))
        )
    settings = {"profile": "platform", "accumulate": "float32", "tolerance": "both"}
    return RunReport(devices={"numpy": "CPU", "wgpu": "GPU"}, results=results, **settings)


def median(measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(REPEATS))


def figures(report: RunReport, path: Path, tab: Page) -> str:
    def write() -> float:
        start = time.process_time()
        path.write_text(page({"": report}), "utf-8")
        return time.process_time() - start

    def reopen() -> float:
        tab.goto("about:blank")
        tab.goto(path.as_uri())
        return float(tab.evaluate(OPENING))

    def slowest_filter() -> float:
        reopen()
        return float(max(tab.evaluate(FILTERING, each) for each in FILTERS))

    writing, opening, filtering = map(median, (write, reopen, slowest_filter))
    size = path.stat().st_size / 1e6
    return f"{size:.1f} MB | {writing:.1f} s | {opening / 1000:.1f} s | {filtering:.0f} ms"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        tab = launch(playwright.chromium).new_page()
        print("| Failures | File | CPU time to write | To open | Slowest filter |")
        for failures, shape in ((0, (5, 64)), (5000, (5, 64)), (5000, (1024, 3072))):
            found = figures(report_of(failures, shape), Path(folder, "report.html"), tab)
            name = f"{failures:,}, of {shape[0]:,} x {shape[1]:,}" if failures else "None"
            print(f"| {name} | {found} |", flush=True)
