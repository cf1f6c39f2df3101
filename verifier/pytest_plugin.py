"""The pytest plug-in. It imports nothing more until a test asks for `opgauge_case`."""

import json
import sys
from collections import defaultdict
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from opgauge.run.testing import CaseUnderTest
    from opgauge.run.worker import Workers

_CASE = pytest.StashKey["CaseUnderTest"]()


class _Tally:
    """Fails a test function that has a backend none of whose cases was judged.

    It reads only reports, which is all that reaches the first process under pytest-xdist.
    """

    def __init__(self, by_machine: bool) -> None:
        self._by_machine = by_machine
        """With `--dist each`, every machine runs every case, and must pass one itself."""
        self._results: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
        self._last: dict[tuple[str, str], pytest.TestReport] = {}
        self._sanitized: dict[str, list[str]] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        function, results = getattr(report, "opgauge", ("", []))
        if self._by_machine and results:
            function += f" on {vars(report)['worker_id']}"
        for backend, lines in getattr(report, "opgauge_sanitized", {}).items():
            self._sanitized[f"{function}, {backend}"] = lines
        for result in results:
            self._results[function, result["backend"]].append(result)
            self._last[function, result["backend"]] = report

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """What the sanitizer left out is no test's failure, and would otherwise go unsaid."""
        for title, (first, *rest) in self._sanitized.items():
            from opgauge.reports.text import printable

            for line in (f"{title}: {first}", *rest):
                terminalreporter.write_line(printable(line))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, None]:
        if (yield).excinfo or not self._results:
            return
        from opgauge.reports.coverage import unproven
        from opgauge.reports.text import printable
        from opgauge.results import Result

        for (function, backend), results in self._results.items():
            if why := unproven(backend, [Result.model_validate(each) for each in results]):
                # As an error in the teardown of its last test, it reaches every kind of report.
                last, message = self._last[function, backend], printable(f"{function}: {why}")
                failure = pytest.TestReport(
                    last.nodeid, last.location, last.keywords, "failed", message, "teardown"
                )
                session.config.hook.pytest_runtest_logreport(report=failure)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "opgauge(op, paths, k, when, suite, dtype, attr, dim, kernel, backward): "
        "one test for each case, given as opgauge_case",
    )
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Tally(config.getoption("dist", None) == "each"))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "opgauge_case" not in metafunc.fixturenames:
        return
    from opgauge.reports.text import why_stopped
    from opgauge.run.testing import select

    marker = metafunc.definition.get_closest_marker("opgauge")
    args: Any = marker.args if marker else ()
    try:
        marked = select(metafunc.definition.path.parent, *args, **(marker.kwargs if marker else {}))
    except SystemExit as error:
        raise pytest.Collector.CollectError(why_stopped(error)) from None
    ids = [f"{case.op_id.rpartition('.')[2]}/{case.name}" for case in marked.cases]
    params = [(case, marked) for case in marked.cases]
    # With no parameter at all, pytest would skip the test.
    metafunc.parametrize("opgauge_case", params or [None], ids=ids or ["no case"], indirect=True)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if call.when == "call" and _CASE in item.stash:
        results = [json.loads(result.as_json()) for result in item.stash[_CASE].results]
        file, _, name = item.nodeid.partition("::")
        report.opgauge = f"{file}::{name.partition('[')[0]}", results
        report.opgauge_sanitized = dict(item.stash[_CASE].marked.summaries)


@pytest.fixture(scope="session")
def _opgauge_workers() -> Iterator["Workers"]:
    from opgauge.run.worker import Workers

    with Workers() as workers:
        yield workers


@pytest.fixture
def opgauge_case(request: pytest.FixtureRequest, _opgauge_workers: "Workers") -> "CaseUnderTest":
    """One case of those that the test's `opgauge` mark selects."""
    from opgauge.run.replay import shell_line
    from opgauge.run.testing import CaseUnderTest

    if request.param is None:
        pytest.fail("the `when` of the opgauge mark is false for every case", pytrace=False)
    test = f"{request.path}::{request.node.nodeid.partition('::')[2]}"
    replay = shell_line([sys.executable, "-m", "pytest", test])
    marker = request.node.get_closest_marker("opgauge")
    kernel = marker.kwargs.get("kernel") if marker else None
    chosen, marked = request.param
    case = CaseUnderTest(chosen, marked, _opgauge_workers, request.path.parent, replay, kernel)
    request.node.stash[_CASE] = case
    return case
