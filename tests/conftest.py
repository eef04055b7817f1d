import os

# Two test processes share two cores, and bytes are compared at one thread count.
for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"

from pathlib import Path  # noqa: E402

import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

from support.work import ROOT, Work, unavailable  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = (ROOT / Path(os.environ.get("TRAINMAKE_TEST_DATA", "../shared"))).resolve()
    if not (folder / "golden").is_dir():
        unavailable(f"no test data in {folder}; set TRAINMAKE_TEST_DATA")
    return folder


@pytest.fixture
def work(tmp_path, monkeypatch):
    """An empty work folder, which is the current one."""
    made = Work(tmp_path / "work")
    monkeypatch.chdir(made.folder)
    return made
