from xml.etree import ElementTree

import pytest
from builders import gated_add
from shaders import GATED_ADD_LAUNCH, gated_add_shader

pytestmark = pytest.mark.usefixtures("wgpu")

SOUND = gated_add_shader()
TOO_WIDE = SOUND.replace("workgroup_size(64)", "workgroup_size(256, 256)")


def when(condition):
    return GATED_ADD_LAUNCH.replace("numel(shapes.X) <= 65535 * 64", condition)


@pytest.mark.parametrize(
    ("shader", "file", "statuses", "exit_status", "said"),
    [
        (SOUND, GATED_ADD_LAUNCH, "pass pass", 0, ""),
        ("not WGSL", when("dtype == 'f32'"), "inapplicable inapplicable", 2, "condition is false"),
        ("not WGSL", when("0 in shapes.X"), "inapplicable inapplicable", 2, "cannot be built"),
        ("not WGSL", GATED_ADD_LAUNCH, "error inapplicable", 1, ""),
        (SOUND, when("0 in shapes.X"), "inapplicable pass", 2, "passed, but empty"),
        (SOUND, when("6 // numel(shapes.X) > 0"), "pass inapplicable", 0, ""),
        (TOO_WIDE, GATED_ADD_LAUNCH, "inapplicable inapplicable", 2, "device's limits"),
        (gated_add_shader(body=""), GATED_ADD_LAUNCH, "fail inapplicable", 1, ""),
    ],
    ids=["sound", "excluded", "uncompiled", "broken", "empty", "by 0", "too wide", "unbound"],
)
def test_an_empty_case_vouches_for_nothing(
    launch, tmp_path, shader, file, statuses, exit_status, said
):
    cases = [gated_add("full"), gated_add("empty", (0, 3))]
    done = launch(shader, file, "--junit=j.xml", cases=cases)
    assert (list(done.statuses.values()), done.returncode) == (statuses.split(), exit_status)
    assert said in done.stderr
    junit = ElementTree.parse(tmp_path / "j.xml")
    assert bool(junit.findall(".//error") + junit.findall(".//failure")) == bool(exit_status)


def test_the_first_command_fits_a_screen(verify):
    done = verify("--backend", "wgpu")
    assert (done.returncode, done.report["sampled"]) == (0, True)
    assert len((done.stdout + done.stderr).splitlines()) < 40
    assert "--suite edge" in done.stdout


@pytest.mark.parametrize(
    ("right", "wrong", "once"),
    [
        ("x[i] + y[i]", "x[i] - y[i]", "gives wrong values"),
        ("i < p.count", "i + 1 < p.count", "never written"),
        ("i < p.count", "i <= p.count", "write past the end of output: bytes"),
        ("let i", "lett i", "lett i = id.x"),
    ],
)
def test_one_bug_fits_a_screen(launch, right, wrong, once):
    cases = [gated_add(f"width_{width}", (3, width)) for width in range(1, 111)]
    done = launch(SOUND.replace(right, wrong), cases=cases)
    assert len(done.not_passed) >= 100
    assert len((done.stdout + done.stderr).splitlines()) < 60
    assert done.stdout.count(once) == 1
