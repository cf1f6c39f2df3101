"""The `pattern` line: what tells a group of failures from the cases that pass."""

from itertools import product
from random import Random

import pytest

from opgauge.reports.causes import group_failures
from opgauge.results import OutputResult, Result

WIDTHS = (1, 3, 4, 17, 24, 64, 128, 130, 256, 1031)
CALLS = [
    {
        "dtype": dtype,
        "attrs": {"axis": axis, "mode": mode, "pads": [1, 2]},
        "shapes": {"X": [rows, width], "W": [width]} | ({"B": [width]} if has_bias else {}),
    }
    for dtype, axis, mode, rows, width, has_bias in product(
        ("float32", "float16"), (-1, 0), ("a", "b"), (2, 9), WIDTHS, (False, True)
    )
]


def patterns(fails, calls=CALLS, others=()):
    outputs = [OutputResult(name="Y", elements=1)]
    results = [
        Result(
            op="Op",
            case="c",
            backend="b",
            status="fail" if fails(call) else "pass",
            outputs=outputs,
            **call,
        )
        for call in calls
    ]
    return [group.pattern for group in group_failures([*results, *others])]


def width(call):
    return call["shapes"]["X"][-1]


@pytest.mark.parametrize(
    ("fails", "condition"),
    [
        (lambda call: width(call) > 128, "shapes.X[-1] > 128"),
        (lambda call: width(call) < 20, "shapes.X[-1] < 24"),
        (lambda call: width(call) % 4, "shapes.X[-1] % 4 != 0"),
        (lambda call: call["shapes"]["X"][0] == 9, "shapes.X[-2] == 9"),
        (lambda call: call["dtype"] == "float16", "dtype == 'float16'"),
        (lambda call: call["attrs"]["axis"] == 0, "attrs.axis == 0"),
        (lambda call: call["attrs"]["mode"] == "b", "attrs.mode == 'b'"),
        (lambda call: "B" in call["shapes"], "has(B)"),
        (lambda call: "B" not in call["shapes"], "not has(B)"),
    ],
)
def test_the_condition_is_found(fails, condition):
    passes = sum(not fails(call) for call in CALLS)
    assert patterns(fails) == [
        f"{condition} in all of these, and in none of the {passes} that pass"
    ]


def test_exceptions_are_counted():
    assert patterns(lambda call: (width(call) > 128) != (call in (CALLS[0], CALLS[-1]))) == [
        "shapes.X[-1] > 128 in 95 of these, and in 1 of the 224 that pass"
    ]
    assert patterns(lambda call: ("B" in call["shapes"]) != (call in (CALLS[0], CALLS[-1]))) == [
        "has(B) in 159 of these, and in 1 of the 160 that pass"
    ]


def test_a_broadcast_of_any_operand_is_found():
    def call(n, **others):
        return {"shapes": {"X": [5, n], "W": [n], "B": [n]} | others}

    plain = [call(n) for n in range(2, 22)]
    broadcast = [call(n, **{name: [1]}) for n in range(2, 12) for name in "WB"]
    [pattern] = patterns(lambda each: each in broadcast, plain + broadcast)
    assert pattern.startswith("an input after X has a shape other than shapes.X[-1:] in all ")


@pytest.mark.parametrize("share", [0.01, 0.03, 0.5, 0.97, 1])
def test_failures_drawn_by_lot_have_no_pattern(share):
    random = Random(0)
    assert not any(p for _ in range(20) for p in patterns(lambda _: random.random() < share))


def test_only_passes_of_the_same_op_and_backend_count():
    outputs = [OutputResult(name="Y", elements=1)]
    others = [
        Result(op=op, case="c", backend=backend, status=status, outputs=outputs, **call)
        for op, backend, status in [("Op", "c", "pass"), ("P", "b", "pass"), ("Op", "b", "skip")]
        for call in CALLS
    ]
    [pattern] = patterns(lambda call: width(call) > 128, others=others)
    assert pattern.endswith("none of the 224 that pass")
