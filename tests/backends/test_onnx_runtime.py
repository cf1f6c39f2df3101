import importlib.util
from collections import Counter

from opgauge.fixtures import BUNDLED


def test_the_cpu_provider_raises_no_false_alarm(verify, missing):
    if not importlib.util.find_spec("onnxruntime"):
        missing("onnxruntime is not installed")
    done = verify(BUNDLED, "--backend", "onnxruntime")
    others = Counter(
        (result["op"].rpartition(".")[2], result["status"])
        for result in done.results.values()
        if result["status"] != "pass"
    )
    # It has no BiasSplitGelu, and refuses to normalise an axis of length 0.
    assert others == {("BiasSplitGelu", "inapplicable"): 12, ("LayerNormalization", "error"): 1}
    assert done.statuses["empty_rows"] == "error"


def test_nor_does_it_on_the_edge_cases(verify, missing):
    if not importlib.util.find_spec("onnxruntime"):
        missing("onnxruntime is not installed")
    done = verify("--suite", "edge", "--backend", "onnxruntime")
    assert done.returncode == 0
