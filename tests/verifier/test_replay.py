import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from builders import gated_add, write_fixture

from opgauge.cases.selection import Selection
from opgauge.run.replay import replay_command
from opgauge.run.runner import Settings
from opgauge.run.targets import Targets


@pytest.mark.skipif(not shutil.which("bash"), reason="pastes into bash")
@pytest.mark.parametrize(("file", "name"), [("-a.json", "-x"), ("it's\t\n.json", "a\tb\n'\0")])
def test_what_is_printed_can_be_pasted(verify, tmp_path, file, name):
    (tmp_path / "-mine.py").write_text("def kernel(x, y, gate):\n    return x + y")
    write_fixture(tmp_path, "GatedAdd", gated_add(name), gated_add("larger", (9, 9)), name=file)
    done = verify(f"./{file}", "--backend=-mine.py:kernel")
    [line] = [line for line in done.stdout.splitlines() if "replay: " in line]
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-c", line.partition("replay: ")[2]]
    again = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert again.returncode == 1
    assert ": 1 fail\n" in again.stdout and done.results[name]["reason"] in again.stdout


def test_each_backend_is_replayed_with_its_own_options_alone():
    case = Selection(op="GatedAdd", suites=["fixtures"]).load().cases[0]
    targets = Targets(["numpy", "wgpu", "mine.py:f"], "1", None, "torch", Path("out"))
    commands = [replay_command(case, spec, Settings()) for spec in targets.required]
    assert [command.partition(" --op ")[0] for command in commands] == [
        "verify --backend numpy",
        "verify --backend wgpu --adapter 1",
        "verify --backend mine.py:f --arrays torch",
        "verify --outputs out",
    ]


def test_a_bundled_benchmark_is_found_again(cli):
    case = Selection(op="Tanh", suites=["fixtures"], file_name="bench.json").load().cases[0]
    command = replay_command(case, *Targets().required, Settings())
    assert cli(*shlex.split(command), "--list").stdout == f"{case.op_id}/{case.name}\n"
