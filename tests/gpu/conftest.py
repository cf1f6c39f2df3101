import sys

import pytest
from builders import gated_add, write_fixture
from shaders import GATED_ADD_LAUNCH

from opgauge.spec.errors import Unavailable


@pytest.fixture(scope="session", params=["OpenGL", "Vulkan"] if sys.platform == "linux" else ["0"])
def adapter(request, device_listing, missing):
    if request.param not in device_listing:
        missing(f"there is no {request.param} adapter")
    return request.param


@pytest.fixture(scope="session")
def wgpu(device_listing, missing):
    """For tests that need one adapter, whichever it is."""
    if not device_listing:
        missing("there is no adapter")
    return "wgpu"


@pytest.fixture(scope="session")
def browser(missing):
    try:
        from playwright.sync_api import sync_playwright

        from opgauge.backends.webgpu.browser import launch

        with sync_playwright() as playwright:
            launch(playwright.chromium).close()
    except (ImportError, Unavailable) as error:
        missing(f"there is no browser, or no Playwright: {error}")
    return "browser"


@pytest.fixture(scope="module")
def chromium(browser):
    from playwright.sync_api import sync_playwright

    from opgauge.backends.webgpu.browser import launch

    with sync_playwright() as playwright:
        yield launch(playwright.chromium)


@pytest.fixture
def visit(chromium, tmp_path):
    """Opens a file in the scratch folder, which must raise no error and ask for no other."""
    problems, contexts = [], []

    def open_page(name="report.html", hash="", width=1200, **options):
        url = (tmp_path / name).as_uri()
        contexts.append(chromium.new_context(viewport={"width": width, "height": 800}, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(15_000)
        page.on("request", lambda request: request.url == url or problems.append(request.url))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.goto(url + hash)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not problems


@pytest.fixture
def launch(tmp_path, verify):
    """Verifies a shader and launch file, written from text, on GatedAdd or on given cases."""

    def run(shader, launch=GATED_ADD_LAUNCH, *args, cases=None):
        (tmp_path / "kernel.wgsl").write_text(shader)
        (tmp_path / "launch.toml").write_text(launch)
        write_fixture(tmp_path, None, *(cases or [gated_add(shape=(5, 7))]))
        done = verify("test.json", "--kernel", "launch.toml", "--no-sanitize", *args)
        done.result = next(iter(done.results.values()), None)
        return done

    return run
