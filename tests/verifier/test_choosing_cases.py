"""No option drops cases without a word, and each case that runs can be named again."""

import pytest

from opgauge.cases import suites
from opgauge.cases.selection import Selection
from opgauge.cases.steering import Steering
from opgauge.cases.suites import Suites
from opgauge.reference.ops.registry import every_op, find

TANH = ["--backend=numpy", "--op=Tanh"]


def test_each_case_option_counts(verify):
    names = ["edge_width_6_f32", "edge_mix_rows2_width9_f16"]
    assert list(verify(*TANH, *(f"--case={name}" for name in names)).results) == names
    done = verify(*TANH, "--case=edge_width_6_f32", "--case=misspelt")
    assert (done.returncode, done.stderr) == (2, "error: no case matches --case misspelt\n")


@pytest.mark.parametrize("text", ["softmax/", "Softmax/edge_width_6"])
def test_text_with_a_slash_generates_cases_only_for_the_ops_that_end_so(text):
    ops = {part.op_id for part in Selection(text=text, suites=["edge"]).parts()}
    assert "ai.onnx.Softmax" in ops
    assert ops == {op.id for op in every_op() if op.id.endswith("Softmax")}


@pytest.mark.parametrize(
    ("command", "option"),
    [
        *(("verify", each) for each in ("--op", "-k", "--when", "--kernel", "--adapter")),
        ("bench", "--op"),
        ("explain", "--case"),
        ("fuzz", "--backend"),
    ],
)
def test_a_second_choice_does_not_replace_the_first(cli, command, option):
    done = cli(command, option, "Tanh", option, "Add")
    assert done.returncode == 2 and f"{option} may be given only once" in done.stderr


def test_a_generated_case_past_the_size_limit_is_left_out_unless_it_was_named(verify):
    done = verify(*TANH, "-k", "edge_width_6", "--max-size=1KiB")
    assert done.returncode == 0 and "past --max-size" in done.stdout
    assert done.statuses["edge_width_6_f32"] == "pass"
    assert done.statuses["edge_width_64_f32"] == "inapplicable"
    done = verify(*TANH, "--case=edge_width_64_f32", "--max-size=1KiB")
    assert done.returncode == 2 and "past the limit of 1,024" in done.stderr


def test_forms_that_lack_a_dimension_are_named():
    def warnings(dim):
        steering = Steering.parse(dims=[dim])
        return Selection(op="MatMul", text="edge_width_6_", steering=steering).load().warnings

    assert warnings("batch=2") == ["--dim leaves out these forms of MatMul: vectors"]
    assert warnings("K=6") == []


def test_bench_refuses_the_sanitizer_before_it_reads_a_case(cli):
    done = cli("bench", "missing.json", "--backend=wgpu", "--backend=sanitizer")
    assert done.returncode == 2 and "the sanitizer is an interpreter" in done.stderr


def test_a_directed_case_that_is_partly_undecided_is_found_by_its_name():
    of_op = Suites(find("InstanceNormalization"), Steering())
    [case] = of_op.directed("edge", "edge_constant_rows_f32".__eq__)
    assert of_op.named("edge", case.name).call == case.call


def test_the_sanitizers_own_cases_are_found_by_their_names(monkeypatch):
    monkeypatch.setattr(suites, "can_decide", lambda point, wholly=True: point.shapes["X"][-1] < 65)
    of_op = Suites(find("Softmax"), Steering())
    cases = list(of_op.around([64]))
    assert cases and all(of_op.named("edge", case.name) for case in cases)


def test_a_limit_in_a_condition_is_reached_but_not_paired_with_everything():
    def at_the_limit(when):
        cases = Suites(find("Tanh"), Steering.parse(["float32"], when=when)).covering()
        return sum(case.call.inputs["X"].shape[-1] == 20_000 for case in cases)

    assert at_the_limit("shapes.X[-1] <= 20000") == 1
    assert at_the_limit("shapes.X[-1] >= 20000") > 10
