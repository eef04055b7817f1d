"""A score comes only from photos that the model, its teachers and its start never saw.

The labels are random, so any score far above the baseline is a leak.
"""

import csv
import json
import random
import re
import shutil
from pathlib import Path

import pytest

from support.boxes import write_coco
from support.datasets import noise
from support.networks import save_timm
from support.tasks import COLOURS, configure_detector, scene
from support.work import CLASSIFIER, POOLED
from trainmake.stages.model import verdict
from trainmake.stages.model.stage import Model

MODEL = CLASSIFIER | {"steps": 2, "batch": 4, "width": 2}
PATTERN = r"([^/]*)_\d+\.png"


def add_photos(numbers):
    """Three photos of each patient, in any class."""
    for number in numbers:
        noise(f"{random.Random(number).choice('abcd')}/p{number // 3}_{number}.png")


def configure(work, data=None, **models):
    dataset = {"kind": "images", "path": "data", "val_fraction": 0.2} | (data or {})
    return work.configure(datasets={"photos": dataset}, models=models or {"c": MODEL})


def ids(work, *splits):
    return {i["id"] for i in work.lines("index/photos/items.jsonl") if i["split"] in splits}


def scored(work, model="c"):
    rows = csv.DictReader(work.read(f"models/{model}/predictions.csv").decode().splitlines())
    return {row["id"] for row in rows}


def run_id(work, model="c"):
    return work.meta(f"models/{model}")["summary"]["phases"][0]["run"]


def patients(names):
    return {re.search(PATTERN, name)[1] for name in names}


@pytest.fixture
def first(work):
    """The training photos of a model that is tagged v1."""
    add_photos(range(90))
    configure(work).build("c.onnx")
    work.trainmake("tag", "v1")
    return ids(work, "train")


WIDER = {"val_fraction": 0.4, "test_fraction": 0.2}


@pytest.mark.parametrize("start", ["run", "copy", "collected"])
def test_what_the_start_trained_on_is_left_out_and_counted(work, first, command, start):
    reference = run_id(work)
    if start == "copy":
        reference = shutil.copy("results/models/c/model.safetensors", "start.safetensors")
    add_photos(range(90, 150))
    if start == "collected":
        command("tag", "v1", "--remove")
        configure(work, WIDER).build("c.onnx")
        command("gc", "--yes")
    configure(work, WIDER, c=MODEL | {"init_from": reference})
    summary = work.build("models/c")["summary"]
    assert scored(work) == ids(work, "val", "test") - first
    assert summary["n_val_learnt"] == len(ids(work, "val") & first) > 0
    assert summary["n_test_learnt"] == len(ids(work, "test") & first) > 0
    assert "left out of its scores" in "".join(work.graph().job(Model, "c").announcement())


def test_a_learnt_val_photo_does_not_take_the_test_photo_of_its_id_with_it(work):
    for split, numbers in {"train": range(6), "valid": (0, 6), "test": (7, 8)}.items():
        (folder := Path("data", split)).mkdir(parents=True)
        write_coco(folder, map(scene, numbers), list(COLOURS))
        (folder / "annotations.json").rename(folder / "_annotations.coco.json")
    save_timm("test_resnet", work.folder / "tiny")
    configure_detector(work, {"kind": "coco"}, m={"steps": 2}).build("models/m")
    rows = csv.DictReader(work.read("models/m/predictions.csv").decode().splitlines())
    found = {(row["id"], row["photo"]) for row in rows}
    assert found == {("1", "valid/6.jpg"), ("0", "test/7.jpg"), ("1", "test/8.jpg")}


def test_a_start_from_elsewhere_makes_the_score_say_that_it_cannot_know(work, first, command):
    shutil.copy("results/models/c/model.safetensors", "start.safetensors")
    shutil.copy("results/c.onnx", "bare.onnx")
    shutil.rmtree("results")
    configure(work, c=MODEL | {"init_from": "start.safetensors"}).build("c.onnx")
    assert "start.safetensors was not trained" in work.graph().job(Model, "c").announcement()[-1]
    assert "is not known" in command("evaluate", "results/c.onnx", "--data", "photos")
    assert "lineage is not in this" in command("evaluate", "bare.onnx", "--data", "photos")


def test_a_model_that_has_seen_all_of_val_still_trains_and_says_so(work, first):
    reference = run_id(work)
    for name in ids(work, "val") | ids(work, "test"):
        Path("data", name).unlink()
    configure(work, WIDER, c=MODEL | {"init_from": reference})
    summary = work.build("models/c")["summary"]
    assert "test_accuracy" not in summary
    assert "val figures are not held out" in summary["score_cautions"][0]


def test_a_copy_of_a_training_photo_in_a_given_val_split_is_not_scored(work):
    for name in (f"{s}/{kind}/{n}.png" for s in ("train", "val") for kind in "ab" for n in (1, 2)):
        noise(name)
    shutil.copy("data/train/a/1.png", "data/val/a/copy.png")
    assert configure(work).build("models/c")["summary"]["n_val_learnt"] == 1
    assert "val/a/copy.png" not in scored(work)


def test_evaluate_leaves_out_a_tagged_models_training_photos_under_any_name(work, first, command):
    add_photos(range(90, 150))
    configure(work, WIDER).build("index/photos")
    test = ids(work, "test")
    said = command("evaluate", "results/tags/v1/c.onnx", "--data", "photos")
    assert f"{len(test - first)} labelled photos" in said
    assert f"leaving out {len(test & first)} that were trained on" in said
    for name in first:
        noise(f"../renamed/{name[0]}/x{name[2:]}", name)
    shutil.copy("results/tags/v1/c.onnx", "bare.onnx")
    assert "were trained on" in command("evaluate", "bare.onnx", "--data", "renamed", ok=False)
    said = command("evaluate", "bare.onnx", "--data", "renamed", "--split", "train")
    assert "no held-out scores" in said


