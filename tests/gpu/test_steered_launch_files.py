from pathlib import Path

import pytest

KERNELS = Path(__file__).parent / "hidden_bugs"


@pytest.mark.parametrize(
    ("kernel", "text", "reason"),
    [
        ("tanh_gelu", "gate_tails", ""),
        ("tanh_gelu", "width_257", "unwritten output"),
        ("many_batches", "big_batch", "past the limit of 65,535 workgroups"),
        ("partial_subgroup", "K72", ""),
    ],
)
def test_a_bug_inside_a_launch_files_limits_is_found(verify, wgpu, kernel, text, reason):
    done = verify("--kernel", KERNELS / kernel / "launch.toml", "-k", text, "-x")
    *_, last = done.results.values()
    if "subgroups" in last["reason"] and last["status"] == "inapplicable":
        pytest.skip("the adapter has no subgroups")
    assert done.returncode == 1
    assert reason in last["reason"]
