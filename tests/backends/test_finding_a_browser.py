from unittest.mock import Mock

import pytest

from opgauge.spec.errors import Unavailable

playwright = pytest.importorskip("playwright.sync_api")
browser = pytest.importorskip("opgauge.backends.webgpu.browser")


def machine_with(**versions):
    def launch(executable_path, channel, args):
        if (name := executable_path or channel or "own") not in versions:
            raise playwright.Error(f"{name} is not installed\nand a banner")
        return Mock(version=versions[name])

    return Mock(launch=launch)


def test_the_first_browser_that_is_new_enough_is_used(monkeypatch):
    monkeypatch.setattr("shutil.which", {"chromium": "on_path"}.get)
    assert browser.launch(machine_with(on_path="140.0", chrome="150.0")).version == "140.0"
    assert browser.launch(machine_with(on_path="139.0", msedge="141.0")).version == "141.0"
    with pytest.raises(Unavailable, match=r"140 or later.*\n  on_path is version 131.0\n  own is"):
        browser.launch(machine_with(on_path="131.0"))
