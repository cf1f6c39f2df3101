from pathlib import Path

import pytest
from builders import gated_add, layer_norm, literal, write_fixture

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(verify, tmp_path):
    def run(source, *args, op="GatedAdd", cases=None):
        (tmp_path / "mine.py").write_text(f"import numpy as np\n{source}")
        write_fixture(tmp_path, op, *(cases or [gated_add()]))
        done = verify("test.json", "--backend", "mine.py:kernel", *args)
        done.result = next(iter(done.results.values()), None)
        return done

    return run


def test_the_numpy_example(verify):
    done = verify("--backend", f"{EXAMPLES}/numpy_kernel.py:gated_add", "--op=GatedAdd", "-kwidth")
    assert set(done.statuses.values()) == {"pass"}


def test_the_calling_convention(run):
    source = """
def kernel(*inputs, epsilon):
    x, scale = inputs
    assert epsilon == float(np.float32(1e-5))
    inv = 1 / np.sqrt(x.var(-1, keepdims=True) + epsilon)
    return (x - x.mean(-1, keepdims=True)) * inv * scale, None, inv
"""
    case = layer_norm(outputs={"mean": {}, "invStdDev": {}})
    result = run(source, op="LayerNormalization", cases=[case]).result
    assert (result["status"], result["unchecked"]) == ("pass", ["Mean"])
    assert [output["name"] for output in result["outputs"]] == ["Y", "InvStdDev"]


OVERRUN = "np.lib.stride_tricks.as_strided(out, (7,), (4,))[:] = 0"


@pytest.mark.parametrize(
    ("extra", "body", "status", "reason"),
    [
        ("", "raise NotImplementedError('too narrow')", "inapplicable", "too narrow"),
        ("", "return (x + y * g).astype('float64')", "fail", "wrong dtype"),
        ("", "return (x + y * g).T", "fail", "wrong shape"),
        ("", "pass", "fail", "missing output"),
        ("", "x += y * g; return x", "pass", ""),
        ("", "x += y * g; return x.copy()", "fail", "input modified"),
        (", out", "np.add(x, y * g, out=out)", "pass", ""),
        (", out", "out[0] = (x + y * g)[0]", "fail", "unwritten output: 3 of 6"),
        (", out", "out += x + y * g", "fail", "stale memory read"),
        (", out", OVERRUN, "fail", "write past the end of output: bytes 0 to 3"),
    ],
)
def test_what_a_kernel_can_do(run, extra, body, status, reason):
    result = run(f"def kernel(x, y, g{extra}):\n    {body}").result
    assert result["status"] == status
    assert reason in result["reason"]


@pytest.mark.parametrize(("error", "status"), [("np.spacing(sum)", "pass"), ("1", "fail")])
def test_a_second_run_is_judged_and_a_difference_reported(run, error, status):
    source = f"""
runs = []
def kernel(x, y, g):
    runs.append(sum := x + y * g)
    return sum + {error} if len(runs) == 2 else sum
"""
    inputs = {"X": literal([1]), "Y": literal([2]), "gate": literal([1])}
    result = run(source, cases=[{"name": "case", "inputs": inputs}]).result
    assert result["status"] == status
    assert "not deterministic" in result["notes"][0]


def test_when_limits_the_shapes(run):
    cases = [gated_add("odd", (2, 3)), gated_add("even", (2, 4))]
    done = run("kernel = lambda x, y, g: x + y * g", "--when", "shapes.X[-1] % 4 == 0", cases=cases)
    assert done.statuses == {"odd": "inapplicable", "even": "pass"}


def test_a_half_precision_kernel_needs_accumulate(run):
    source = """
def kernel(x, scale):
    mean = np.cumsum(x, -1)[:, -1:] / x.shape[-1]
    return (x - mean) / np.sqrt(np.cumsum((x - mean) ** 2, -1)[:, -1:] / x.shape[-1]) * scale
"""
    options = {"op": "LayerNormalization", "cases": [layer_norm(shape=(64, 96), dtype="float16")]}
    assert run(source, **options).result["status"] == "fail"
    assert run(source, "--accumulate", "float16", **options).result["status"] == "pass"
    doubled = source.replace("* scale", "* scale * 2")
    assert run(doubled, "--accumulate", "float16", **options).result["status"] == "fail"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--backend", "absent.py:f", "--op", "GatedAdd"], "absent.py: no such file"),
        (["--backend", "json:lods", "--op", "GatedAdd"], "did you mean 'loads'"),
        (["--backend", "json:loads"], "name it with --op"),
        (["--backend", "json:loads", "--op", "GatedAdd", "--arrays", "troch"], "mean 'torch'"),
        (["--backend", "numpy", "--arrays", "torch"], "--arrays needs a Python kernel"),
        (["--when", "shaeps.X"], "did you mean 'shapes'"),
    ],
)
def test_bad_usage(verify, args, message):
    done = verify(*args)
    assert done.returncode == 2
    assert message in done.stderr
