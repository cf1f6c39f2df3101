from builders import gated_add, write_fixture

HOSTILE = "</th><script>document.title = 'taken'</script><img src=x>"
KERNEL = """
def kernel(x, y, gate):
    output = x + y * gate
    output[..., 8:] = float("nan")
    return output
"""


def test_two_runs_in_one_page(cli, tmp_path, browser):
    from playwright.sync_api import sync_playwright

    from opgauge.backends.webgpu.browser import launch

    (tmp_path / "mine.py").write_text(KERNEL)
    path = write_fixture(tmp_path, "GatedAdd", gated_add("narrow"), gated_add(HOSTILE, (4, 11)))
    cli("verify", path, "--backend", "numpy", "--json", "a.json")
    cli("verify", path, "--backend", "mine.py:kernel", "--json", "b.json", "--html", "b.html")
    assert "<canvas" in (tmp_path / "b.html").read_text("utf-8")
    assert cli("report", "a.json", "b.json").returncode == 0

    with sync_playwright() as playwright:
        page = launch(playwright.chromium).new_page()
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("pageerror", lambda error: events.append(error))
        page.goto(url := (tmp_path / "report.html").as_uri())
        assert (events, page.title()) == ([url], "opgauge results")
        assert page.locator("[data-outcome]").all_inner_texts() == ["pass", "fail", "pass", "pass"]
        assert page.locator("tbody th").first.inner_text() == f"GatedAdd/{HOSTILE}"
        details = page.locator("details").inner_text()
        for part in ("12 of 44", "the last 3 columns", "verify ", "NaN or ∞\n12"):
            assert part in details
        pixel = "(canvas, x) => [...canvas.getContext('2d').getImageData(x, 0, 1, 1).data]"
        wrong, right = (page.locator("canvas").evaluate(pixel, x) for x in (10, 0))
        assert wrong == [0x5B, 0x1A, 0x8C, 255] != right
        page.fill("#text", "NARROW")
        assert page.locator("tbody:visible th").all_inner_texts() == ["GatedAdd/narrow"]
        page.select_option("#outcome", "fail")
        assert page.inner_text("#shown") == "0 of 2 cases"


def test_a_file_that_is_no_report(cli, tmp_path):
    done = cli("report", write_fixture(tmp_path, "GatedAdd", gated_add()))
    assert done.returncode == 2
    assert "test.json: not a report" in done.stderr
