"""Never stale, never twice: what real `snakemake` runs do, and do not do, after each change."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from support.work import CHAIN, PHOTOS, SPLAT, Work, computed, errors, photo, trained, wait_until

pytestmark = pytest.mark.slow
TARGET = "results/splat.onnx"


def test_each_change_rebuilds_what_it_affects_and_nothing_else(tmp_path):
    work = Work(tmp_path / "it's [2024] $x {y} é").photos().splat()
    first = work.snakemake(TARGET)
    assert (computed(first), trained(first)) == (24, True)
    assert "splat: test_psnr" in first
    assert work.read("models/splat/samples.png")
    original = work.read("splat.onnx")
    assert "Nothing to be done" in work.snakemake(TARGET)

    for path in work.folder.glob("photos/*/*"):
        path.touch()
    touched = work.snakemake(TARGET)
    assert (computed(touched), trained(touched), work.read("splat.onnx")) == (0, False, original)

    faster = work.snakemake(TARGET, "--config", "models={splat: {lr: 3e-3}}")
    assert (computed(faster), trained(faster)) == (0, True)
    assert work.read("splat.onnx") != original

    # Even without Snakemake's own records and the chunks' receipts, the change back is seen.
    shutil.rmtree(work.folder / ".snakemake")
    shutil.rmtree(work.results / "models/splat/chunks")
    assert not trained(work.snakemake(TARGET))
    assert work.read("splat.onnx") == original

    photo(work.folder / "photos/new.jpg", 99)
    added = work.snakemake(TARGET)
    assert (computed(added), trained(added)) == (1, True)

    moved = work.folder.rename(tmp_path / "moved")
    copied = Work(
        shutil.copytree(moved, tmp_path / "copied", symlinks=True, copy_function=shutil.copy)
    )
    shutil.rmtree(moved)
    assert "every hash holds" in copied.trainmake("verify", TARGET)
    again = copied.snakemake(TARGET)
    assert (computed(again), trained(again)) == (0, False)
    assert f"{TARGET}: already in the store" in again or "Nothing to be done" in again


def test_the_plan_shows_every_chunk_and_builds_and_imports_nothing(work, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nsys.modules.update(torch=None, transformers=None, huggingface_hub=None, cv2=None, PIL=None, onnx=None)\n"
    )
    work.env["PYTHONPATH"] = str(tmp_path)
    Path("config.local.yaml").write_text("models: {splat_decoder: {chunk_steps: 1}}")
    planned = work.snakemake("-n")
    assert all(
        f"output: results/models/splat_decoder/chunks/{step}.json" in planned
        for step in range(1, 2201)
    )
    Path("config.local.yaml").write_text("models: {splat_decoder: {chunk_steps: 300}}")
    graph = work.snakemake("results/splat_decoder.onnx", "--dag")
    assert all(f"step: {step}" in graph for step in (300, 600, 2100, 2200))
    assert not work.results.exists()


def test_photos_are_cached_without_loading_pyav(work, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['av'] = None\n")
    work.env["PYTHONPATH"] = str(tmp_path)
    work.photos().splat().snakemake("results/images/photos/crop16/meta.json")
    assert len(work.lines("images/photos/crop16/rows.jsonl")) > 5


def test_a_chunk_that_the_store_has_passed_does_not_import_torch(work, tmp_path):
    work.photos().splat().build("splat.onnx")
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules.update(torch=None)\n")
    work.env["PYTHONPATH"] = str(tmp_path)
    (work.results / "models/splat/DONE").unlink()
    work.splat(chunk_steps=5).snakemake(TARGET)
    assert (work.results / "models/splat/chunks/10.json").exists()


def test_a_mistyped_key_and_a_missing_folder_each_give_one_message(work):
    assert errors(work.photos().splat(stpes=3).snakemake(TARGET, ok=False)) == [
        "config: models.splat.stpes: unknown key. Did you mean 'steps'?"
    ]
    work.configure(
        datasets=PHOTOS | {"gone": {"kind": "images", "path": "gone"}},
        models={"splat": SPLAT | {"data": "gone"}},
    )
    (message,) = errors(work.snakemake(TARGET, ok=False))
    assert message.startswith(f"datasets.gone.path: no such file or folder: {work.folder / 'gone'}")
    work.snakemake("results/images/photos/squash8/images.npy")


def test_jobs_take_turns_and_a_second_run_or_gc_is_refused(work, tmp_path):
    work.photos().own_file("watched.py")
    model = {"recipe": "watched.py:Watched", "data": "photos", "image_size": 8}
    work.configure(datasets=PHOTOS, models={"a": model, "b": model | {"lr": 0.1}}).env[
        "STEP_SECONDS"
    ] = "0.2"
    first = work.start("-j4", "results/a.onnx", "results/b.onnx")
    try:
        wait_until(Path("steps.txt").exists, first)
        (message,) = errors(work.snakemake("results/a.onnx", ok=False))
        assert message.startswith("another snakemake is already running in this folder")
        other = Work(tmp_path / "other").photos().splat()
        other.results.mkdir()
        (other.results / ".store").symlink_to(work.results / ".store")
        (message,) = errors(other.snakemake(TARGET, ok=False))
        assert f"running in {work.folder}, which shares this store" in message
        assert "nothing was removed" in work.trainmake("gc", "--yes", ok=False)
        assert "rule train" in work.snakemake("-n")
        assert Path("steps.txt").read_text().split().count("0") == 1
    finally:
        os.killpg(first.pid, 9)
        first.wait()


def test_an_export_made_wrong_on_purpose_is_refused_and_leaves_no_file(work):
    work.photos().own_file("watched.py")
    work.configure(
        datasets=PHOTOS,
        models={"m": {"recipe": "watched.py:Watched", "data": "photos", "steps": 2}},
    ).build("models/m")
    work.env["WRONG_EXPORT"] = "1"
    output = work.snakemake("results/m.onnx", "--retries", "5", ok=False)
    assert "results/m.onnx was refused, and no file was written: onnxruntime" in errors(output)[0]
    assert "Trying to restart" not in output
    assert not list(work.results.rglob("*.onnx*meta*")) + list(work.results.rglob("*.onnx"))


def test_results_of_a_newer_format_are_not_overwritten(work):
    work.photos().splat()
    (path := work.results / "index/photos/meta.json").parent.mkdir(parents=True)
    path.write_text('{"format": 7}')
    assert (
        "results/index/photos/meta.json has format 7" in errors(work.snakemake(TARGET, ok=False))[0]
    )
    assert path.exists()


def test_until_teacher_outputs_leaves_each_array_and_only_a_teacher_is_mentioned(work):
    work.photos().configure(**CHAIN).own_file("backbone.py")
    work.flags = []
    said = work.snakemake("--until", "teacher_outputs")
    for split in ("train", "val"):
        folder = f"teachers/probe/{split}"
        rows = work.lines(f"{folder}/rows.jsonl")
        assert np.load(f"results/{folder}/outputs.npy").shape == (len(rows), 2)
        assert f"results/{folder}/outputs.npy" in said
    assert not (work.results / "models/student").exists()
    shutil.rmtree(work.results)
    assert "teacher" not in work.splat().snakemake().replace(str(work.folder), "")
    assert not (work.results / "teachers").exists()
