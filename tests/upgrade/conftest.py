import tarfile
from pathlib import Path

import pytest

from support.work import Work

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(path.name for path in HERE.glob("*.tar.xz")))
def old(request, tmp_path, monkeypatch):
    """The work folder in one of the archives, as its release left it."""
    with tarfile.open(HERE / request.param) as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path / "work")
    return Work(tmp_path / "work")
