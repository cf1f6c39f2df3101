import numpy as np
import pytest
from builders import edge_suite, share
from strategies import EVERY_OP, OP_NAMES

from opgauge import check
from opgauge.cases import patterns
from opgauge.cases.selection import Selection
from opgauge.cases.sketch import Sketch
from opgauge.judge.diagnosis import diagnosed
from opgauge.judge.judge import Judge
from opgauge.judge.verdict import verdict
from opgauge.planted.audit import first_catches, rejects
from opgauge.planted.bugs import BUGS, bugs_for
from opgauge.planted.controls import controls_for
from opgauge.planted.simulation import Simulation
from opgauge.reference.ops.registry import find


def bug(name):
    [found] = [each for each in BUGS if each.name == name]
    return found


def standard_normal(op, seed=0, **more):
    normal = patterns.normal()
    options = {"leading": (8,), "width": 4096, "data": normal, "seed": seed} | more
    case = Sketch(find(op), roles=dict.fromkeys(("scale", "bias", "gate"), normal), **options).case(
        ""
    )
    return Judge(case.call, case.make_inputs())


@pytest.mark.parametrize("op", EVERY_OP)
def test_the_edge_suite_catches_every_planted_bug(op):
    bugs = bugs_for(find(op))
    assert len(bugs) >= 8
    assert first_catches(bugs, edge_suite(op)).keys() == set(bugs)


@pytest.mark.parametrize("op", EVERY_OP)
def test_edge_cases_pass_every_control_and_reject_zeros(op):
    for case in share(edge_suite(op)):
        if case.call.is_empty or case.call.nbytes > 1 << 20:
            continue
        judge = Judge(case.call, case.make_inputs())
        for control in controls_for(find(op)):
            results = judge.judge(outputs := control.run(case.call, judge.inputs))
            assert verdict(results) == ("pass", ""), (case.name, control.name)
            assert not any(result.undecided for result in results), case.name
        zeros = {name: np.zeros_like(output) for name, output in outputs.items()}
        assert rejects(judge, zeros) or not any(e.value.any() for e in judge.expected().values())


def test_the_edge_suite_is_deterministic():
    first, second = edge_suite("GatedAdd"), Selection(op="GatedAdd", suites=["edge"]).load().cases
    assert [case.name for case in first] == [case.name for case in second]
    np.testing.assert_equal(first[300].make_inputs(), second[300].make_inputs())


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("op", EVERY_OP)
def test_on_one_normal_input_check_catches_whatever_torch_testing_does(op, seed):
    # Its groups hold two channels, and should be 4,096 long like the others' rows.
    judge = standard_normal(op, seed, width=2048 if op == "GroupNormalization" else 4096)
    call, inputs = judge.call, judge.inputs
    [(name, expected)] = judge.expected().items()
    for kernel in bugs_for(call.op):
        outputs = kernel.run(call, inputs)
        if not np.allclose(outputs[name], expected.value.astype("float32"), 1.3e-6, 1e-5):
            assert not check(op, inputs, outputs, call.attrs).ok, kernel.name
    for kernel in controls_for(call.op):
        assert check(op, inputs, kernel.run(call, inputs), call.attrs).ok, kernel.name


def test_a_missing_epsilon_is_inside_every_bound_and_still_caught():
    judge = standard_normal("LayerNormalization")
    [result] = judge.judge(bug("no epsilon").run(judge.call, judge.inputs))
    assert result.failed == ["bias"]
    assert "variance that is off by -" in result.bias


HARD_ON_SUMS = {
    "heavy tails": lambda canvas: np.exp(1.5 * canvas.normal()),
    "uniform": lambda canvas: canvas.random.random_sample((canvas.rows, canvas.width)),
    "alternating": lambda canvas: np.abs(canvas.normal()) * (-1) ** np.arange(canvas.width),
    "sorted": lambda canvas: np.sort(canvas.normal()),
    "identical rows": lambda canvas: canvas.normal()[[0] * canvas.rows],
    "offset": patterns.normal(offset=30),
    "spike": patterns.spike(0, 300),
}


@pytest.mark.parametrize("data", HARD_ON_SUMS)
@pytest.mark.parametrize("width", [1024, 8191])
@pytest.mark.parametrize(
    "op", ["LayerNormalization", "GatedRMSNorm", "ReduceSum", "MatMul", "Softmax"]
)
def test_the_bias_check_raises_no_false_alarm(op, width, data):
    judge = standard_normal(op, leading=(48,), width=width, data=HARD_ON_SUMS[data])
    for control in controls_for(find(op)):
        assert not rejects(judge, control.run(judge.call, judge.inputs)), control.name


def diagnosis(judge, outputs):
    return diagnosed(judge, outputs)[0].diagnosis


@pytest.mark.parametrize(
    ("op", "name", "shape", "line"),
    [
        ("BiasSplitGelu", "tanh GELU", (4, 64), "matches tanh GELU; this op uses erf"),
        ("LayerNormalization", "an n - 1 divisor", (4, 64), "the errors are everywhere"),
        ("LayerNormalization", "an n - 1 divisor", (4, 64), "matches an n - 1 divisor"),
        ("GatedAdd", "columns past the last whole vec4 left out", (4, 67), "in the last 3 columns"),
        ("GatedAdd", "a grid that stops at 65,535 rows", (70000, 2), "in rows from 65,535"),
        ("GatedAdd", "a grid that stops at 65,535 rows", (70000, 2), "never written"),
    ],
)
def test_a_failure_says_where_it_is_and_what_it_matches(op, name, shape, line):
    judge = standard_normal(op, leading=shape[:1], width=shape[1])
    assert line in "\n".join(diagnosis(judge, bug(name).run(judge.call, judge.inputs)))


@pytest.mark.parametrize("op", OP_NAMES)
def test_weak_evidence_names_no_bug(op):
    judge = standard_normal(op, leading=(6,), width=67)
    [(name, right)] = Simulation(judge.call, judge.inputs).run().items()
    noise = np.random.default_rng(0).standard_normal(right.shape, "float32")
    for wrong in (
        right + noise / 100,
        right * 1.37,
        right * 0,
        right * np.nan,
        right + (noise > 2.2),
    ):
        assert rejects(judge, {name: wrong})
        assert not any("matches" in line for line in diagnosis(judge, {name: wrong}))
