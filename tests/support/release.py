"""Packs a tiny work folder as this release leaves it: `python -m support.release ARCHIVE`.

`student` and `classifier` are finished, exported and tagged, and `frames` is stopped inside its second phase. expected/ has
what later releases are held to. The archive keeps formatters away from the hashed files.
"""

import contextlib
import io
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from support.work import CLASSIFIER, PHOTOS, POOLED, ROOT, Work, unavailable
from trainmake.datasets.frames import demo as screens
from trainmake.jobs import KINDS
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.plan import Plan

CONFIG = {
    "edition": 3,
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
PINNED_EXAMPLES = ("classifier", "regressor", "detector", "segmenter", "splat", "dloc", "frames")


def checked_out(commit, folder):
    """A released commit's files, out of git."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    if archive.returncode:
        unavailable(f"this checkout's history lacks commit {commit}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder, filter="data")
    return folder


def fingerprinted(config):
    """Each stage's part of its fingerprint, for a config that needs no file of the user's."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("config.yaml").write_bytes(config)
        stages = Graph(Plan.here(), KINDS).listed
        return json.loads(json.dumps({s.target: [s.version, s.settings] for s in stages}))


def _pin(config, folder):
    folder.mkdir()
    shutil.copy(config, folder / "config.yaml")
    (folder / "stages.json").write_text(json.dumps(fingerprinted(config.read_bytes())))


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
    _pin(ROOT / "config.yaml", expected := scratch / "expected")
    for name in PINNED_EXAMPLES:
        _pin(ROOT / "examples" / f"{name}.yaml", expected / name)
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(work.folder, "work", filter=_anonymous)
        work.snakemake("results/models/frames/DONE")
        shutil.copy(work.results / "models/frames/last.safetensors", expected)
        tar.add(expected, "expected", filter=_anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        pack(Path(sys.argv[1]), Path(folder))
