import os
from pathlib import Path

import pytest
from builders import gated_add, write_fixture

from opgauge.cases.loading import load
from opgauge.spec.errors import InvalidInput


@pytest.fixture
def top(tmp_path):
    write_fixture(tmp_path / "top/own", "GatedAdd", gated_add("own"))
    write_fixture(tmp_path / "elsewhere/deep", None, gated_add("linked"))
    try:
        (tmp_path / "top/com.microsoft.GatedAdd").symlink_to(tmp_path / "elsewhere", True)
    except OSError:
        pytest.skip("this user may not make links")
    return tmp_path / "top"


def test_links_are_followed_once(top):
    write_fixture(top.parent / "beside", "GatedAdd", gated_add("not under top"))
    for name, target in {"again": "own", "own/loop": top, "up": "..", ".#lock": "nowhere"}.items():
        (top / name).symlink_to(target, True)
    assert sorted(case.name for case in load([top]).cases) == ["linked", "own"]


@pytest.mark.parametrize(
    ("name", "target"), [("more", "gone"), ("test.json", "gone"), ("itself", "itself")]
)
def test_a_link_to_nowhere_is_an_error(top, name, target):
    (top / name).symlink_to(target)
    with pytest.raises(InvalidInput, match=f"{name}: a link to {target}"):
        load([top])
    with pytest.raises(InvalidInput, match=name):
        load([top / name])


def test_an_unreadable_folder_is_an_error(top, monkeypatch):
    def iterdir(path):  # Permissions would not stop root.
        if path.name == "own":
            raise PermissionError(13, "Permission denied", str(path))
        return (path / name for name in os.listdir(path))  # noqa: PTH208

    monkeypatch.setattr(Path, "iterdir", iterdir)
    with pytest.raises(InvalidInput, match="own: Permission denied"):
        load([top])
