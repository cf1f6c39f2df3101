"""The code for Windows, as far as it can run on any system."""

import os
import runpy
import tempfile

import pytest
from builders import gated_add, make_case, write_fixture

from opgauge.run import arena, child


def test_an_arena_is_shared_by_name_on_windows(monkeypatch):
    with monkeypatch.context() as windows:
        windows.setattr("sys.platform", "win32")
        windows.setattr(os, "O_TEMPORARY", getattr(os, "O_TEMPORARY", 0), raising=False)
        windows.setattr(tempfile, "TemporaryFile", tempfile.NamedTemporaryFile)
        create = runpy.run_path(arena.__file__)["Arena"].create
        with create(make_case("GatedAdd", gated_add()["inputs"]).call) as ours:
            ours.lend(None)
            with ours.borrowed(None) as theirs:
                theirs.map()[1]["output"][...] = 7
            assert ours.map()[1]["output"].tolist() == [[7] * 3] * 2


def test_a_windows_crash_is_named_as_windows_names_it():
    assert child.ending(3221225477) == "exit status 0xC0000005"


@pytest.mark.skipif(os.name == "nt", reason="its own paths have a drive letter")
def test_a_drive_letter_is_part_of_a_kernels_path(verify, tmp_path):
    (tmp_path / "C:").mkdir()
    (tmp_path / "C:/mine.py").write_text("def kernel(x, y, gate): return x + y * gate")
    path = write_fixture(tmp_path, "GatedAdd", gated_add())
    assert verify(path, "--backend", "C:/mine.py:kernel").returncode == 0
    assert "name a function" in verify(path, "--backend", "C:/mine.py").stderr
