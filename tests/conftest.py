import atexit
import gc
import os

# Two test processes share two cores, and bytes are compared at one thread count.
for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"
# Importing torch makes a million lasting objects, which full collections would walk again and again.
gc.set_threshold(*gc.get_threshold()[:2], 1000)
atexit.register(gc.freeze)
# No test cuts the power, and waiting for the disk took a fifth of a tiny build.
os.fsync = lambda descriptor: None

import json  # noqa: E402
import runpy  # noqa: E402
import shutil  # noqa: E402
import sys  # noqa: E402
from pathlib import Path  # noqa: E402

import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

from support import warm  # noqa: E402
from support.tasks import CONFIGURED  # noqa: E402
from support.work import CHAIN, ROOT, Work, unavailable  # noqa: E402
from trainmake.artifact import locks  # noqa: E402
from trainmake.cli.main import main  # noqa: E402
from trainmake.export import runner  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_xdist_setupnodes():
    warm.python()


def pytest_collection_modifyitems(items):
    """Start the longest tests first, so that no process is left working alone at the end."""
    items.sort(key=lambda item: item.path.name not in ("test_quality.py", "test_doctor.py"))


@pytest.fixture(scope="session", autouse=True)
def warm_runtimes():
    """The gate runs each runtime in a process of its own, which need not import the runtime again."""
    command = runner.command

    def warm_command(python, *words):
        return command(warm.python() if python == sys.executable else python, *words)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "command", warm_command)
        yield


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


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A function that builds a work folder once, for every test and test process that copies it."""
    base = tmp_path_factory.getbasetemp()
    home = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def once(name, prepare):
        with locks.hold(home / f"{name}.lock", None):
            if not (home / name).exists():
                prepare(Work(partial := tmp_path_factory.mktemp(name)))
                partial.rename(home / name)
        return Work(home / name)

    return once


@pytest.fixture
def splats(work, built):
    """A work folder with a current splat.onnx, whose store also has the one for `lr: 0.003`."""

    def prepare(first):
        first.photos().splat(lr=0.003).build("splat.onnx")
        first.splat().build("splat.onnx")

    built("splats", prepare).copy(work.folder).build("splat.onnx")
    return work


@pytest.fixture
def chain(work, built):
    """A work folder with current features, a probe, its outputs and its student's ONNX."""

    def prepare(first):
        first.photos().configure(**CHAIN).own_file("backbone.py")
        first.build("student.onnx")

    built("chain", prepare).copy(work.folder).build("student.onnx")
    return work


@pytest.fixture
def exported(work, built):
    """A function that fills the work folder with a task's current m.onnx and m.int8.onnx."""

    def of(task):
        def prepare(first):
            CONFIGURED[task](first)
            first.build("m.onnx", "m.int8.onnx")

        built(task, prepare).copy(work.folder).build("m.onnx", "m.int8.onnx")
        return work

    return of


@pytest.fixture
def as_json(capfd, command):
    """A function that runs a command with `--json`, and returns its exit status and what it printed."""

    def call(*words):
        capfd.readouterr()
        status = main([*map(str, words), "--json"])
        return status, json.loads(capfd.readouterr().out)

    return call


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        unavailable("chromium is not installed")
    with sync_playwright() as playwright:
        flags = ["--use-fake-device-for-media-stream"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def command(capfd, monkeypatch):
    monkeypatch.setattr("trainmake.compute.threads.available", lambda: 1)

    def call(*words, ok=True):
        capfd.readouterr()
        status = main(list(map(str, words)))
        said = "".join(reversed(capfd.readouterr()))  # the result comes last
        assert (status == 0) == ok, said
        assert "Traceback" not in said
        return said

    return call


@pytest.fixture
def case(work, shared):
    """A function that draws one of the awkward inputs in data/."""

    def draw(name):
        (module := runpy.run_path(str(shared / f"cases/{name}.py")))["make"]("data")
        return module

    return draw
