import shutil

import pytest

from support.archive import RELEASES
from support.work import Work


@pytest.fixture(params=sorted(path.name for path in RELEASES.glob("*.tar.xz")))
def old(request, tmp_path, monkeypatch):
    """The work folder in one of the archives, as its release left it."""
    shutil.unpack_archive(RELEASES / request.param, tmp_path)
    monkeypatch.chdir(tmp_path / "work")
    return Work(tmp_path / "work")