def test_diff_looks_the_old_training_photos_up_in_the_new_groups(work, first, command):
    add_photos(range(90, 150))
    configure(work, {"group_pattern": PATTERN, "val_fraction": 0.4}).build("c.onnx")
    held_out = ids(work, "val") | ids(work, "test")
    fresh = [name for name in held_out if not patients([name]) & patients(first)]
    assert 0 < len(fresh) < len(held_out - first)
    assert f"On {len(fresh)} held-out photos" in command("diff", "v1")


def test_each_score_has_its_baseline_and_a_model_that_loses_is_warned_of(work):
    add_photos(range(90))
    configure(
        work,
        WIDER,
        c=MODEL,
        s={"recipe": "splat", "data": "photos", "image_size": 8, "packets": 4, "steps": 1},
    )
    for name, count in (("c", 2), ("s", 4)):
        assert verdict.scores(work.build(f"models/{name}")["summary"]).count(": ") == count
    baseline = {"name": "chance", "val_map": 0.225, "test_map": 0.2}
    summary = {"metric": "val_map", "val_map": 0.15, "test_map": 0.3, "baseline": baseline}
    assert verdict.scores(summary).startswith("test presence mAP 0.3 (chance: 0.2), val presence")
    assert list(verdict.cautions(summary)) == ["it does not beat its baseline, chance, on val"]
    assert next(verdict.cautions(summary | {"higher_is_better": False})).endswith("on test")


@pytest.mark.slow
def test_an_empty_test_split_gets_no_job(work):
    work.own_file("backbone.py")
    work.configure(
        datasets={"photos": {"kind": "coco", "demo_items": 30, "test_fraction": 0}},
        features={"pooled": POOLED | {"shards": 2}},
        models={"p": {"recipe": "probe", "features": "pooled"}},
        teachers={"p": {}},
    )
    said = work.snakemake()
    assert "split=test" not in said
    assert "p: val presence mAP" in said
    assert (work.stale(), "Nothing to be done" in work.snakemake()) == ([], True)
    assert "val_map" not in re.sub(r"<pre.*?</pre>", "", work.read("report.html").decode())


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.long)])
def test_after_any_history_no_score_uses_a_photo_or_a_group_that_was_learnt_from(
    work, command, seed
):
    chance, count, data = random.Random(seed), 60, {}
    learnt, tagged = {}, {}  # the photos behind each run and each tag, as this test has seen them

    def assert_clean(names, seen):
        assert not names & seen
        assert "group_pattern" not in data or not patients(names) & patients(seen)

    def clean(names, seen):
        grouped = "group_pattern" in data
        return {n for n in names - seen if not (grouped and patients([n]) & patients(seen))}

    for turn in range(6):
        add_photos(range(count := count + chance.randint(30, 50)))
        data = {"val_fraction": chance.choice([0.3, 0.4]), "test_fraction": chance.choice([0, 0.2])}
        data |= {"group_pattern": PATTERN} if chance.random() < 0.5 else {}
        starts = {name: chance.choice([None, *learnt]) for name in ("t", "c")}
        models = {
            name: MODEL | {"init_from": start, "seed": n}
            for n, (name, start) in enumerate(starts.items())
        }
        models["c"] |= {"teacher": "t"} if (is_taught := chance.random() < 0.5) else {}
        configure(work, data, **models).build("models/t", "c.onnx")
        seen = {
            name: ids(work, "train") | learnt.get(start, set()) for name, start in starts.items()
        }
        seen["c"] |= seen["t"] if is_taught else set()
        for name in models:
            learnt[run_id(work, name)] = seen[name]
            if "not held out" not in str(work.meta(f"models/{name}")["summary"]):
                assert_clean(scored(work, name), seen[name])
                assert scored(work, name) == clean(ids(work, "val", "test"), seen[name])
        for tag, theirs in tagged.items() if turn % 2 else ():
            fresh = clean(ids(work, "val"), theirs)
            words = "evaluate", f"results/tags/{tag}/c.onnx", "--data", "photos", "--split", "val"
            assert f"{len(fresh)} labelled" in command(*words, ok=bool(fresh)) or not fresh
            both = clean(ids(work, "val", "test"), theirs | seen["c"])
            assert (f"On {len(both)} held-out" if both else "not scored") in command("diff", tag)
        if chance.random() < 0.5:
            command("tag", f"v{turn}")
            tagged[f"v{turn}"] = seen["c"]
        if chance.random() < 0.4:
            command("gc", "--yes")


def test_a_snapshot_is_not_evaluated_on_its_runs_training_photos(work, command):
    add_photos(range(90))
    configure(work, c=MODEL | {"steps": 4, "chunk_steps": 2}).build("models/c/chunks/2")
    command("snapshot", "c")
    (path,) = work.results.glob("snapshots/*.onnx")
    said = command("evaluate", path, "--data", "photos", "--split", "all")
    assert f"leaving out {len(ids(work, 'train'))} that" in said


def test_a_cache_that_outlives_its_first_index_still_leads_to_the_training_photos(
    work, first, command
):
    command("tag", "v1", "--remove")
    Path("data/notes.md").touch()
    configure(work, c=MODEL | {"lr": 0.1}).build("images/photos/squash16")
    shutil.rmtree("results/models")
    for path in work.results.glob("c.onnx*"):
        path.unlink()
    command("gc", "--yes")
    work.build("models/c")
    learnt = json.loads(work.read("models/c/learnt.json"))
    assert (len(learnt["content"]), learnt["gaps"]) == (len(first), [])
