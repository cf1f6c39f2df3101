"""The pytest plug-in. It imports nothing more until a test asks for `opgauge_case`."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from opgauge.run.testing import CaseUnderTest, Workers


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "opgauge(op, paths, k, when, suite): one test for each case, given as opgauge_case",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "opgauge_case" not in metafunc.fixturenames:
        return
    from opgauge.run.testing import select

    marker = metafunc.definition.get_closest_marker("opgauge")
    args: Any = marker.args if marker else ()
    cases = select(metafunc.definition.path.parent, *args, **(marker.kwargs if marker else {}))
    ids = [f"{case.op_id.rpartition('.')[2]}/{case.name}" for case in cases]
    metafunc.parametrize("opgauge_case", cases, ids=ids, indirect=True)


@pytest.fixture(scope="session")
def _opgauge_workers() -> Iterator["Workers"]:
    from opgauge.run.testing import Workers

    with ExitStack() as stack:
        yield Workers(stack)


@pytest.fixture
def opgauge_case(request: pytest.FixtureRequest, _opgauge_workers: "Workers") -> "CaseUnderTest":
    """One case of those that the test's `opgauge` mark selects."""
    from opgauge.run.testing import CaseUnderTest

    return CaseUnderTest(request.param, _opgauge_workers, request.path.parent)
