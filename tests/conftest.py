import gc
import json
import sys
from pathlib import Path

import commands
import pytest
from hypothesis import settings
from remembered import remember_suites
from strategies import CORE_OPS

from opgauge.reference.ir import tiling
from opgauge.reference.ops import registry

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
gc.set_threshold(20_000, 20, 20)  # A full collection walks PyTorch and every remembered suite.


def pytest_addoption(parser):
    parser.addoption(
        "--require-all",
        action="store_true",
        help="fail tests that would be skipped for lack of an adapter or a browser",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With `--dist loadgroup`, one process runs an op's tests, and so generates its suite."""
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        if isinstance(op := params.get("op", params.get("name")), str) and op in CORE_OPS:
            item.add_marker(pytest.mark.xdist_group(op))


@pytest.fixture(scope="session")
def missing(pytestconfig):
    """Call it with the reason when a test lacks a device."""
    return pytest.fail if pytestconfig.getoption("--require-all") else pytest.skip


@pytest.fixture(scope="session")
def device_listing():
    return commands.run_apart(["devices"], None).stdout


@pytest.fixture
def small_tiles(monkeypatch):
    for name in ("TILE_ELEMENTS", "_USUAL_PEAK", "_HIGHEST_PEAK"):
        monkeypatch.setattr(tiling, name, 2048)


@pytest.fixture
def shared():
    """Outside test data, kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("there is no ../shared")
    return folder


@pytest.fixture(scope="session", autouse=True)
def shortcuts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")  # Each core has a test process already.
        remember_suites(patch)
        if sys.platform == "linux":
            from forking import fork_workers

            fork_workers(patch)
        yield


@pytest.fixture
def cli(request, tmp_path):
    """Runs the command in a scratch folder.

    It gets a process of its own if the test is marked `apart`, or with options for `subprocess`.
    """

    def run(*args, **options):
        words = list(map(str, args))
        if options or request.node.get_closest_marker("apart"):
            return commands.run_apart(words, tmp_path, **options)
        return commands.run_here(words, tmp_path)

    return run


@pytest.fixture
def verify(cli, tmp_path):
    """Runs `verify`, and adds `results` from its JSON report, by case name."""

    def run(*args, **options):
        report = tmp_path / "report.json"
        report.unlink(missing_ok=True)
        done = cli("verify", *args, "--json", report, **options)
        assert "Traceback" not in done.stderr
        done.report = json.loads(report.read_bytes()) if report.exists() else {"results": []}
        done.results = {result["case"]: result for result in done.report["results"]}
        done.statuses = {name: result["status"] for name, result in done.results.items()}
        done.not_passed = [
            r["case"]
            for r in done.report["results"]
            if r["status"] != "pass" and "no bfloat16" not in r["reason"]
        ]
        return done

    return run


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["numpy", "torch"])
def arrays(request):
    """Each kind of array that a Python kernel can be given on any host."""
    if request.param == "torch":
        request.getfixturevalue("torch")
    return request.param


@pytest.fixture
def own_ops(monkeypatch):
    """Ops that the test defines are forgotten afterwards."""
    registry.discover()
    monkeypatch.setattr(registry, "_OPS", dict(registry._OPS))
