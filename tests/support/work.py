"""A work folder that tests drive through real `snakemake` runs, or through the same jobs in-process."""

import contextlib
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from support import warm
from trainmake.artifact.store import Results
from trainmake.cli import init
from trainmake.datasets.photos.demo import landscape
from trainmake.export.loading import load
from trainmake.jobs import KINDS
from trainmake.pipeline.graph import Graph, State
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.worker import Worker

STORE = Results().store
ROOT = Path(__file__).resolve().parents[2]
FILES = Path(__file__).parent / "files"
PHOTOS = {"photos": {"kind": "images", "path": "photos", "val_fraction": 0.3}}
POOLED = {"data": "photos", "backbone": "backbone.py:make", "resolution": 16}
SPLAT = {
    "recipe": "splat",
    "data": "photos",
    "image_size": 16,
    "packets": 9,
    "steps": 12,
    "batch": 4,
    "val_steps": 5,
}
CLASSIFIER = {
    "recipe": "classifier",
    "data": "photos",
    "image_size": 16,
    "width": 4,
    "steps": 60,
    "batch": 8,
    "lr": 0.01,
}
DETECTOR = {
    "recipe": "detector",
    "data": "things",
    "network": "./tiny",
    "image_size": 96,
    "train_size": 64,
    "width": 32,
    "frozen": 0,
    "frozen_norm": False,
    "lr": 0.003,
    "head_lr_scale": 1,
    "batch": 8,
}
"""It needs `save_timm("test_resnet", "tiny")`."""
SEGMENTER = DETECTOR | {"recipe": "segmenter", "width": 16, "lr": 0.01}
CHAIN = {
    "datasets": PHOTOS,
    "features": {"pooled": POOLED},
    "models": {
        "probe": {"recipe": "probe", "features": "pooled"},
        "student": {
            "recipe": "distill",
            "teacher": "probe",
            "image_size": 16,
            "width": 4,
            "steps": 40,
        },
    },
}


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def photo(path, seed=0, time="day", size=(48, 36)):
    path.parent.mkdir(parents=True, exist_ok=True)
    landscape(np.random.default_rng(seed), time, *size).save(
        path, Image.registered_extensions().get(path.suffix.lower(), "JPEG")
    )
    return path


def wait_until(condition, process, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, f"the run ended first:\n{process.log.read_text()}"
        assert time.monotonic() < deadline, "the moment never came"
        time.sleep(0.002)


class Work:
    def __init__(self, folder):
        self.folder, self.results = Path(folder), Path(folder) / "results"
        with contextlib.redirect_stdout(io.StringIO()):
            init.run(Namespace(folder=self.folder, example=None))
        self.env = {**os.environ}
        self.flags = ["-p"]
        """By default, tests read the jobs' and Snakemake's whole account."""
        self.is_cold = False

    def cold(self):
        """Start a fresh Python for each command from now on, as users do."""
        self.is_cold = True
        return self

    @property
    def python(self):
        return sys.executable if self.is_cold else warm.python()

    def copy(self, folder):
        copied = Work(shutil.copytree(self.folder, folder, symlinks=True, dirs_exist_ok=True))
        copied.env = {**self.env}
        return copied

    def configure(self, **config):
        settings = {"precision": "fp32", "device": "cpu", **config}
        (self.folder / "config.yaml").write_text(
            yaml.safe_dump(json.loads(json.dumps(settings)), sort_keys=False)
        )
        return self

    def photos(self, count=24):
        for number in range(count):
            time = ("day", "night")[number % 2]
            photo(self.folder / "photos" / time / f"{number:04d}.jpg", number, time)
        return self

    def splat(self, **settings):
        return self.configure(datasets=PHOTOS, models={"splat": SPLAT | settings})

    def own_file(self, name):
        return Path(shutil.copy(FILES / name, self.folder))

    def command(self, *words):
        return [self.python, "-m", "snakemake", "-j1", *words, *self.flags]

    def run(self, command, ok=True):
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1200,
        )
        assert (done.returncode == 0) == ok, done.stdout
        return done.stdout

    def snakemake(self, *words, ok=True):
        return self.run(self.command(*words), ok)

    def trainmake(self, *words, ok=True):
        return self.run([self.python, "-m", "trainmake", *map(str, words)], ok)

    def start(self, *words):
        """In a process group of its own."""
        log = self.folder / f"run-{time.monotonic_ns()}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                self.command(*words),
                cwd=self.folder,
                env=self.env,
                stdout=file,
                stderr=file,
                process_group=0,
                # A shell's background job would hand down an ignored SIGINT.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        process.log = log
        return process

    def graph(self):
        with contextlib.chdir(self.folder):
            return Graph(Plan.here(), KINDS)

    def build(self, *targets, only_stale=False):
        """Every job that the targets need, in this process. Returns the last one's meta.json."""
        with contextlib.chdir(self.folder):
            graph, jobs = self.graph(), {}

            def visit(job):
                if job not in jobs:
                    for earlier in job.before(graph):
                        visit(earlier)
                    jobs[job] = None

            for target in targets:
                ending = (
                    ".json"
                    if "/chunks/" in target
                    else ".meta.json"
                    if "." in target
                    else "/meta.json"
                )
                visit(last := graph.find(f"results/{target}{ending}"))
            state = State(graph)
            for job in [job for job in jobs if not (only_stale and job.is_fresh(state))]:
                job.perform(Worker.of(graph.plan, 1))
            return json.loads(last.output.read_text())

    def stale(self):
        """The results that the config lists and that are not current."""
        with contextlib.chdir(self.folder):
            state = State(self.graph())
            published = (stage for stage in state.graph.listed if type(stage) in KINDS)
            return [stage.target for stage in published if not state.current(stage)]

    def meta(self, target):
        path = self.results / target
        return json.loads(
            (path / "meta.json" if path.is_dir() else Path(f"{path}.meta.json")).read_text()
        )

    def lines(self, name):
        return [json.loads(line) for line in (self.results / name).read_text().splitlines()]

    def array(self, name):
        return np.load(io.BytesIO(self.read(name)))

    def read(self, name):
        if name.endswith(".npy"):  # a cache's array is written only when it is a target
            self.build(name, only_stale=True)
        return (self.results / name).read_bytes()


def errors(output):
    assert "Traceback" not in output, output
    return re.findall(r"^error: (.*)", output, re.M)


def computed(output):
    return sum(map(int, re.findall(r"computed (\d+) rows", output)))


def trained(output):
    return re.search(r"^training ", output, re.M) is not None


def flip_byte(path, at=None):
    """In place, keeping its size and time, as a failing disk would."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(place := before.st_size // 2 if at is None else at)
        byte = file.read(1)[0]
        file.seek(place)
        file.write(bytes([byte ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def run_export(name, **inputs):
    """The first output of a file in results/, from its usual runtime."""
    return next(iter(load(Path("results", name), 1).run(inputs).values()))
