import tarfile

import pytest

from support.archive import RELEASES
from support.work import Work


@pytest.fixture(params=sorted(path.name for path in RELEASES.glob("*.tar.xz")))
def old(request, tmp_path, monkeypatch):
    """The work folder in one of the archives, as its release left it."""
    with tarfile.open(RELEASES / request.param) as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path / "work")
    return Work(tmp_path / "work")
