"""Every route of the bundled kernels that are neither elementwise nor reductions."""

from dataclasses import replace

import pytest
from tiled_cases import ROUTES, attention, grouped

from opgauge.backends.interface import BackendSpec
from opgauge.backends.wgsl.kernels import shader, tiles
from opgauge.backends.wgsl.kernels.ops import bundled_plan
from opgauge.backends.wgsl.plan import Storage
from opgauge.run import session
from opgauge.run.in_process import InProcess
from opgauge.run.runner import Settings, run_case
from opgauge.run.serve import Host


class Here(InProcess):
    """A backend in this process, so that it can be told what kind of device it has."""

    def __init__(self, spec, is_software):
        self.spec, self._host = spec, Host()
        self._host.backend = backend = spec.start()
        self.device = backend.device = replace(backend.device, is_software=is_software)


def check(name, performer):
    make, *marks = ROUTES[name]
    case = make()
    passes = bundled_plan(case.call, performer.device).passes
    assert all(any(mark in step.source for step in passes) for mark in marks)
    for step in passes:  # WebGPU promises no more.
        assert sum(isinstance(each, Storage) for each in step.bindings.values()) <= 8
    result = run_case(case, performer, Settings())
    assert result.status == "pass", result.reason


@pytest.fixture(scope="module")
def performer(adapter):
    """OpenGL takes the routes of a software adapter, and any other those of hardware."""
    return Here(BackendSpec("wgpu", adapter), is_software=adapter == "OpenGL")


@pytest.mark.parametrize("name", ROUTES)
def test_each_route(performer, name, monkeypatch):
    # On hardware, small cases then get the compiled-in sizes and the tiles of large ones.
    monkeypatch.setattr(shader, "_BAKED_BYTES", 0)
    monkeypatch.setattr(tiles, "_MULTIPROCESSORS", 132 if name == "split terms" else 1)
    check(name, performer)


def test_barriers_in_loops_whose_length_is_read_from_a_tensor_suit_a_browser(browser):
    with session.started([BackendSpec(browser)]) as ([worker], _):
        check("split prefill", worker)
        check("split decode in place", worker)


def test_a_cache_with_room_is_updated_in_place(performer):
    roomy, full = (bundled_plan(grouped(1, 8, n, [5]).call, performer.device) for n in (5, 4))
    assert roomy.in_place == {"past_key": "present_key", "past_value": "present_value"}
    assert not full.in_place


def test_a_mode_that_is_left_out_is_declined(performer):
    case = attention(*[(1, 1, 2, 4)] * 3, outputs=["qk_matmul_output"])
    result = run_case(case, performer, Settings())
    assert result.status == "inapplicable"
    assert "no qk_matmul_output" in result.reason
