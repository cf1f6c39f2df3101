import json
import sys

import numpy as np
import pytest
from builders import gated_add, layer_norm, literal, write_fixture
from hypothesis import given
from hypothesis import strategies as st
from limits import limited

from opgauge import expect
from opgauge.cases.case import fill
from opgauge.cases.loading import load
from opgauge.cli import app
from opgauge.fixtures import BUNDLED
from opgauge.regen.editing import edited
from opgauge.spec.writing import spelt_values


def literal_case(**more):
    inputs = {"X": literal([0.1, 2]), "Y": literal([0.2, -7]), "gate": literal([3])}
    return {"name": "mine", "inputs": inputs, **more}


def outputs_of(path, number=0):
    return json.loads(path.read_bytes())["cases"][number]["outputs"]


def test_a_case_with_inputs_only_is_completed(cli, verify, tmp_path):
    path = write_fixture(tmp_path, "GatedAdd", literal_case())
    original = path.read_bytes()
    assert cli("regen", "--check", path).returncode == 1
    assert path.read_bytes() == original
    assert cli("regen", path).returncode == 0
    output = outputs_of(path)["output"]
    assert (output["dtype"], output["shape"]) == ("float32", [2])
    assert output["data"]["values"] == [0.70000005, -19]
    expected = expect("GatedAdd", [np.float32(v) for v in ([0.1, 2], [0.2, -7], [3])])["output"]
    allowed = output["tolerance"] + output["relTolerance"] * np.abs(expected.value)
    assert np.all((expected.bound <= allowed) & (allowed < 4 * expected.bound))
    completed = path.read_bytes()
    assert (cli("regen", "--check", path).returncode, cli("regen", path).returncode) == (0, 0)
    assert path.read_bytes() == completed
    assert verify(path, "--backend", "numpy").returncode == 0


def test_its_own_keys_follow_the_inputs(cli, tmp_path):
    path = write_fixture(tmp_path, "GatedAdd", literal_case())
    cli("regen", path)
    document = json.loads(path.read_bytes())
    document["cases"][0]["inputs"] |= {"X": literal([1]), "Y": literal([2])}
    path.write_text(json.dumps(document))
    assert cli("regen", "--check", path).returncode == 1
    cli("regen", path)
    assert outputs_of(path)["output"]["data"]["values"] == [7]


def test_values_from_elsewhere_are_replaced_only_by_force(cli, tmp_path):
    theirs = {"output": literal([0.7, -18]) | {"tolerance": 0.01}}
    path = write_fixture(tmp_path, "GatedAdd", literal_case(outputs=theirs))
    done = cli("regen", path)
    assert (done.returncode, outputs_of(path)) == (1, theirs)
    assert "disagreement" in done.stdout
    assert cli("regen", "--force", path).returncode == 0
    output = outputs_of(path)["output"]
    assert (output["data"]["values"][1], output["tolerance"] < 1e-5) == (-19, True)


def test_a_tolerance_forced_over_the_cases_own_is_no_drift(cli, tmp_path):
    path = write_fixture(tmp_path, "GatedAdd", literal_case(tolerance=0.1))
    cli("regen", "--force", path)
    assert outputs_of(path)["output"]["tolerance"] < 1e-5
    assert cli("regen", "--check", path).returncode == 0


def test_what_gets_no_values_or_no_tolerance(cli, tmp_path):
    tiny = {"x": literal([1e-20, -1e-20]), "scale": literal(1)}
    cases = [
        layer_norm("random"),
        {"name": "long", "inputs": {"x": literal([1, 2, 4]), "scale": literal(1)}},
        {"name": "unbounded", "attrs": {"epsilon": 0}, "inputs": tiny},
    ]
    path = write_fixture(tmp_path, "LayerNormalization", *cases)
    said = cli("regen", path, "--max-values", 2).stdout
    found = [{"data", "tolerance"} & outputs_of(path, n)["Y"].keys() for n in range(3)]
    assert found == [{"tolerance"}, {"tolerance"}, {"data"}]
    for reason in ("generator is opgauge's own", "past the size limit", "have no bound"):
        assert reason in said


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and POSIX modes")
def test_the_rest_of_the_file_is_untouched(cli, tmp_path):
    kept = gated_add("kept", dtype="int8", owner="é")
    text = json.dumps({"cases": [kept, literal_case()], "op": "GatedAdd"}, indent="\t")
    text = text.replace("0.1", "1.0E-1")
    path = tmp_path / "test.json"
    path.write_text(text, "utf-8-sig", newline="\r\n")
    path.chmod(0o640)
    before = path.read_bytes().split(b"\r\n")
    (link := tmp_path / "link.json").symlink_to(path)
    cli("regen", link)
    after = path.read_bytes().split(b"\r\n")
    assert after[: len(before) - 6] == before[:-6]
    assert after[-4:] == before[-4:]
    assert len(after) > len(before)
    assert not any(b"\n" in line for line in after)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o640)


