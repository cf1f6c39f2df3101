from shaders import GATED_ADD_LAUNCH, SUM, gated_add_shader

from opgauge.fixtures import BUNDLED


def test_the_bundled_kernels(verify, browser):
    done = verify(BUNDLED, "--backend", browser, "--run-skipped", "--when", "numel(shapes.X) < 1e6")
    left_out = [name for name, status in done.statuses.items() if status != "pass"]
    assert len(left_out) == 3, left_out
    assert all("--when" in done.results[name]["reason"] for name in left_out)
    assert "Chromium" in done.report["devices"][browser]


def test_guards_work_there_too(launch, browser):
    done = launch(gated_add_shader(f"out[i] = {SUM};"), GATED_ADD_LAUNCH, "--backend", browser)
    assert "write past the end of output" in done.result["reason"]


def test_a_barrier_in_divergent_control_flow_is_rejected(launch, browser):
    shader = gated_add_shader(f"if i < p.count {{ workgroupBarrier(); out[i] = {SUM}; }}")
    result = launch(shader, GATED_ADD_LAUNCH, "--backend", browser).result
    assert result["status"] == "error"
    assert "uniform control flow" in result["reason"]
