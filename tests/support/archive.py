"""Packs a tiny work folder as this release leaves it: in tests/, `python -m support.archive ARCHIVE`.

A model of every task is finished, exported and tagged, and `frames` is stopped inside its second phase. expected/ has
what later releases are held to. The archive keeps formatters away from the hashed files.
"""

import contextlib
import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

from support.networks import save_timm
from support.tasks import COLOURS, VALUES, scene, write_masks, write_values
from support.work import (
    CLASSIFIER,
    DETECTOR,
    PHOTOS,
    POOLED,
    ROOT,
    SEGMENTER,
    SPLAT,
    Work,
    photo,
    unavailable,
)
from trainmake.artifact import lists
from trainmake.datasets.frames import demo as screens
from trainmake.datasets.photos.things_demo import write_voc

RELEASES = ROOT / "tests/releases"
BRIEF = {"steps": 4, "batch": 2}
CONFIG = {
    "datasets": PHOTOS
    | {
        "screens": {"kind": "frames", "path": "screens", "val_fraction": 0.2},
        "values": VALUES | {"path": "values"},
        "things": {"kind": "voc", "path": "things", "val_fraction": 0.3},
        "masks": PHOTOS["photos"] | {"path": "masks", "mask_classes": ["rest", *COLOURS]},
        "parts": {"kind": "images", "path": "parts"},
        "wifi": {"kind": "dloc", "train": ["a.mat"], "val": ["c.mat"], "demo_items": 10},
    },
    "features": {"pooled": POOLED},
    "models": {
        "probe": {"recipe": "probe", "features": "pooled"},
        "student": {
            "recipe": "distill",
            "teacher": "probe",
            "image_size": 16,
            "width": 2,
            "steps": 8,
            "batch": 4,
        },
        "classifier": CLASSIFIER
        | {"teacher": "probe", "width": 2, "steps": 8, "export": {"input": "photo"}},
        "splat": SPLAT | BRIEF | {"encoder_width": 8},
        "regressor": CLASSIFIER | BRIEF | {"recipe": "regressor", "data": "values", "width": 2},
        "detector": DETECTOR | BRIEF | {"width": 8},
        "segmenter": SEGMENTER | BRIEF | {"data": "masks", "width": 8},
        "anomaly": {"recipe": "anomaly", "data": "parts", "network": "./tiny", "stages": 2}
        | {"image_size": 32, "memory": 16},
        "dloc": BRIEF | {"recipe": "dloc", "data": "wifi", "width": 1},
        "encoder": {"recipe": "pixtral", "weights": "ocr", "height": 28, "width": 56}
        | {"export": "onnx"},
        "frames": {
            "recipe": "frames",
            "data": "screens",
            "width": 4,
            "blocks": 1,
            "batch": 2,
            "val_steps": 3,
            "chunk_steps": 4,
            "phases": [{"steps": 4}, {"steps": 8}],
        },
    },
    "teachers": {"probe": {"views": 2}},
}


def checked_out(commit, folder):
    """A released commit's files, out of git."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    if archive.returncode:
        unavailable(f"this checkout's history lacks commit {commit}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder)
    return folder


def _anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def _write_data(folder):
    from support.checkpoints import SMALL, lightonocr

    for name in ("screens", "things"):
        (folder / name).mkdir()
    screens.draw(folder / "screens", 10, 32, 16)
    write_values(folder / "values")
    write_voc(folder / "things", [scene(number, (48, 36)) for number in range(10)])
    for number in range(40):
        photo(folder / "parts" / f"{number}.jpg", number)
    write_masks(folder / "masks", range(10))
    save_timm("test_resnet", folder / "tiny", channels=(8, 8, 8, 8), stem_width=4, num_classes=2)
    lightonocr(folder / "ocr", vision=SMALL | {"hidden_size": 16, "num_hidden_layers": 1})


def pack(archive, scratch):
    work = Work(scratch / "work").photos(12).configure(**CONFIG)
    work.own_file("backbone.py")
    _write_data(work.folder)
    with contextlib.chdir(work.folder), mock.patch.object(lists, "LONG_BYTES", 0):
        work.build("index/photos")  # so that the store has lists in packs
    exports = [f"results/{name}.onnx" for name in CONFIG["models"].keys() - {"probe", "frames"}]
    work.snakemake(*exports, "results/models/frames/chunks/8.json")
    work.trainmake("tag", "shipped")
    # The finished splat's optimiser would be half of the archive.
    splat_run = work.meta("models/splat")["after"]
    for disposable in (".snakemake", "results/logs", f"results/.store/{splat_run}/work"):
        shutil.rmtree(work.folder / disposable)
    expected = scratch / "expected"
    expected.mkdir()
    with tarfile.open(archive, "w:xz", preset=9) as tar:
        tar.add(work.folder, "work", filter=_anonymous)
        work.snakemake("results/models/frames/DONE")
        shutil.copy(work.results / "models/frames/last.safetensors", expected)
        tar.add(expected, "expected", filter=_anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        pack(Path(sys.argv[1]), Path(folder))
