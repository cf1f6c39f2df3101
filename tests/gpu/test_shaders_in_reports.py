"""A report holds the text that the sanitizer's lines are lines of."""

import shlex
import sys

import pytest
from builders import tensor, write_fixture
from hazards import LAUNCH, SOFTMAX, changed, write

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
