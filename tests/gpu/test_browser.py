from contextlib import closing
from http.client import HTTPConnection

from builders import gated_add, literal, write_fixture
from shaders import GATED_ADD_LAUNCH, SUM, gated_add_shader

from opgauge.backends.webgpu.courier import Courier
from opgauge.fixtures import BUNDLED

SMALL = "not has('X') or numel(shapes.X) < 1e6"


def test_the_bundled_kernels(verify, browser):
    done = verify(BUNDLED, "--backend", browser, "--run-skipped", "--when", SMALL)
    large = [name for name in done.not_passed if "--when" in done.results[name]["reason"]]
    assert (len(large), set(done.not_passed) - set(large)) == (3, {"int8_cache_f32"})
    assert "Chromium" in done.report["devices"][browser]


def test_a_tensor_of_several_pieces_arrives_and_returns(launch, browser):
    cases = [gated_add(shape=(1100, 2001))]
    assert (
        launch(gated_add_shader(), GATED_ADD_LAUNCH, "--backend", browser, cases=cases).returncode
        == 0
    )


def test_the_courier_answers_only_at_its_own_path():
    with closing(Courier()) as courier:
        courier.parcel = b"bytes"
        for path, status in ((f"{courier.folder}parcel", 200), ("/parcel", 404), ("/", 404)):
            with closing(HTTPConnection(*courier.server_address)) as connection:
                connection.request("GET", path)
                assert connection.getresponse().status == status


def test_guards_work_there_too(launch, browser):
    done = launch(gated_add_shader(f"out[i] = {SUM};"), GATED_ADD_LAUNCH, "--backend", browser)
    assert "write past the end of output" in done.result["reason"]


def test_a_barrier_in_divergent_control_flow_is_rejected(launch, browser):
    shader = gated_add_shader(f"if i < p.count {{ workgroupBarrier(); out[i] = {SUM}; }}")
    result = launch(shader, GATED_ADD_LAUNCH, "--backend", browser).result
    assert result["status"] == "error"
    assert "uniform control flow" in result["reason"]


def test_a_float16_overflow_is_stored_as_infinity(verify, tmp_path, browser):
    big, one = literal([6e4, -6e4, 1], "float16"), literal([1], "float16")
    case = {"name": "case", "inputs": {"X": big, "Y": big, "gate": one}}
    assert verify(write_fixture(tmp_path, "GatedAdd", case), "--backend", browser).returncode == 0
