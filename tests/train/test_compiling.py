import shutil
from types import SimpleNamespace

import pytest
import torch

from support.work import PHOTOS, errors
from trainmake.compute.hardware import Hardware
from trainmake.config.models import Phase
from trainmake.train.compiling import repays


def configure(work, **settings):
    work.own_file("watched.py")
    model = {"recipe": "watched.py:Watched", "data": "photos", "image_size": 8, "steps": 6}
    return work.photos().configure(datasets=PHOTOS, models={"m": model | {"batch": 4} | settings})


def libraries(work):
    found = work.results.glob(".store/*/work/compiled/**/*.so")
    return {path: path.stat().st_mtime_ns for path in found}


def trained_weights(work):
    work.snakemake("results/models/m/DONE")
    weights = work.read("models/m/last.safetensors")
    assert not libraries(work)
    shutil.rmtree(work.results)
    return weights


@pytest.mark.parametrize(
    ("device", "faster_on_cpu", "steps", "expected"),
    [
        ("cuda", False, 5000, True),
        ("cuda", False, 4999, False),
        ("cpu", True, 5000, True),
        ("cpu", True, 4999, False),
        ("cpu", False, 10**6, False),
        ("mps", True, 10**6, False),
    ],
)
def test_auto_compiles_only_long_runs_that_gain(device, faster_on_cpu, steps, expected):
    task = SimpleNamespace(
        hardware=Hardware(torch.device(device)), compiles_faster_on_cpu=lambda _: faster_on_cpu
    )
    assert repays(task, Phase(steps=steps)) == expected


@pytest.mark.long
def test_chunks_share_their_kernels_and_a_kill_inside_the_compiler_does_no_harm(work):
    eager = trained_weights(configure(work))
    whole = trained_weights(configure(work, compile=True))
    assert whole != eager  # compiled dropout draws other numbers
    configure(work, compile=True, chunk_steps=2).snakemake("results/models/m/chunks/2.json")
    built = libraries(work)
    work.snakemake("results/models/m/chunks/4.json")
    assert libraries(work) == built != {}
    for path in built:
        path.write_bytes(b"")
    (next(work.results.glob(".store/*/work/compiled")) / "unfinished").touch()
    assert trained_weights(work) == whole


@pytest.mark.long
def test_without_a_compiler_true_stops_and_auto_goes_on(work):
    work.cold().env["CXX"] = "no-such-compiler"  # torch reads this when it is imported
    configure(work, compile=True).build("images/photos/crop8")
    (error,) = errors(work.snakemake("results/models/m/chunks/6.json", ok=False))
    assert "needs a working C++ compiler" in error
    configure(work, chunk_steps=3).build("models/m/chunks/3")
    (choice,) = work.results.glob(".store/*/work/compile.json")
    choice.write_text("true")  # as if it had begun on a machine that has one
    assert "going on without compiling" in work.snakemake("results/models/m/chunks/6.json")
