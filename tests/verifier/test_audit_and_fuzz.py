import json
import re
import shlex

import pytest
from builders import gated_add, layer_norm, one_in, some_cases, write_fixture
from strategies import WITH_KERNELS

from opgauge.backends.interface import BackendSpec
from opgauge.run import session
from opgauge.run.runner import Settings


def test_audit(cli, tmp_path):
    cases = [
        layer_norm("loose", (4, 64), tolerance=0.1),
        layer_norm("tight", (4, 64), tolerance=1e-9),
        layer_norm("nothing", (0, 4)),
        layer_norm("single", (4, 1)),
    ]
    done = cli("audit", write_fixture(tmp_path, "LayerNormalization", *cases[:1], *cases[2:]))
    caught, survived = done.stdout.split("  survived:")
    assert "a factor f taken as 1 + f: by loose" in caught
    assert re.search(
        r"a 16-bit row index: needs a larger case; edge_\S+_f32 would catch it", survived
    )
    assert "nothing: its outputs are empty" in survived
    assert "single: an all-zero output passes" in survived
    assert "looser than the derived bound (median):\n    loose: " in survived
    done = cli("audit", write_fixture(tmp_path, "LayerNormalization", cases[1]))
    assert "may fail (median):\n    tight: " in done.stdout


def test_audit_scores_each_dtype_alone(cli, tmp_path):
    cases = gated_add("wide", (2, 1030)), gated_add("narrow", (2, 3), "bfloat16")
    done = cli("audit", write_fixture(tmp_path, "GatedAdd", *cases))
    single, brain = done.stdout.split("GatedAdd in bfloat16: ")
    assert "columns from 1,024 left out: by wide" in single
    assert re.search(r"from 1,024 left out: needs a larger case; edge_\S+_bf16 would catch", brain)


def test_audit_keeps_to_a_when(cli, tmp_path):
    path = write_fixture(tmp_path, "GatedAdd", gated_add("wide", (2, 1030)), gated_add("narrow"))
    done = cli("audit", path, "--when", "numel(shapes.X) < 500")
    assert "by narrow" in done.stdout and "by wide" not in done.stdout
    assert "from 1,024 left out: needs a larger case; no edge case catches it" in done.stdout
    assert "there is no case to audit" in cli("audit", path, "--when", "1 > 2").stderr


def test_fuzzing_a_right_kernel_is_clean_and_repeatable(cli):
    every = cli("fuzz", "--count", 10, "--seed", 5)
    assert every.returncode == 0
    assert "GatedAdd: 10 pass" in every.stdout
    first, second = (cli("fuzz", "--op", "Attention", "--count", 10, "--seed", 5) for _ in range(2))
    assert (first.returncode, first.stdout) == (0, second.stdout)
    assert cli("fuzz", "--op", "GatedAdd", "--seconds", 0.2).returncode == 0


BREAKS_PAST_70 = """
def kernel(x, y, gate):
    output = x + y * gate
    output[..., 70:] = x[..., 70:]
    return output
"""


def test_a_failure_is_shrunk_saved_and_replayed(cli, tmp_path):
    (tmp_path / "mine.py").write_text(BREAKS_PAST_70)
    done = cli("fuzz", "--backend", "mine.py:kernel", "--op", "GatedAdd")
    assert done.returncode == 1
    [saved] = (tmp_path / "fuzz-failures").iterdir()
    [case] = json.loads(saved.read_text())["cases"]
    assert case["inputs"]["X"]["shape"] == [71]
    assert set(case["inputs"]["X"]["data"]["values"]) == {1}
    assert cli(*shlex.split(done.stdout.rpartition("replay: ")[2])).returncode == 1
    assert cli("verify", saved, "--backend", "numpy").returncode == 0


def test_suites(verify):
    def prefixes(*args):
        listed = verify("--list", "--op", "GatedAdd", *args).stdout.split()
        return {name.partition("/")[2].split("_")[0] for name in listed} & {
            "rank3",
            "edge",
            "extreme",
        }

    assert prefixes() == {"rank3", "edge"}
    assert prefixes("--suite", "fixtures") == {"rank3"}
    assert prefixes("--suite", "edge") == {"edge"}
    assert prefixes("--suite", "extreme") == {"extreme"}
    assert verify("--backend", "numpy", "--op", "Softmax", "--suite", "extreme").returncode == 0


@pytest.mark.parametrize("op", WITH_KERNELS)
def test_numpy_passes_the_generated_cases(op):
    with session.started([BackendSpec("numpy")]) as (workers, _):
        results = session.run(one_in(4, some_cases(op), "numpy"), workers, Settings())
        assert not [result for result in results if result.status != "pass"]
