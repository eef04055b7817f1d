"""Kill runs at seeded random moments, and check that the same command ends with the same exports.

In tests/: `python -m support.soak --kills 200`.
"""

import argparse
import contextlib
import os
import random
import re
import shutil
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from support import published
from support.networks import save_timm
from support.tasks import EXPORT, VALUES, write_bare, write_masks, write_values
from support.work import CLASSIFIER, DETECTOR, POOLED, SEGMENTER, Work
from trainmake.compute import threads

EVERY_STAGE = {
    "datasets": {
        "photos": {"kind": "images", "demo_items": 1200, "shards": 2},
        "screens": {"kind": "frames", "demo_items": 300},
        "things": {"kind": "yolo", "demo_items": 60},
        "bare": {"kind": "images", "path": "bare"},
        "parts": {"kind": "images", "demo_photos": "parts", "demo_items": 100},
        "values": VALUES | {"path": "values"},
        "masks": {"kind": "images", "path": "masks", "masks": "auto"},
        "wifi": {"kind": "dloc", "train": ["a.mat"], "val": ["c.mat"], "demo_items": 12},
    },
    "features": {"pooled": POOLED | {"resolution": 64, "shards": 2}},
    "models": {
        "probe": {"recipe": "probe", "features": "pooled", "export": []},
        "student": {
            "recipe": "distill",
            "teacher": "probe",
            "image_size": 32,
            "width": 4,
            "steps": 200,
            "val_steps": 70,
            "save_seconds": 0.2,
        },
        "classifier": {
            "recipe": "classifier",
            "data": "photos",
            "teacher": "probe",
            "image_size": 32,
            "width": 4,
            "steps": 150,
            "accumulate": 2,
            "save_seconds": 0.2,
            "export": {"formats": ["onnx", "int8.onnx"], "input": "photo"},
        },
        "detector": DETECTOR | {"steps": 80, "save_seconds": 0.2, "export": {"input": "photo"}},
        "segmenter": SEGMENTER
        | {
            "data": "masks",
            "steps": 80,
            "save_seconds": 0.2,
            "export": EXPORT | {"int8_max_loss": 0.2},
        },
        "detr": {"recipe": "detector", "data": "bare", "weights": "./detr"},
        "taught": DETECTOR
        | {"data": "bare", "teacher": "detr", "teacher_threshold": 0.05, "steps": 40}
        | {"save_seconds": 0.2},
        "sam": {"recipe": "segmenter", "data": "things", "weights": "./sam", "image_size": 64},
        "anomaly": {"recipe": "anomaly", "data": "parts", "network": "./tiny", "stages": 2}
        | {"image_size": 64, "memory": 128},
        "regressor": CLASSIFIER
        | {"recipe": "regressor", "data": "values", "steps": 150, "save_seconds": 0.2},
        "dloc": {
            "recipe": "dloc",
            "data": "wifi",
            "width": 2,
            "steps": 12,
            "batch": 2,
            "save_seconds": 0.2,
        },
        "encoder": {
            "recipe": "pixtral",
            "weights": "ocr",
            "height": 56,
            "width": 112,
            "export": "onnx",
        },
        "frames": {
            "recipe": "frames",
            "data": "screens",
            "width": 4,
            "blocks": 1,
            "phases": [{"steps": 100}, {"steps": 60}],
            "save_seconds": 0.2,
        },
        "splat": {
            "recipe": "splat",
            "data": "photos",
            "image_size": 16,
            "packets": 9,
            "steps": 200,
            "chunk_steps": 120,
            "val_steps": 70,
            "save_seconds": 0.2,
            "export": ["onnx", "encoder.onnx"],
        },
    },
    "teachers": {"probe": {"views": 2, "shards": 2}, "detr": {"shards": 2}, "sam": {}},
}
SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
VICTIMS = ("group", "snakemake", "job")
_IMPORT_SECONDS, _PATIENCE = 6, 1.5


def own_data(folder):
    from support.checkpoints import lightonocr

    write_values(folder / "values")
    write_masks(folder / "masks", range(300))
    lightonocr(folder / "ocr")
    published_data(folder)


def published_data(folder):
    published.save_detector("detr", folder / "detr")
    published.save_sam(folder / "sam")
    write_bare(folder / "bare", range(160))


