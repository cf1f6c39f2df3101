import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--require-all",
        action="store_true",
        help="fail tests that would be skipped for lack of an adapter or a browser",
    )


@pytest.fixture(scope="session")
def missing(pytestconfig):
    """Call it with the reason when a test lacks a device."""
    return pytest.fail if pytestconfig.getoption("--require-all") else pytest.skip


@pytest.fixture
def shared():
    """Outside test data, kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("there is no ../shared")
    return folder


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in a scratch folder."""

    def run(*args, **options):
        command = [sys.executable, "-m", "opgauge", *map(str, args)]
        options["env"] = {"PYTHONIOENCODING": "utf-8"} | options.get("env", dict(os.environ))
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, encoding="utf-8", **options
        )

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
    from opgauge.reference.ops import registry

    registry.discover()
    monkeypatch.setattr(registry, "_OPS", dict(registry._OPS))
