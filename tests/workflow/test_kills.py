"""Kill it anywhere: the same command ends with the bytes of an undisturbed run."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from support.soak import soak
from support.work import (
    CLASSIFIER,
    FILES,
    PHOTOS,
    POOLED,
    SPLAT,
    STORE,
    Work,
    computed,
    errors,
    wait_until,
)
from trainmake.snakemake.retries import Retries

pytestmark = pytest.mark.slow


def kill_when(work, moment, *words, number=signal.SIGKILL, after=0):
    """`moment` is a condition, or a pattern for the file whose rename the job is held before."""
    plain, paused = work.env, work.folder / "paused"
    work.env = (
        plain if callable(moment) else plain | {"PAUSE_BEFORE": moment, "PAUSE_AFTER": str(after)}
    )
    if work.is_cold:
        (work.folder / "hooks").mkdir(exist_ok=True)
        shutil.copy(FILES / "pause.py", work.folder / "hooks/sitecustomize.py")
        work.env = work.env | {"PYTHONPATH": "hooks"}
    process, work.env = work.start(*words), plain
    wait_until(moment if callable(moment) else paused.exists, process)
    os.killpg(process.pid, number)
    assert process.wait() != 0
    paused.unlink(missing_ok=True)
    return process.log.read_text()


def test_kills_during_caching_training_and_export_change_no_byte(work, tmp_path):
    config = {
        "datasets": {"photos": {"kind": "images", "demo_items": 600}},
        "models": {"splat": SPLAT},
    }
    undisturbed = Work(tmp_path / "undisturbed").configure(**config)
    undisturbed.build("splat.onnx")
    work.configure(**config | {"models": {"splat": SPLAT | {"save_seconds": 0}}})
    kill_when(work, r"\.pack$", "results/splat.onnx", after=1)
    assert not (work.results / "images/photos/crop16/meta.json").exists()
    assert computed(kill_when(work.cold(), "step-00000008-", "results/splat.onnx")) == 600 - 256
    work.is_cold = False
    assert not (work.results / "models/splat/chunks/12.json").exists()
    kill_when(work, r"work/model\.onnx", "results/splat.onnx")
    assert "continuing from step 7" in work.read("logs/train/splat/12.log").decode()
    assert not (work.results / "splat.onnx").exists()
    work.snakemake("results/splat.onnx")
    assert work.read("splat.onnx") == undisturbed.read("splat.onnx")


def test_a_kill_during_the_start_from_components_changes_no_byte(work, tmp_path):
    config = {"datasets": PHOTOS, "models": {"splat": SPLAT | {"chunk_steps": 5}}}
    undisturbed = Work(tmp_path / "undisturbed").photos().configure(**config)
    undisturbed.build("models/splat")
    work.photos().configure(**config).build("images/photos/crop16")
    log = work.results / "logs/train/splat/5.log"
    kill_when(
        work, lambda: log.exists() and "principal" in log.read_text(), "results/models/splat/DONE"
    )
    assert not list(work.results.glob(".store/*/work/step-*"))
    work.splat(chunk_steps=12)
    work.build("models/splat")
    for name in ("model.safetensors", "metrics.csv"):
        assert work.read(f"models/splat/{name}") == undisturbed.read(f"models/splat/{name}")


def test_a_kill_at_the_phase_boundary_changes_no_byte(work, tmp_path):
    model = {
        "recipe": "frames",
        "data": "screens",
        "width": 4,
        "blocks": 1,
        "phases": [{"steps": 6}, {"steps": 5}],
    }
    config = {"datasets": {"screens": {"kind": "frames", "demo_items": 20}}, "models": {"m": model}}
    undisturbed = Work(tmp_path / "undisturbed").configure(**config)
    undisturbed.build("models/m")
    kill_when(work.configure(**config), r"last\.safetensors", "results/models/m/DONE")
    work.snakemake("results/models/m/DONE")
    for name in ("model.safetensors", "metrics.csv", "frames.png"):
        assert work.read(f"models/m/{name}") == undisturbed.read(f"models/m/{name}")


def test_killed_features_and_teacher_outputs_compute_only_their_missing_blocks(work, tmp_path):
    features = {"pooled": POOLED}
    config = {
        "datasets": {"photos": {"kind": "images", "demo_items": 300}},
        "features": features,
        "models": {"p": {"recipe": "probe", "features": "pooled"}},
    }
    undisturbed = Work(tmp_path / "undisturbed")
    for each in (work, undisturbed):
        each.configure(**config).own_file("backbone.py")
    rows = undisturbed.build("teachers/p/train")["summary"]["n_rows"]
    for target, then in (
        ("features/pooled/train/pooled.npy", "models/p"),
        ("teachers/p/train/outputs.npy", "index/photos"),
    ):
        kill_when(work, r"\.pack$", f"results/{target}", after=2)
        assert computed(work.snakemake(f"results/{target}")) == rows - 2 * (
            32 if "pooled" in target else 64
        )
        assert work.read(target) == undisturbed.read(target)
        work.build(then)


def test_term_and_int_lose_no_step(work):
    work.cold().photos().own_file("watched.py")
    work.configure(
        datasets=PHOTOS,
        models={
            "m": {
                "recipe": "watched.py:Watched",
                "data": "photos",
                "image_size": 8,
                "steps": 1500,
                "chunk_steps": 9999,
            }
        },
    )
    work.build("images/photos/crop8")
    (steps := Path("steps.txt")).touch()
    for number in (signal.SIGTERM, signal.SIGINT):
        size = steps.stat().st_size
        said = kill_when(
            work,
            lambda size=size: steps.stat().st_size > size + 20,
            "results/models/m/DONE",
            number=number,
        )
        assert "m: saved at step" in said
    work.build("models/m")
    assert steps.read_text().split() == list(map(str, range(1500)))


@pytest.mark.parametrize("how", ["replaced", "swallowed"])
def test_a_stop_that_a_library_loses_still_stops_the_job(work, how):
    work.photos().own_file("watched.py")
    model = {"recipe": "watched.py:Losing", "data": "photos", "image_size": 8, "steps": 2}
    work.configure(datasets=PHOTOS, models={"m": model}).build("models/m")
    work.env["LOSE_STOP"] = how
    said = work.snakemake("results/m.onnx", ok=False)
    assert "stopped by SIGTERM" in said
    assert not errors(said)
    assert not (work.results / "m.onnx").exists()
    assert Retries(STORE).should_retry("results/m.onnx.meta.json", "m")


@pytest.mark.long
def test_a_few_random_kills_change_no_byte(tmp_path):
    config = {
        "datasets": {"photos": {"kind": "images", "demo_items": 300}},
        "models": {"splat": SPLAT | {"steps": 200, "val_steps": 100, "save_seconds": 0.2}},
    }
    assert len(soak(tmp_path, config, kills=5, seed=1, mean=0.5, cold=1)) == 5


@pytest.mark.long
def test_kills_during_views_and_a_classifiers_training_change_no_byte(work, tmp_path):
    student = CLASSIFIER | {"teacher": "probe", "steps": 12, "save_seconds": 0}
    config = {
        "datasets": PHOTOS,
        "features": {"pooled": POOLED},
        "models": {"probe": {"recipe": "probe", "features": "pooled"}, "c": student},
        "teachers": {"probe": {"views": 2}},
    }
    undisturbed = Work(tmp_path / "undisturbed")
    for each in (undisturbed, work):
        each.photos(60).configure(**config).own_file("backbone.py")
    undisturbed.build("models/c")
    work.build("models/probe", "images/photos/squash16")
    kill_when(work, r"\.pack$", "results/teachers/probe/train/outputs.npy", after=1)
    kill_when(work, "step-00000008-", "results/models/c/DONE")
    work.snakemake("results/models/c/DONE")
    assert "continuing from step 7" in work.read("logs/train/c/12.log").decode()
    for name in ("teachers/probe/train/view_outputs.npy", "models/c/model.safetensors"):
        assert work.read(name) == undisturbed.read(name)