def test_a_full_disk_leaves_the_original_whole(cli, tmp_path):
    path = write_fixture(tmp_path, "GatedAdd", literal_case())
    original = path.read_bytes()
    done = cli("regen", path, preexec_fn=limited("FSIZE", 99))
    assert (done.returncode, path.read_bytes()) == (2, original)
    assert "is unchanged" in done.stderr
    assert list(tmp_path.iterdir()) == [path]


def test_force_corrects_the_value_from_an_approximate_erf(cli, tmp_path):
    document = json.loads((BUNDLED / "com.microsoft.BiasSplitGelu/test.json").read_bytes())
    [case] = [each for each in document["cases"] if each["name"].endswith("sequence3_vec4")]
    path = write_fixture(tmp_path, "BiasSplitGelu", case)
    cli("regen", "--force", path)
    assert outputs_of(path)["Y"]["data"]["values"][19] == 0.02024847


def test_removed_values_are_restored(cli, verify, tmp_path, shared):
    originals = {}
    for source in (shared / "fixtures").glob("*/test.json"):
        document = json.loads(source.read_bytes())
        document["cases"] = [
            c for c in document["cases"] if "data" in next(iter(c["outputs"].values()))
        ]
        for case in document["cases"]:
            originals[case["name"]] = next(iter(case["outputs"].values())).pop("data")["values"]
        (tmp_path / source.parent.name).mkdir()
        (tmp_path / source.parent.name / "test.json").write_text(json.dumps(document))
    assert cli("regen", ".").returncode == 0
    cases = load([tmp_path]).cases
    assert len(cases) == len(originals) == 15
    for case in cases:
        [(name, expected)] = expect(case.op_id, case.make_inputs(), case.call.attrs).items()
        fill(
            restored := np.empty(expected.value.shape, case.call.dtype), case.declared[name].pinned
        )
        original = np.array(originals[case.name], float).reshape(restored.shape)
        assert np.array_equal(np.isnan(restored), np.isnan(original))
        assert not np.any(np.abs(restored - original) > expected.bound)
    assert verify(".", "--backend", "numpy").returncode == 0


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@given(data=st.data())
def test_values_round_trip(dtype, data):
    array = np.array([data.draw(st.floats(width=int(dtype[-2:])))], dtype)
    np.testing.assert_array_equal(np.array(spelt_values(array), float).astype(dtype), array)


documents = st.recursive(
    st.integers(0, 3) | st.text('a"{,é ', max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab}:"), inner),
)


@given(documents, documents, st.sampled_from([None, 1, "\t"]))
def test_an_edit_gives_the_new_document(old, new, indent):
    text = json.dumps(old, indent=indent)
    assert json.loads(edited(text, new)) == new
    assert edited(text, old) == text


@pytest.mark.parametrize("saved", [b'{"cases": []}', None])
def test_a_file_saved_or_removed_meanwhile_is_left(tmp_path, monkeypatch, capsys, saved):
    busy, idle = (write_fixture(tmp_path / n, "GatedAdd", literal_case()) for n in ("a", "b"))

    def save_and_edit(text, new):
        busy.write_bytes(saved) if saved else busy.unlink(missing_ok=True)
        return edited(text, new)

    monkeypatch.setattr("opgauge.regen.fixture.edited", save_and_edit)
    assert app(["regen", str(tmp_path)], standalone_mode=False) == 2
    assert (busy.read_bytes() if busy.exists() else None) == saved
    assert "in the meantime" in capsys.readouterr().err
    assert "data" in outputs_of(idle)["output"]
