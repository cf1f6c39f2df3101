"""Every word in every arithmetic, whole and by regions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from words import WORDS, inputs_of, traced

from opgauge.judge.compare import against_bound
from opgauge.reference.ir.evaluation import Evaluation, evaluate
from opgauge.reference.ir.primitive import Primitive
from opgauge.reference.ir.regions import Picks, cut, whole
from opgauge.reference.numerics.bounded import Bounded
from opgauge.reference.numerics.exact import Exact
from opgauge.reference.numerics.member import Facts, Member
from opgauge.reference.numerics.plain import Plain
from opgauge.reference.numerics.profiles import PORTABLE, STRICT
from opgauge.spec.arrays import namespace

pytestmark = [pytest.mark.filterwarnings("ignore::RuntimeWarning")]
every_word = pytest.mark.parametrize("word", WORDS)


def setting(word):
    formula, real = WORDS[word]
    inputs = inputs_of(formula)
    return traced(formula, inputs), inputs, real


def expected(graph, inputs, arithmetic, tile=None):
    ball = evaluate(graph, arithmetic, inputs, tile)["out"]
    return arithmetic.store(ball, graph.steps[-1].dtype)


@every_word
def test_it_means_what_numpy_means(word):
    graph, inputs, real = setting(word)
    wanted = real(*(a.astype("float64") if a.dtype.kind == "f" else a for a in inputs.values()))
    assert graph.shape_of("out") == wanted.shape
    assert graph.steps[-1].dtype == ("float32" if wanted.dtype.kind == "f" else wanted.dtype)
    for value in (
        expected(graph, inputs, Bounded(PORTABLE)).value,
        evaluate(graph, Plain(), inputs)["out"],
        evaluate(graph, Exact(), inputs)["out"],
    ):
        np.testing.assert_allclose(value.astype(float), wanted, 1e-12, 1e-14)


@every_word
@pytest.mark.parametrize("profile", [PORTABLE, STRICT], ids=lambda each: each.name)
def test_numpy_in_float32_passes_and_a_spoilt_result_fails(word, profile):
    graph, inputs, real = setting(word)
    got, reference = real(*inputs.values()), expected(graph, inputs, Bounded(profile))
    is_float, dtype = got.dtype.kind == "f", graph.steps[-1].dtype
    comparison = against_bound(
        np.array(got, float if is_float else None, ndmin=1), reference, dtype
    )
    assert comparison.all_decided and not comparison.fails
    spoilt = got.astype(float) * 1.01 + 0.003 if is_float else got ^ np.ones_like(got)
    wrong = against_bound(np.array(spoilt, ndmin=1), reference, dtype).excess > 1
    assert wrong.sum() >= 0.75 * wrong.size


def members(graph, inputs, count):
    facts = Facts(Bounded(PORTABLE, namespace(next(iter(inputs.values())))), narrow=False)
    parts = [(graph.outputs["out"], whole(graph.shape_of("out")))]
    indices = Evaluation(graph, Plain.beside(inputs), inputs)
    tasks = Evaluation(graph, indices.arithmetic, inputs, indices).plan(parts)
    runs = (Evaluation(graph, Member(facts, n), inputs) for n in (None, *range(count)))
    return [np.asarray(each.perform(tasks, parts)[0], float) for each in runs]


@every_word
def test_members_lie_around_the_value_about_as_far_as_numpy_in_float32_does(word):
    graph, inputs, real = setting(word)
    reference, (centre, *others) = (
        expected(graph, inputs, Bounded(PORTABLE)),
        members(graph, inputs, 16),
    )
    np.testing.assert_allclose(centre, reference.value.astype(float), 1e-6, 1e-14)
    spread = np.sqrt(np.mean(np.square(np.array(others) - centre), 0))
    assert np.all(np.abs(real(*inputs.values()) - centre) <= 14 * spread + 1e-7 * np.abs(centre))
    assert np.all(spread <= 2 * reference.bound + 2e-7 * np.abs(centre))


def spans(extent):
    ranges = st.slices(extent).map(lambda part: range(extent)[part]).filter(len)
    return ranges | st.lists(st.integers(0, extent - 1), min_size=1, max_size=4).map(Picks)


@every_word
@settings(max_examples=15)
@given(data=st.data())
def test_any_region_can_be_evaluated_alone(word, data):
    graph, inputs, _ = setting(word)
    region = tuple(data.draw(spans(n)) if n else range(0) for n in graph.shape_of("out"))
    entire, part = (expected(graph, inputs, Bounded(PORTABLE), t) for t in (None, {"out": region}))
    np.testing.assert_allclose(part.value, cut(entire.value, region), 1e-12, 1e-14, strict=True)
    np.testing.assert_allclose(part.bound, cut(entire.bound, region), 1e-6, 1e-14, strict=True)


@every_word
def test_the_same_rules_run_in_pytorch(word, torch):
    graph, inputs, _ = setting(word)
    tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
    ours = expected(graph, inputs, Bounded(PORTABLE))
    theirs = expected(graph, tensors, Bounded(PORTABLE, xp=namespace(next(iter(tensors.values())))))
    np.testing.assert_allclose(theirs.value.numpy(), ours.value, 1e-12, 1e-14, strict=True)
    np.testing.assert_allclose(theirs.bound.numpy(), ours.bound, 1e-6, 1e-14, strict=True)
    np.testing.assert_allclose(members(graph, tensors, 2), members(graph, inputs, 2), 1e-3, 1e-3)


def test_a_primitive_that_lacks_a_rule_cannot_be_made():
    class Incomplete(Primitive):
        infer = needs = compute = bound = noise = undecided = None

    with pytest.raises(TypeError, match="exact"):
        Incomplete()
