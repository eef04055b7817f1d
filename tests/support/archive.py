"""Packs a tiny work folder as this release leaves it: `python -m support.archive ARCHIVE`.

`student` and `classifier` are finished, exported and tagged, and `frames` is stopped inside its second phase. expected/ has
what later releases are held to. The archive keeps formatters away from the hashed files.
"""

import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from support.work import CLASSIFIER, PHOTOS, POOLED, ROOT, Work, unavailable
from trainmake.datasets.frames import demo as screens

CONFIG = {
    "datasets": PHOTOS | {"screens": {"kind": "frames", "path": "screens", "val_fraction": 0.2}},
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
        tar.extractall(folder, filter="data")
    return folder


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def pack(archive, scratch):
    work = Work(scratch / "work").photos(12).configure(**CONFIG)
    work.own_file("backbone.py")
    (work.folder / "screens").mkdir()
    screens.draw(work.folder / "screens", 10, 32, 16)
    exports = ["results/student.onnx", "results/classifier.onnx"]
    work.snakemake(*exports, "results/models/frames/chunks/8.json")
    work.trainmake("tag", "shipped")
    for disposable in (".snakemake", "results/logs"):
        shutil.rmtree(work.folder / disposable)
    expected = scratch / "expected"
    expected.mkdir()
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(work.folder, "work", filter=_anonymous)
        work.snakemake("results/models/frames/DONE")
        shutil.copy(work.results / "models/frames/last.safetensors", expected)
        tar.add(expected, "expected", filter=_anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        pack(Path(sys.argv[1]), Path(folder))
