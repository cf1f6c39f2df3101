import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from builders import literal, make_case, tensor, write_fixture
from safetensors import deserialize
from safetensors.numpy import save_file

from opgauge.backends.python.arrays import ArrayKind, to_numpy
from opgauge.cases.case import fill
from opgauge.spec.dtypes import DTYPES
from opgauge.spec.errors import InvalidInput
from opgauge.spec.generators import Cycle

OPS = Path(__file__).parents[1] / "typed_ops.py"
BIG = 2**53 + 1
# Each ends on an answer that equals the first poison, if the type has one that could.
CASES = {
    "Keep": (
        {"X": literal([[1, -1, 2]]), "mask": literal([[False, True, True]], "bool")},
        np.array([[False, False, True]]),
    ),
    "Square": ({"X": literal([[-128, 127, 3]], "int8")}, np.int32([[16384, 16129, 9]])),
    "Next": (
        {"X": literal([[str(BIG + 1), str(-(2**63)), str(0x7FC57FC57FC57FC4)]], "int64")},
        np.int64([[BIG + 2, 1 - 2**63, 0x7FC57FC57FC57FC5]]),
    ),
    "Copy": ({"X": literal([[0x42], [-5], [0x7F]], "int8")}, np.int8([[0x42], [-5], [0x7F]])),
    "Quantize": (
        {"X": literal([[0.3, -100, 2.5]])},
        np.array([[0.3125, -96, 2.5]], "float8_e4m3fn"),
    ),
    "Widen": ({"X": literal([[0.3, -100, 3]], "float8_e5m2")}, np.float32([[0.3125, -96, 3]])),
    "Largest": ({"X": literal([[1, 5, 2], [9, 0, 3]])}, np.int64([[1], [0]])),
}


@pytest.fixture
def fixtures(tmp_path):
    for op, (inputs, _) in CASES.items():
        write_fixture(tmp_path / "typed" / op, f"test.{op}", {"name": op, "inputs": inputs})
    return ["typed", "--plugin", OPS]


TESTS = """
import numpy as np, pytest, opgauge
from opgauge.backends.python.arrays import ArrayKind, to_numpy
from typed_ops import all_but_the_last, right

@pytest.mark.opgauge(paths="typed")
def test_kernels(opgauge_case):
    opgauge_case.verify(right, arrays=ARRAYS)
    with pytest.raises(pytest.fail.Exception, match="unwritten output: 1 of"):
        opgauge_case.verify(all_but_the_last, arrays=ARRAYS)

    case, convert = opgauge_case.case, ArrayKind.parse(ARRAYS).convert
    inputs = [convert(each) for each in case.make_inputs().values()]
    assert opgauge.check(case.op_id, inputs, output := right(*inputs)).ok
    assert not opgauge.check(case.op_id, inputs, convert(np.flip(to_numpy(output)).copy())).ok
"""


