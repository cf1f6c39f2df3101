import json
import shlex
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from builders import literal, normal, write_fixture

from opgauge import check

ROOT = Path(__file__).parents[2]
GEMMA = ["--plugin", ROOT / "examples/gemma_rms_norm.py"]
KERNELS = """
import numpy as np

def plain(x, weight, *, epsilon, offset=0):
    wide = x.astype("float32")
    scaled = wide / np.sqrt(np.mean(wide * wide, -1, keepdims=True) + epsilon)
    return (scaled * (offset + weight.astype("float32"))).astype(x.dtype)

def gemma(x, weight, *, epsilon):
    return plain(x, weight, epsilon=epsilon, offset=1)

def attention(q, k, v, causal=True):
    q, k, v, dtype = *(each.astype("float32") for each in (q, k, v)), q.dtype
    scores = q @ k.swapaxes(-1, -2) / np.float32(q.shape[-1] ** 0.5)
    scores = np.where(np.tri(*scores.shape[-2:], dtype=bool) | (not causal), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True) @ v).astype(dtype)

def unmasked(q, k, v):
    return attention(q, k, v, causal=False)
"""


@pytest.mark.parametrize(
    ("file", "op", "right", "wrong"),
    [
        ("gemma_rms_norm", "GemmaRMSNorm", "gemma", "plain"),
        ("causal_attention", "CausalAttention", "attention", "unmasked"),
    ],
)
def test_a_plugins_op_gets_edge_cases_and_fuzzing(cli, verify, tmp_path, file, op, right, wrong):
    (tmp_path / "mine.py").write_text(KERNELS)
    args = ["--plugin", ROOT / f"examples/{file}.py", "--op", op, "--backend"]
    passing = verify(*args, f"mine.py:{right}", "-k", "width")
    assert set(passing.statuses.values()) == {"pass"}
    assert cli("fuzz", *args, f"mine.py:{right}", "--count", 50).returncode == 0
    *_, failure = verify(*args, f"mine.py:{wrong}", "-x", "-k", "width").results.values()
    assert cli(*shlex.split(failure["replay"])).returncode == 1


def test_and_regen_and_explain(cli, tmp_path):
    case = {
        "name": "a",
        "attrs": {"epsilon": 0},
        "inputs": {"X": literal([2, -2]), "weight": literal([1, 2])},
    }
    path = write_fixture(tmp_path, "GemmaRMSNorm", case)
    cli("regen", path, *GEMMA)
    assert json.loads(path.read_text())["cases"][0]["outputs"]["Y"]["data"]["values"] == [2, -3]
    assert (
        "Y = X * rsqrt(mean(X^2) + epsilon) * (1 + weight)"
        in cli("explain", "GemmaRMSNorm", *GEMMA).stdout
    )


@pytest.mark.apart
def test_an_op_from_an_entry_point(cli, tmp_path):
    (tmp_path / "gemma.py").write_text(GEMMA[1].read_text())
    (info := tmp_path / "gemma-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: gemma\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[opgauge.ops]\ngemma = gemma\n")
    assert "example.GemmaRMSNorm" in cli("explain").stdout


def test_a_broken_plugin_is_named_with_its_line(cli, tmp_path):
    (tmp_path / "broken.py").write_text("\noops")
    done = cli("verify", "--plugin", "broken.py")
    assert (done.returncode, done.stderr[:29]) == (2, "error: broken.py:2: NameError")


def test_bfloat16_arrays():
    x = normal(4, 64).astype(ml_dtypes.bfloat16)
    right = np.tanh(x.astype("float32"))
    assert check("Tanh", x, right.astype(x.dtype)).ok
    assert not check("Tanh", x, (right * 1.02).astype(x.dtype)).ok
