"""The page of results in a browser: its causes, filters, keyboard and narrow layout."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from builders import gated_add, write_fixture
from runs import bench_of, result, run_of, spoilt, timed, write_page

from opgauge.backends.inspection import Finding, ShaderFile
from opgauge.results import Sanitized

HOSTILE = "</script><!--<script>document.title = 'taken'</script><img src=x>{{ 1 + 1 }}"
REPLAY = "verify --case 'two  spaces' --kernel " + "long/" * 30
KERNEL = """
def kernel(x, y, gate):
    output = x + y * gate
    output[..., 8:] = float("nan")
    return output
"""


@pytest.fixture
def mixed(cli, tmp_path):
    """123 cases on two backends. Two fail for one cause, and one errs on both."""
    results = [
        spoilt((40, 100), (3, 5), np.nan, case="large", backend="wgpu"),
        spoilt((2, 3), (1, 2), case="small", backend="wgpu", dtype="float16", replay=REPLAY),
        result("large", shapes={"X": [40, 100]}),
        result("small", shapes={"X": [2, 3]}, dtype="float16"),
        *(result("crash", "error", each, reason="it crashed") for each in ("wgpu", "numpy")),
    ]
    for number in range(120):
        results.append(result(f"case {number}", op="ai.onnx.Tanh"))
        results.append(result(f"case {number}", "inapplicable", "wgpu", "ai.onnx.Tanh"))
    write_page(cli, tmp_path, run_of(*results))


def listed(page):
    return page.locator("#rows summary code").all_inner_texts()


def tab_to(page, selector):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"Tab does not reach {selector}")


def test_it_opens_on_what_the_terminal_says(cli, tmp_path, visit):
    (tmp_path / "mine.py").write_text(KERNEL)
    cases = gated_add("wide", (6, 20)), gated_add("narrow"), gated_add("odd", (4, 11))
    path = write_fixture(tmp_path, "GatedAdd", *cases)
    done = cli("verify", path, "--backend=mine.py:kernel", "--html=report.html")
    said = [line.strip() for line in done.stdout.partition("\n\n")[0].splitlines()]
    assert said[0].startswith("2 failures") and said[1].startswith("smallest: GatedAdd/odd")
    for page in (visit(), visit(java_script_enabled=False)):
        assert page.inner_text("h1").strip() == "2 failures"
        shown = page.inner_text("main")
        assert all(line.removeprefix("replay: ") in shown for line in said)
        assert "judged: GatedAdd in float32 (3)" in shown


def test_filters_live_in_the_address_and_follow_back_and_forward(mixed, visit):
    page = visit()
    fields = (
        "[...document.forms[0].elements].map((e) => e.type == 'checkbox' ? e.checked : e.value)"
    )
    steps = [(page.evaluate(fields), listed(page))]
    assert len(listed(page)) == 50 and listed(page)[:3] == [
        "Relu/large",
        "Relu/small",
        "Relu/crash",
    ]
    for act, hash, rows in [
        (lambda: page.select_option("[name=op]", "Relu"), "op=Relu", "large small crash"),
        (lambda: page.check("[name=differ]"), "op=Relu&differ=1", "large small"),
        (lambda: page.select_option("[name=dtype]", "float16"), "dtype=float16&differ=1", "small"),
        (lambda: page.click("#clear"), "html#", None),
        (lambda: page.select_option("[name=status]", "error"), "#status=error", "crash"),
        (lambda: page.click("text=List all 2"), "#cause=1", "large small"),
        (lambda: page.type("[name=text]", "got NaN"), "#text=got+NaN&cause=1", "large"),
    ]:
        act()
        assert page.evaluate("location.href").endswith(hash)
        assert listed(page) == ([f"Relu/{each}" for each in rows.split()] if rows else steps[0][1])
        steps.append((page.evaluate(fields), listed(page)))
    for move, states in ((page.go_back, steps[-2::-1]), (page.go_forward, steps[1:])):
        for state in states:
            move()
            assert (page.evaluate(fields), listed(page)) == state
    page.reload()
    assert (page.evaluate(fields), listed(page)) == steps[-1]


def test_an_address_alone_chooses_the_rows(mixed, visit):
    page = visit(hash="#text=NaN")
    assert listed(page) == ["Relu/large"]
    for hash, shown in {
        "differ=1": "2 of 123 cases",
        "op=Tanh&page=99": "120 of 123 cases, page 3 of 3",
        "status=pass&text=crashed": "0 of 123 cases",
        "page=x&line=9-%22]&other=%": "123 of 123 cases, page 1 of 3",
    }.items():
        page.goto(f"{page.url.partition('#')[0]}#{hash}")
        assert page.inner_text("#shown") == shown


def test_the_keyboard_copies_reads_filters_and_pages(mixed, visit):
    page = visit()
    page.wait_for_selector(".plot")
    tab_to(page, ".replay button")
    page.keyboard.press("Enter")
    assert page.inner_text(".replay button") == "Copied"
    tab_to(page, ".plot")
    assert page.inner_text(".readout").startswith("Y[1, 2]: error over 1,000")
    for key in ("ArrowLeft", "ArrowUp", "ArrowUp"):
        page.keyboard.press(key)
    assert page.inner_text(".readout").startswith("Y[0, 1]: error up to")
    tab_to(page, "[name=text]")
    page.keyboard.press("ControlOrMeta+V")
    assert page.input_value("[name=text]") == REPLAY
    tab_to(page, "#clear")
    page.keyboard.press("Enter")
    tab_to(page, "#next")
    for _ in range(3):
        page.keyboard.press("Enter")
    assert page.inner_text("#shown") == "123 of 123 cases, page 3 of 3"
    tab_to(page, "#rows summary")
    page.keyboard.press("Enter")
    assert page.locator(".case[open] h3").nth(1).inner_text() == "numpypass"


def assert_fits(page, unbroken):
    """Nothing sticks out, and each of `unbroken` is on one line."""
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    scrolling = "(all) => all.filter((each) => each.scrollWidth > each.clientWidth).length"
    assert page.locator(".table, .scrolls, .card, .listing").evaluate_all(scrolling) == 0
    heights = page.locator(unbroken).evaluate_all("(all) => all.map((each) => each.offsetHeight)")
    assert heights and 0 < min(heights) <= max(heights) < 30


def test_a_phone_needs_no_sideways_scrolling(mixed, visit):
    page = visit(width=390)
    page.click("#rows summary")
    page.wait_for_selector(".case .plot")
    assert_fits(page, "nav a, .counts span, .row [data-outcome]")
    assert page.inner_text("#rows summary").endswith("wgpu: fail\nnumpy: pass")
    assert page.is_hidden(".heads")


def test_benchmarks_on_a_phone(cli, tmp_path, visit):
    write_page(cli, tmp_path, bench_of(timed("x" * 80, 1234.5), timed("x" * 80, 2469, "numpy")))
    page = visit(width=390)
    assert_fits(page, "td b, .ratio")
    assert page.inner_text(".ratio") == "2.00x as slow"


def test_a_cause_says_what_tells_it_from_the_passes(cli, tmp_path, visit):
    results = [
        result(f"{n}", "fail" if n > 16 else "pass", shapes={"X": [n]}) for n in range(1, 33)
    ]
    write_page(cli, tmp_path, run_of(*results))
    assert visit().inner_text(".cause .remark").startswith("pattern: shapes.X[-1] > 16 in all ")


def test_many_causes_come_ten_at_a_time(cli, tmp_path, visit):
    write_page(cli, tmp_path, run_of(*(result(f"{n}", "error", reason=f"E{n}") for n in range(14))))
    page = visit()
    assert (page.locator(".cause").count(), page.locator(".cause[open]").count()) == (10, 3)
    page.click("#more-causes")
    page.keyboard.press("Enter")
    assert page.locator(".cause .line").nth(3).inner_text() == "E10"
    assert page.locator(".cause").count() == 14 and page.is_hidden("#more-causes")


def test_users_text_stays_text(cli, tmp_path, visit):
    race = Finding("fault", HOSTILE, (f"{HOSTILE}:1",), HOSTILE)
    text = {"op": HOSTILE, "backend": HOSTILE, "dtype": HOSTILE, "replay": HOSTILE}
    failure = spoilt((3,), 1, case=HOSTILE, reason=str(race), findings=[race], **text)
    failure.outputs[0].name = HOSTILE
    files = [ShaderFile(HOSTILE, f"// {HOSTILE}\u202e", HOSTILE)]
    sanitized = Sanitized(beside=False, cases=1, files=files, notes=[race])
    report = run_of(failure, devices={HOSTILE: HOSTILE}, cut_off=HOSTILE, sanitized=sanitized)
    write_page(cli, tmp_path, report)
    page = visit()
    page.wait_for_selector(".case .plot")
    assert (page.title(), page.locator("img").count()) == ("opgauge results", 0)
    for part in (".objection:visible", ".replay", ".smallest", ".remark", "figcaption", "article"):
        assert HOSTILE in page.inner_text(part)
    assert page.inner_text(".code code") == f"// {HOSTILE}\\u202e"
    (tmp_path / "report.html").unlink()
    write_page(cli, tmp_path, bench_of(timed(HOSTILE, 1, HOSTILE)))
    assert visit().inner_text("tbody code") == f"Relu/{HOSTILE}"


def test_a_report_of_the_first_release_opens_whole(cli, tmp_path, visit):
    shutil.copy(Path(__file__).parents[1] / "released/0.1.0/report.json", tmp_path)
    assert cli("report", "report.json").returncode == 0
    page = visit(hash="#status=expected+failure")
    assert "One element is off" in page.inner_text("#rows")
    assert page.inner_text(".case .readout") == "row 1, column 2: NaN or ∞ (the worst)"
    assert "exit status 3" in page.inner_text("#causes")
    assert page.inner_text("#shown") == "1 of 4 cases"
    assert "0 elements" not in page.inner_text(".backends")


def test_a_run_that_proves_nothing_does_not_say_passed(cli, tmp_path, visit):
    for report, heading in [
        (run_of(result("a")), "Passed"),
        (run_of(result("a", "inapplicable")), "No verdict"),
        (run_of(cut_off="killed"), "No verdict"),
    ]:
        write_page(cli, tmp_path, report)
        assert visit().inner_text("h1") == heading
