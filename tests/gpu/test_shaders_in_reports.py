"""A report holds the text that the sanitizer's lines are lines of."""

import shlex
import sys

import pytest
from builders import tensor, write_fixture
from hazards import LAUNCH, SOFTMAX, changed, write
from runs import result, run_of, write_page

from opgauge.backends.inspection import Finding, ShaderFile
from opgauge.results import Sanitized

RACE = changed("workgroupBarrier(); // 2", "")


@pytest.fixture
def files(tmp_path, verify):
    def run(shader, launch=LAUNCH, *args):
        write(tmp_path, shader, launch)
        cases = [{"name": f"width {n}", "inputs": {"input": tensor((3, n))}} for n in (8, 200)]
        write_fixture(tmp_path, "Softmax", *cases)
        done = verify("test.json", "--kernel=launch.toml", "--backend=sanitizer", *args)
        return done.report["sanitized"]["files"]

    return run


def test_a_shader_with_nothing_to_show_is_left_out(files):
    assert files(SOFTMAX) == []


def test_included_files_are_kept_once_and_as_written(files, tmp_path):
    body = "#define LANES 64u // </script>\n\n" + RACE.replace("i += 64u", "i += LANES")
    (tmp_path / "body.wgsl").write_text(body)
    assert files('#include "body.wgsl"') == [
        {"path": "body.wgsl", "text": body, "printed_by": None}
    ]


def test_a_line_that_never_ran_brings_its_file(files):
    shader = changed("var sum = 0.0;", "var sum = 0.0;\nif width == 0u {\n    return;\n}")
    assert [each["text"] for each in files(shader)] == [shader]


def test_a_printed_shader_names_its_command(files):
    command = [sys.executable, "-c", "print(open('kernel.wgsl').read(), end='')"]
    words = ", ".join(f"'''{word}'''" for word in command)
    launch = LAUNCH.replace('shader = "kernel.wgsl"', f"command = [{words}]")
    [file] = files(RACE, launch, "--allow-commands")
    assert (file["text"], file["printed_by"]) == (RACE, shlex.join(command))


def marks(listing):
    lines = listing.locator("[data-mark]").all()
    return {int(each.get_attribute("data-line")): each.get_attribute("data-mark") for each in lines}


def test_a_cause_leads_to_its_lines_from_the_json_alone(files, cli, tmp_path, visit):
    (tmp_path / "body.wgsl").write_text(RACE)
    files('// The body:\n#include "body.wgsl"')
    (tmp_path / "body.wgsl").unlink()
    assert cli("report", "report.json").returncode == 0
    page = visit(hash="#status=fail")
    assert marks(page.locator(".cause .listing")) == {14: "fault", 18: "fault"}
    page.click(".cause .listing a")
    line = page.locator("#shaders .code:focus")
    number = int(line.get_attribute("data-line"))
    assert number in (14, 18) and "with no workgroupBarrier between" in line.inner_text()
    assert line.locator("code").inner_text() == RACE.splitlines()[number - 1]
    assert 0 < line.bounding_box()["y"] < 800 and page.url.endswith(f"#status=fail&line=0-{number}")
    while (folds := page.locator("#shaders .fold")).count():
        folds.first.click()
    shown = page.locator("#shaders .code code").all_inner_texts()
    assert [each.rstrip() for each in shown] == [each.rstrip() for each in RACE.splitlines()]


def test_notes_and_unreached_lines_of_merged_runs(files, cli, tmp_path, visit):
    files(changed("var sum = 0.0;", "var sum = 0.0;\nif width == 0u {\n    return;\n}"))
    (tmp_path / "report.json").rename(tmp_path / "a.json")
    files(changed("var sum = 0.0;", "var sum = tanh(abs(top) + 99.0) - 1.0;"))
    assert cli("report", "a.json", "report.json").returncode == 0
    first, second = visit().locator("#shaders .listing[open]").all()
    assert "kernel.wgsl (a.json) 1 line never ran" in first.inner_text()
    assert (marks(first), marks(second)) == ({18: "unreached"}, {16: "note"})


def test_an_adapters_failure_shows_the_hazard_that_explains_it(cli, tmp_path, visit):
    race = Finding("fault", "race", ("k.wgsl:12",), "why")
    other = Finding("fault", "race", ("k.wgsl:1",), "why")
    results = [
        result("a", "fail", "wgpu", reason="wrong", notes=[f"the sanitizer says: {race}"]),
        result("a", "fail", "sanitizer", reason=str(race), findings=[race]),
        result("b", "fail", "sanitizer", reason=str(other), findings=[other]),
    ]
    sanitized = Sanitized(beside=True, cases=2, files=[ShaderFile("k.wgsl", "a;\n" * 20)])
    write_page(cli, tmp_path, run_of(*results, sanitized=sanitized))
    assert marks(visit().locator(".cause", has_text="on wgpu")) == {12: "fault"}
