"""The first release itself, taken out of git, against the present code."""

import re
from pathlib import Path

import numpy as np
import pytest

from support.datasets import clip
from support.release import checked_out
from support.work import PHOTOS, POOLED, SPLAT, computed, photo, trained
from trainmake.cli import schema
from trainmake.config.reading import read_yaml
from trainmake.datasets.folders.demo import landscape
from trainmake.settings import NEW


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return checked_out("3064991", tmp_path_factory.mktemp("first"))


@pytest.mark.slow
def test_its_half_done_splat_and_finished_probe_continue_with_nothing_done_twice(
    first, work, tmp_path
):
    work.env["PYTHONPATH"] = str(first / "workflow")
    for name in ("Snakefile", "profiles/default/config.yaml"):
        Path(name).unlink()
    work.trainmake("init", ".")
    models = {
        "splat": SPLAT | {"chunk_steps": 6},
        "probe": {"recipe": "probe", "features": "pooled"},
    }
    work.photos().configure(
        datasets=PHOTOS, features={"pooled": POOLED}, models=models, precision="auto"
    )
    work.own_file("backbone.py")
    work.snakemake("results/models/splat/chunks/6.json", "results/probe.onnx")
    assert Path(".snakemake/trainmake/stamps").is_dir()  # only the first release makes these
    probe, undisturbed = work.read("probe.onnx"), work.copy(tmp_path / "undisturbed")
    undisturbed.snakemake("results/models/splat/DONE")

    del work.env["PYTHONPATH"]
    assert re.search(r"splat +unfinished +6/12.*\nprobe +done", work.trainmake("status"))
    output = work.snakemake()
    assert (computed(output), "hashing" in output) == (0, False)
    assert work.meta("models/probe")["run"] == undisturbed.meta("models/probe")["run"]
    assert "continuing from step 6" in Path("results/logs/train/splat/12.log").read_text()
    assert work.read("probe.onnx") == probe
    for name in ("model.safetensors", "last.safetensors", "metrics.csv", "DONE"):
        assert work.read(f"models/splat/{name}") == undisturbed.read(f"models/splat/{name}")
    work.trainmake("verify", "results/splat.onnx")
    assert "Nothing to be done" in work.snakemake()


def test_its_examples_of_users_code_still_train_and_export(first, work):
    Path("examples").symlink_to(first / "examples")
    config = read_yaml(first / "examples/custom.yaml")
    for model in config["models"].values():
        model["steps"] = 2
    work.configure(**config).build("painter.onnx", "denoiser.onnx")
    assert work.meta("denoiser.onnx")["summary"]["metadata"]["output"] == "clean"
    assert work.meta("painter.onnx")["summary"]["metadata"]["output"] == "frame"


def test_the_python_names_that_it_documents_exist(first):
    from trainmake.recipes import base

    page = (first / "docs/custom.md").read_text()
    defined = re.findall(
        r"`(\w+)[(`]", "".join(re.findall(r"^\| [^|]*", page.partition("| Define")[2], re.M))
    )
    used = set(re.findall(r"`self\.(\w+)", page)) - {"settings"}
    assert len(defined) + len(used) == 14
    assert [name for name in (*defined, *used) if not hasattr(base.Recipe, name)] == []
    assert all(hasattr(base, name) for name in ("Batch", "Step", "to_unit"))


@pytest.mark.slow
def test_the_rule_names_that_it_documents_exist(first, work):
    table = "".join(re.findall(r"^\| `[^|]*", (first / "docs/cluster.md").read_text(), re.M))
    names = re.findall(r"`(\w+)`", table.replace("<recipe>", "splat"))
    assert len(names) == 12
    Path("config.local.yaml").write_text("models: {old: {recipe: splat, weights: model2.pt}}")
    listed = re.findall(r"^\w+", work.snakemake("--list-rules"), re.M)
    assert {*names, "teacher_outputs"} <= set(listed)


def test_its_settings_keep_their_defaults_and_every_later_one_is_marked_new(first):
    def defaults(page):
        sections = (section.partition("\n") for section in page.split("\n## ")[1:])
        return {
            (title, key): default
            for title, _, rows in sections
            for key, default in re.findall(r"^\| `(\w+)` \| (.*?) \|", rows, re.M)
        }

    then, now = defaults((first / "docs/settings.md").read_text()), defaults(schema.markdown())
    assert then.keys() <= now.keys()
    # A key that was required has no default to keep, and may gain one.
    assert {(key, value) for key, value in then.items() if value != "required"} <= now.items()
    classes = {title: kind for title, kind, _ in schema.sections()}
    # The top level's keys reach a fingerprint only where a stage puts them there.
    later = [(title, key) for title, key in now.keys() - then.keys() if title != "Top level"]
    old_titles = {title for title, _ in then}
    assert [
        (title, key)
        for title, key in later
        if title in old_titles and NEW not in classes[title].model_fields[key].metadata
    ] == []


@pytest.mark.slow
def test_an_upgrade_corrects_what_was_misread_and_retrains_nothing_else(first, work):
    frames = [np.asarray(landscape(np.random.default_rng(n), "day", 32, 32)) for n in range(12)]
    clip("film/a.mp4", frames)
    for seed, name in enumerate(["train/a", "train/b", "val/a", "Training/a", "Testing/a"]):
        photo(Path("misread" if name[0] == "T" else "given", name, "1.jpg"), seed)
    datasets = {
        name: {"kind": "images", "path": name, "frame_stride": 1}
        for name in ("film", "given", "misread")
    }
    models = {name: SPLAT | {"data": name, "steps": 2} for name in ("film", "given")}
    targets = [
        *(f"results/models/{name}/DONE" for name in models),
        "results/index/misread/meta.json",
    ]
    work.env["PYTHONPATH"] = str(first / "workflow")
    work.configure(datasets=datasets, models=models).snakemake(*targets)
    before = {name: work.meta(f"index/{name}")["fingerprint"] for name in datasets}
    assert work.meta("index/misread")["summary"]["n_classes"] == 2

    del work.env["PYTHONPATH"]
    output = work.snakemake(*targets)
    assert (computed(output), trained(output)) == (0, False)
    assert [
        name for name in datasets if work.meta(f"index/{name}")["fingerprint"] != before[name]
    ] == ["misread"]
    assert [(i["split"], i["label"]) for i in work.lines("index/misread/items.jsonl")] == [
        ("val", "a"),
        ("train", "a"),
    ]
    assert "Nothing to be done" in work.snakemake(*targets)
