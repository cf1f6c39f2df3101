import json

import pytest
from builders import gated_add, write_fixture
from shaders import GATED_ADD_LAUNCH, gated_add_shader

METRICS = [
    {"type": "bandwidth", "value": "3 * numel(shapes.X) * dtypeBytes(args.dtype)"},
    {"type": "gflops", "value": "2 * numel(shapes.output)"},
]


@pytest.fixture
def bench(cli, tmp_path):
    def run(*args, metrics=METRICS):
        common = {"shape": (512, 1024), "vars": {"dtype": "float32"}}
        cases = [
            gated_add(
                "<main>", preset="smoke", bench={"primary": True, "metrics": metrics}, **common
            ),
            gated_add("other", preset="stress", **common),
        ]
        space = {"WORKGROUP_SIZE": [32, 64], "UNHEARD_OF": [1, 2]}
        write_fixture(tmp_path, "GatedAdd", *cases, name="bench.json", tunableSpace=space)
        done = cli("bench", ".", "--json", "out.json", "--html", "out.html", *args)
        if done.returncode != 2:
            done.report = json.loads((tmp_path / "out.json").read_bytes())
        return done

    return run


@pytest.mark.parametrize("backend", ["numpy", "wgpu", "browser"])
def test_figures_follow_from_the_time(bench, tmp_path, request, backend):
    if backend != "numpy":
        request.getfixturevalue(backend)
    done = bench("--backend", backend, "--primary")
    [result] = done.report["results"]
    assert result["method"] == ("wall clock" if backend == "numpy" else "timestamp queries")
    nanoseconds = 1000 * result["microseconds"]
    assert result["gigabytes_per_second"] == pytest.approx(12 * 2**19 / nanoseconds)
    assert result["gflops"] == pytest.approx(2**20 / nanoseconds)
    assert result["share_of_copy"] > 0
    software = "software" in done.report["devices"][backend]
    assert ("software adapter" in done.stdout) == bool(done.report["software"]) == software
    page = (tmp_path / "out.html").read_text("utf-8")
    assert "GatedAdd/&lt;main&gt;" in page
    assert f"{result['microseconds']:,.1f} us" in page
    assert f"IQR {result['spread']:.1%}" in page and f"IQR {result['spread']:.1%}" in done.stdout


def test_two_backends_get_a_ratio(bench, wgpu):
    done = bench("--backend", "numpy", "--backend", wgpu, "--primary")
    fast, slow = sorted(each["microseconds"] for each in done.report["results"])
    assert f"\nwgpu is {slow / fast:,.2f}x as " in done.stdout


def test_tuning_skips_what_the_kernel_ignores(bench, wgpu):
    results = bench("--backend", wgpu, "--preset", "stress", "--tune").report["results"]
    assert [each["tunables"].get("WORKGROUP_SIZE") for each in results] == [None, 32, 64]
    [best] = [each["microseconds"] for each in results if each["best"]]
    assert best == min(each["microseconds"] for each in results)


def test_a_wrong_kernel_gets_no_time(bench, tmp_path, wgpu):
    (tmp_path / "launch.toml").write_text(GATED_ADD_LAUNCH)
    (tmp_path / "kernel.wgsl").write_text(gated_add_shader())
    assert bench("--kernel", "launch.toml", "--primary").report["results"][0]["microseconds"] > 0
    (tmp_path / "kernel.wgsl").write_text(gated_add_shader().replace("x[i] +", "x[i] -"))
    done = bench("--kernel", "launch.toml", "--primary")
    [result] = done.report["results"]
    assert (done.returncode, result["status"], result["microseconds"]) == (1, "fail", None)


def test_a_bad_metric_is_named(bench):
    done = bench(metrics=[{"type": "bandwidth", "value": "args.rows"}])
    assert done.returncode == 2
    assert "case '<main>': bench.metrics[0].value: in 'args.rows': unknown var" in done.stderr