def test_the_pytest_plugin_and_check(tmp_path, fixtures, arrays):
    (tmp_path / "typed_ops.py").write_text(OPS.read_text())
    (tmp_path / "test_mine.py").write_text(f"ARRAYS = {arrays!r}\n{TESTS}")
    command = [sys.executable, "-m", "pytest", "-q"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert f"\n{len(CASES)} passed" in done.stdout, done.stdout


def test_a_mismatch_is_told_in_whole_numbers(cli, verify, fixtures):
    done = verify(*fixtures, "--op", "Next", "--backend", f"{OPS}:through_float64")
    assert f"got {BIG + 3}, wanted {BIG + 2}," in done.stdout
    assert done.results["Next"]["outputs"][0]["worst"]["wanted"] == BIG + 2
    assert cli("report", "report.json", "-o", "page.html").returncode == 0


def test_a_large_output_cannot_pass_on_poison_that_is_the_answer(verify, tmp_path):
    x = tensor((2049, 2049), "int8", data={"kind": "constant", "value": 0x7F})
    write_fixture(tmp_path, "test.Copy", {"name": "a", "inputs": {"X": x}})
    args = ["test.json", "--plugin", OPS, "--backend"]
    assert verify(*args, f"{OPS}:right").statuses == {"a": "pass"}
    reason = verify(*args, f"{OPS}:all_but_the_last").results["a"]["reason"]
    assert "1 of 4,198,401 elements of Y were never written, from index [2048, 2048]" in reason


def test_regen_and_explain(cli, tmp_path, fixtures):
    assert cli("regen", *fixtures).returncode == 0
    written = {
        op: json.loads((tmp_path / "typed" / op / "test.json").read_text())["cases"][0]["outputs"]
        for op in CASES
    }
    spelt = {op: json.dumps(each["Y"]["data"]["values"]) for op, each in written.items()}
    assert spelt["Keep"] == "[false, false, true]"
    assert spelt["Square"] == "[16384, 16129, 9]"
    assert spelt["Next"] == f'["{BIG + 2}", "{1 - 2**63}", "{0x7FC57FC57FC57FC5}"]'
    assert spelt["Quantize"] == "[0.3, -100.0, 2.5]"
    assert cli("regen", "--check", *fixtures).returncode == 0
    assert cli("verify", *fixtures, "--op", "Next", "--backend", f"{OPS}:right").returncode == 0
    for op, value in {"Next": BIG + 2, "Keep": False, "Quantize": 0.3125, "Largest": 1}.items():
        shown = cli("explain", op, *fixtures, "--case", op).stdout
        assert f"in {CASES[op][1].dtype}    {value}\n" in shown


def test_export_and_stored_outputs(cli, verify, tmp_path, fixtures):
    assert cli("export", *fixtures, "-o", "cases").returncode == 0
    exported = dict(deserialize((tmp_path / "cases/test.Next/Next.safetensors").read_bytes()))
    assert exported["expected.Y"]["data"] == CASES["Next"][1].tobytes()
    exported = dict(deserialize((tmp_path / "cases/test.Widen/Widen.safetensors").read_bytes()))
    assert exported["input.X"]["dtype"] == "F8_E5M2"
    for status, change in (("pass", np.copy), ("fail", np.flip)):
        for op, (_, output) in CASES.items():
            (folder := tmp_path / status / f"test.{op}").mkdir(parents=True)
            save_file({"Y": change(output).copy()}, folder / f"{op}.safetensors")
        assert verify(*fixtures, "--outputs", status).statuses == dict.fromkeys(CASES, status)


@pytest.mark.parametrize(
    ("dtype", "data", "message"),
    [
        ("int32", {"kind": "cycle", "values": [1, 2.5]}, "whole numbers .* not 2.5"),
        ("int32", {"kind": "constant", "value": 2**31}, "to 2147483647, not 2147483648"),
        ("uint32", {"kind": "cycle", "values": [-1]}, "from 0 to 4294967295, not -1"),
        ("int64", {"kind": "cycle", "values": [str(2**63)]}, f"not {2**63}"),
        ("int64", {"kind": "cycle", "values": ["NaN"]}, "not nan"),
        ("int64", {"kind": "cycle", "values": [1e18]}, "may have been rounded"),
        ("int64", {"kind": "negativeInfinity"}, "not -inf"),
        ("uint32", {"kind": "linspace", "start": -3, "end": 1}, "not -3"),
    ],
)
def test_values_that_an_integer_tensor_cannot_hold(dtype, data, message):
    inputs = {"X": tensor((1, 1, 2, 4)), "cos_cache": tensor((3, 2)), "sin_cache": tensor((3, 2))}
    with pytest.raises(InvalidInput, match=f"inputs.position_ids: data.*{message}"):
        make_case("RotaryEmbedding", inputs | {"position_ids": tensor((1, 2), dtype, data=data)})


def test_an_8_bit_float_is_rounded_once():
    # float32 would take this for the tie between 1 and 1.125, and then round it to even.
    fill(rounded := np.empty(1, "float8_e4m3fn"), Cycle(np.array([1.0625 + 1e-12])))
    assert rounded[0] == 1.125


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_reaches_pytorch_and_comes_back(torch, dtype):
    array = np.array([0, 1, 3]).astype(dtype)
    moved = ArrayKind.parse("torch").convert(array)
    assert (moved.dtype, moved.float().tolist()) == (getattr(torch, dtype), array.tolist())
    assert (to_numpy(moved).dtype, to_numpy(moved).tobytes()) == (array.dtype, array.tobytes())
