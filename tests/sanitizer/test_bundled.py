"""The bundled kernels in the sanitizer. benchmarks/bundled_routes.py and barriers.py do more."""

from dataclasses import replace

import pytest
from tiled_cases import ROUTES, attention, gemm
from traced import (
    BARRIERS,
    GPU,
    LARGE,
    PLAIN_GPU,
    PLAIN_SOFTWARE,
    SOFTWARE,
    Trial,
    barriers_in,
)

from opgauge.backends.wgsl.kernels.ops import PLANNERS
from opgauge.backends.wgsl.kernels.tiled import TILED
from opgauge.cases.sketch import Sketch
from opgauge.reference.ops.registry import find

IN_TURN = (LARGE, PLAIN_SOFTWARE, GPU, PLAIN_GPU, SOFTWARE)
FAMILIES = [op for op in PLANNERS if op not in TILED]


def rows(op, leading, width, dtype="float32", attrs=None, **tunables):
    case = Sketch(find(op), dtype, leading, width, attrs=attrs or {}).case()
    return replace(case, call=replace(case.call, tunables=tunables))


def route(name):
    return ROUTES[name][0]()


def clean_result(case, target):
    trial = Trial(case, target)
    result = trial.run()
    assert (result.status, trial.findings_in(result)) == ("pass", []), result.reason
    return result


@pytest.mark.parametrize("op", FAMILIES)
def test_each_op_passes_with_no_finding(op):
    turn = FAMILIES.index(op)
    clean_result(rows(op, (3,), (68, 66, 70)[turn % 3]), IN_TURN[turn % len(IN_TURN)])


@pytest.mark.parametrize("name", ROUTES)
def test_each_tiled_route_passes_with_no_finding(name):
    clean_result(route(name), IN_TURN[list(ROUTES).index(name) % len(IN_TURN)])


@pytest.mark.parametrize(
    ("name", "target", "mark"),
    [
        ("whole steps", LARGE, "if k < end"),
        ("turned steps", LARGE, "if k < end"),
        ("wide tiles", LARGE, "WORKGROUP_SIZE = 128u"),
        ("split terms", GPU, "fn keep"),
        ("conv by whole quads", LARGE, "vec4(column)"),
        ("depthwise by whole quads", LARGE, "turn * 9u + 8u"),
        ("decode of one head", GPU, "ROWS = 1u"),
        ("decode of two heads", GPU, "ROWS = 2u"),
    ],
)
def test_the_routes_of_hardware_pass_with_no_finding(name, target, mark):
    assert mark in target.plan(route(name).call).passes[0].source
    clean_result(route(name), target)


@pytest.mark.parametrize(
    ("case", "target", "passes"),
    [
        (lambda: rows("LayerNormalization", (2,), 2100, "float16", WORKGROUP_SIZE=16), GPU, 3),
        (lambda: rows("RMSNormalization", (3,), 201, "float16", WORKGROUP_SIZE=24), GPU, 1),
        (lambda: rows("Softmax", (1,), 9001), GPU, 1),
        (lambda: rows("ReduceMax", (1,), 16401), SOFTWARE, 3),
        (lambda: rows("ReduceSum", (2100,), 36, attrs={"axes": [0]}), LARGE, 3),
    ],
    ids=["split", "partial subgroups", "wide team", "split in software", "by column"],
)
def test_teams_are_right_at_each_subgroup_size(case, target, passes):
    assert len(target.plan(case().call).passes) == passes
    result = clean_result(case(), target)
    # Twice at the usual size, and once at each of the other five.
    assert len(result.inspections) == (7 if result.inspections[0].uses_subgroups else 2)


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "target"), [(4031, 6370, 5267, PLAIN_GPU), (3622, 6396, 5246, GPU)]
)
def test_a_product_whose_tensors_can_be_bound_has_scratch_that_can(rows, depth, columns, target):
    call = gemm((rows, depth), (depth, columns), (columns,)).call
    sizes = call.tensor_bytes | target.plan(call).scratch
    assert max(sizes.values()) <= target.device.largest_binding


def test_a_half_that_shares_its_word_is_stored_without_a_race():
    clean_result(rows("Relu", (3,), 67, "float16"), PLAIN_GPU)


SHOWN_BY = {
    "decode.wgsl": lambda: route("nothing to append"),
    "matmul.wgsl": lambda: gemm((5, 20), (20, 6), (6,)),
    "merge_chunks.wgsl": lambda: route("split decode in place"),
    "nbits_vector.wgsl": lambda: route("4-bit vector"),
    "positioned.wgsl": lambda: route("rotary, normed and packed"),
    "prefill.wgsl": lambda: attention((1, 1, 18, 20), (1, 1, 18, 20), (1, 1, 18, 4)),
    "team.wgsl": lambda: rows("LayerNormalization", (2,), 260),
    "transpose.wgsl": lambda: route("tiles of pairs"),
}


@pytest.mark.parametrize("barrier", BARRIERS)
def test_deleting_a_barrier_gives_a_race(barrier):
    trial = Trial(SHOWN_BY[barrier.partition(":")[0]](), PLAIN_SOFTWARE)
    step, line = next(
        (step, line)
        for step in trial.plan.passes
        for line, place in barriers_in(step)
        if place == barrier
    )
    assert trial.without_barrier(step.source, line) == "found"


def test_deleting_a_barrier_that_orders_nothing_gives_none():
    """With one sum, no earlier one can still be being read."""
    trial = Trial(rows("ReduceSum", (2,), 260), PLAIN_SOFTWARE)
    [step] = trial.plan.passes
    outcomes = [trial.without_barrier(step.source, line) for line, _ in barriers_in(step)]
    assert outcomes == ["missed", "found", "found"]
