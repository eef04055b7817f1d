"""A real full disk, met at each kind of write."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.work import PHOTOS, POOLED, SPLAT, errors, trained, unavailable
from trainmake.artifact import files
from trainmake.cache.pack import Pack
from trainmake.datasets.dloc import demo as wifi
from trainmake.errors import explain
from trainmake.export.gate import Gate

pytestmark = pytest.mark.slow


@pytest.fixture
def small_disk(work):
    work.results.mkdir()
    if (
        sys.platform != "linux"
        or subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=160m", "tmpfs", work.results], capture_output=True
        ).returncode
    ):
        unavailable("mounting a small disk needs Linux and root")
    yield work
    subprocess.run(["umount", "--lazy", work.results], check=True)


def fill(work):
    with contextlib.suppress(OSError), (work.results / "ballast").open("wb", buffering=0) as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(work.results).free)


@pytest.mark.long
def test_each_kind_of_write_fails_clearly_and_the_run_continues(small_disk, monkeypatch):
    work = small_disk.photos()
    work.own_file("backbone.py")
    features = {"pooled": POOLED | {"shards": 2}}
    datasets = PHOTOS | {"wifi": {"kind": "dloc", "demo_items": 12}}
    work.configure(
        datasets=datasets,
        features=features,
        models={
            "splat": SPLAT | {"steps": 2, "image_size": 8},
            "probe": {"recipe": "probe", "features": "pooled"},
        },
    )
    targets, compared = (
        ("splat.onnx", "teachers/probe/val/outputs.pt", "samples/wifi/features.npy"),
        ("splat.onnx", "teachers/probe/val/outputs.npy", "samples/wifi/features.npy"),
    )
    targets += compared
    work.build(*targets)
    undisturbed = list(map(work.read, compared))
    for path in work.results.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    met = set()

    def filling(function, kind_of):
        def wrapped(*args, **options):
            if (kind := kind_of(*args)) not in met:
                met.add(kind)
                fill(work)
            return function(*args, **options)

        return wrapped

    def kind_of(path):
        return ".store" in path.parts, re.sub(r"[0-9a-f]{16,}|\d+", "", path.name)

    monkeypatch.setattr(files, "replacing", filling(files.replacing, kind_of))
    for owner, name in ((Pack, "write"), (Gate, "write"), (Gate, "run"), (wifi, "save_v73")):
        monkeypatch.setattr(
            owner, name, filling(getattr(owner, name), lambda *args, name=name: name)
        )
    messages = []
    for target in targets:
        while True:
            try:
                work.build(target)
                break
            except Exception as fault:
                messages.append(explain(fault) or repr(fault))
                (work.results / "ballast").unlink()
    assert len(messages) > 30
    assert [
        message
        for message in messages
        if "space" not in message or "same command again" not in message
    ] == []
    assert list(map(work.read, compared)) == undisturbed


def test_snakemake_shows_the_error_and_continues_once_there_is_room(small_disk):
    fill(small_disk.photos().splat())
    target = "results/images/photos/crop8/images.npy"
    assert errors(small_disk.snakemake(target, ok=False))[0].startswith("no space left on the disk")
    Path("results/ballast").unlink()
    small_disk.snakemake(target)


def test_gc_frees_a_full_disk_after_a_photo_is_touched(small_disk, command):
    work = small_disk.photos()
    work.splat(lr=0.003).build("splat.onnx")
    work.splat().build("splat.onnx")
    Path("photos/day/0000.jpg").touch()
    fill(work)
    assert "Removed 2 entries" in command("gc", "--yes")
    assert shutil.disk_usage(work.results).free > 1e6
    Path("results/ballast").unlink()
    assert not trained(work.snakemake("results/splat.onnx"))