def running_job(process):
    """Return a job in the run's process group, and its output."""
    for each in psutil.process_iter():
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            if os.getpgid(each.pid) == process.pid and "job" in (words := each.cmdline()):
                return each, words[words.index("job") + 2]
    return None, None


def kill_once(work, chance, mean, cold):
    """Returns (signal, victim, how Python started, the running job), or None if the run finished first."""
    number, victim = chance.choice(SIGNALS), chance.choice(VICTIMS)
    work.is_cold = chance.random() < cold
    delay = chance.expovariate(1 / mean) + chance.uniform(0, _IMPORT_SECONDS) * work.is_cold
    process = work.start()
    while process.poll() is None and running_job(process)[0] is None:
        time.sleep(0.02)
    time.sleep(delay)
    while process.poll() is None and (found := running_job(process))[0] is None:
        time.sleep(0.005)
    if process.poll() is not None:
        assert process.returncode == 0, process.log.read_text()
        return None
    with contextlib.suppress(ProcessLookupError):
        os.kill(
            {"group": -process.pid, "snakemake": process.pid, "job": found[0].pid}[victim], number
        )
    deadline = time.monotonic() + 300
    while process.poll() is None:
        assert time.monotonic() < deadline, "the run did not stop"
        # A signal that came as its job ended stops nothing, and no later job would get a kill.
        if running_job(process)[1] not in (None, found[1]):
            os.killpg(process.pid, signal.SIGKILL)
        time.sleep(0.05)
    said = process.log.read_text()
    assert not re.search(r"^error: ", said, re.M), said
    return number.name, victim, "cold" if work.is_cold else "warm", found[1]


def exports(work):
    """The teachers' arrays count too."""
    paths = [*work.results.glob("*.onnx"), *work.results.glob("teachers/*/*/outputs.npy")]
    return {str(path.relative_to(work.results)): path.read_bytes() for path in paths}


def soak(folder, config, kills, seed, mean, cold, prepare=lambda folder: None, hitting=()):
    """Deal `kills` kills, and more until each of the folders in `hitting` has had one in its jobs."""

    def wants_more():
        missed = [each for each in hitting if not any(each in output for *_, output in dealt)]
        assert len(dealt) < kills + 200, f"no kill has hit {missed}"
        return len(dealt) < kills or missed

    def fresh(name):
        work = Work(folder / name).configure(**config)
        work.own_file("backbone.py")
        save_timm("test_resnet", work.folder / "tiny")
        prepare(work.folder)
        return work

    (reference := fresh("undisturbed")).snakemake()
    assert exports(reference)
    chance, dealt, rounds = random.Random(seed), [], 0
    while wants_more():
        work, rounds = fresh(f"round-{rounds}"), rounds + 1
        wait, hits = mean, Counter()
        while wants_more() and (kill := kill_once(work, chance, wait, cold)):
            # A job that cannot save its work must get the time to finish in the end.
            wait = mean * _PATIENCE ** hits[kill[-1]]
            hits[kill[-1]] += 1
            dealt.append(kill)
        work.is_cold = False
        work.snakemake()
        assert exports(work) == exports(reference), f"{work.folder} ended with other bytes"
        for name in exports(work):
            work.trainmake("verify", f"results/{name}")
        shutil.rmtree(work.folder)
        print(f"{len(dealt)} kills so far; round {rounds} ended with identical exports", flush=True)
    return dealt


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--mean", type=float, default=0.4, help="mean seconds before a kill")
    parser.add_argument("--cold", type=float, default=0.02, help="share of runs in a fresh Python")
    arguments = parser.parse_args()
    threads.limit(1)  # or the runs that start with torch imported would compute on every core
    print("working in", scratch := Path(tempfile.mkdtemp(prefix="trainmake-soak-")), flush=True)
    dealt = soak(scratch, EVERY_STAGE, **vars(arguments), prepare=own_data)
    shutil.rmtree(scratch)  # a soak that fails leaves its folders, to be looked at
    *columns, outputs = zip(*dealt, strict=True)
    kinds = (re.sub(r"^results/|(/chunks|/shards)/.*|.meta.json", r"\1", each) for each in outputs)
    for column in (*columns, kinds):
        print(dict(Counter(column)))
