import numpy as np
from builders import gated_add, write_fixture
from limits import limited
from safetensors import safe_open
from safetensors.numpy import save_file

NAMES = ["plain", "Twin", "twin", "nul", "COM1.x", "x" * 243, "長" * 99 + "a", "長" * 99 + "b"]


def test_every_name_gets_a_file_that_any_platform_can_hold(cli, verify, tmp_path):
    cases = [gated_add(name, (2, number + 1)) for number, name in enumerate(NAMES)]
    path = write_fixture(tmp_path, "GatedAdd", *cases)
    first = cli("export", path, "--out", "cases", "--case", "Twin")
    assert cli("export", path, "--out", "cases", "--case", "twin").stdout != first.stdout
    assert cli("export", path, "--out", "cases").returncode == 0
    files = {}
    (results := tmp_path / "results/com.microsoft.GatedAdd").mkdir(parents=True)
    for file in (tmp_path / "cases").glob("*/*"):
        with safe_open(file, "numpy") as opened:
            files[opened.metadata()["case"]] = file.name
            output = opened.get_tensor("expected.output").astype(np.float32)
        save_file({"output": output}, results / file.name)
    assert len({name.lower() for name in files.values()}) == len(NAMES)
    kept = {name for name in NAMES if files[name] == f"{name}.safetensors"}
    assert kept == {"plain", "Twin", "x" * 243}
    assert files["nul"].startswith("nul+") and files["COM1.x"].startswith("COM1_x+")
    assert verify(path, "--outputs", "results").statuses == dict.fromkeys(NAMES, "pass")
    (results / files["twin"]).unlink()
    assert verify(path, "--outputs", "results").statuses["twin"] == "inapplicable"


def test_the_results_of_a_steered_export_are_judged_without_its_options(cli, verify, tmp_path):
    cli("export", "--op", "Relu", "--dim", "width=91", "-k", "data_tails_f32", "--out", "cases")
    file = next(path for path in sorted(tmp_path.glob("cases/*/*")) if "width91" in path.name)
    (results := tmp_path / "results" / file.parent.name).mkdir(parents=True)
    with safe_open(file, "numpy") as opened:
        wrong = opened.get_tensor("expected.Y").astype(np.float32) + 1
    for name in (file.name, "stray.safetensors"):
        save_file({"Y": wrong}, results / name)
    done = verify("--outputs", "results", "--op", "Relu")
    assert (done.returncode, done.statuses[file.stem]) == (1, "fail")
    assert "no case reads 1 file in" in done.stderr and "stray" in done.stderr


def test_a_full_disk_leaves_whole_files_only(cli, tmp_path):
    path = write_fixture(tmp_path, "GatedAdd", gated_add("small"), gated_add("large", (99, 99)))
    done = cli("export", path, "--out", "cases", preexec_fn=limited("FSIZE", 9999))
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "cannot write" in done.stderr
    assert [file.name for file in tmp_path.glob("cases/*/*")] == ["small.safetensors"]
