"""Each release itself, taken out of git, makes a work folder that the present code upgrades."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.archive import checked_out
from support.checkpoints import lightonocr
from support.networks import save_timm
from support.tasks import COLOURS, VALUES, scene, write_masks, write_values
from support.work import (
    CLASSIFIER,
    DETECTOR,
    PHOTOS,
    POOLED,
    SEGMENTER,
    SPLAT,
    STORE,
    Work,
    computed,
    photo,
    trained,
)
from trainmake.config.reading import read_yaml
from trainmake.datasets.photos.things_demo import write_voc
from trainmake.train import run

pytestmark = pytest.mark.long
FIRST, SECOND, THIRD = "3064991", "8acc04c", "f7128c4"
EDITIONS = {FIRST: {}, SECOND: {"edition": 2}, THIRD: {"edition": 3}}
SHORT = {"steps": 4, "chunk_steps": 2, "batch": 2}
TRAINED = {
    FIRST: {
        "splat": SPLAT,
        "student": {"recipe": "distill", "teacher": "probe", "image_size": 16, "width": 2},
        "dloc": {"recipe": "dloc", "data": "wifi", "width": 2},
        "frames": {"recipe": "frames", "data": "screens", "width": 4, "blocks": 1},
    },
    SECOND: {
        "classifier": CLASSIFIER | {"export": {"input": "photo"}},
        "tuned": {"recipe": "classifier", "data": "photos", "network": "./tiny", "image_size": 32},
    },
    THIRD: {
        "regressor": CLASSIFIER | {"recipe": "regressor", "data": "values"},
        "detector": DETECTOR,
        "segmenter": SEGMENTER | {"data": "masks"},
    },
}
"""The trained models that each release added."""
CANNOT_CONTINUE = {FIRST: {"splat"}, SECOND: {"splat", "tuned"}, THIRD: set()}


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    return {commit: checked_out(commit, tmp_path_factory.mktemp(commit)) for commit in EDITIONS}


def build_with(release, *targets, commands=()):
    """Run a release's own jobs and commands in the current folder, all in one process."""
    script = [
        "from support.work import Work; from trainmake.cli.main import main",
        f"Work('.').build(*{targets!r})",
        *(f"assert main({words.split()!r}) == 0" for words in commands),
    ]
    paths = {"PYTHONPATH": f"{release}/workflow:{release}/tests"}
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(script)],
        env=os.environ | paths,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def every_task(work, commit):
    """Configure a finished and a half-trained model of each task that the release had. Return their names."""
    work.photos().own_file("backbone.py")
    save_timm("test_resnet", "tiny")
    lightonocr(Path("ocr"))
    datasets = PHOTOS | {
        "wifi": {"kind": "dloc", "train": ["a.mat"], "val": ["c.mat"], "demo_items": 12},
        "screens": {"kind": "frames", "demo_items": 12},
    }
    if commit == THIRD:
        write_values(Path("values"))
        write_masks(Path("masks"), range(12))
        Path("things").mkdir()
        write_voc(Path("things"), list(map(scene, range(12))))
        datasets["values"] = VALUES | {"path": "values"}
        datasets["things"] = {"kind": "voc", "path": "things", "val_fraction": 0.3}
        datasets["masks"] = PHOTOS["photos"] | {"path": "masks", "mask_classes": ["rest", *COLOURS]}
    commits = list(TRAINED)[: list(TRAINED).index(commit) + 1]
    trainable = {name: model | SHORT for each in commits for name, model in TRAINED[each].items()}
    models = {
        "probe": {"recipe": "probe", "features": "pooled"},
        "encoder": {
            "recipe": "pixtral",
            "weights": "ocr",
            "height": 56,
            "width": 84,
            "export": ["onnx"],
        },
        **trainable,
        **{f"half_{name}": model | {"steps": 6} for name, model in trainable.items()},
    }
    remote = {"remote": str(work.folder.parent / "remote")} if commit != FIRST else {}
    config = {"datasets": datasets, "features": {"pooled": POOLED}, "models": models}
    work.configure(**EDITIONS[commit], **config, **remote, precision="auto")
    return ["probe", "encoder", *trainable], list(trainable)


@pytest.mark.parametrize("commit", EDITIONS)
def test_every_task_of_a_release_upgrades(work, releases, command, as_json, tmp_path, commit):
    finished, halves = every_task(work, commit)
    build_with(
        releases[commit],
        *(f"{name}.onnx" for name in finished),
        *(f"models/half_{name}/chunks/2{'.json' * (commit == FIRST)}" for name in halves),
        commands=["tag shipped", "push --unfinished"] if commit != FIRST else [],
    )
    files = [f"{name}.onnx" for name in finished] + [
        f"models/{name}/model.safetensors" for name in finished
    ]
    before = list(map(work.read, files))
    old_runs = {each.about()["model"]: each.id for each in run.runs(STORE)}
    assert "`trainmake upgrade`" in work.snakemake(ok=False)

    said = command("upgrade", "--yes")
    assert (computed(said), trained(said)) == (0, False)
    offered = dict(re.findall(r"models.half_(\w+):\n.*cannot continue.*`init_from: (\w+)`", said))
    assert offered == {name: old_runs[f"half_{name}"] for name in CANNOT_CONTINUE[commit]}
    assert [name for name in work.stale() if name.split(".")[0] in finished] == []

    starts = ", ".join(f"half_{name}: {{init_from: '{id_}'}}" for name, id_ in offered.items())
    Path("config.local.yaml").write_text(f"models: {{{starts}}}")
    output = work.snakemake()
    assert set(re.findall(r"^training (\w+)", output, re.M)) == {f"half_{name}" for name in halves}
    for name in halves:
        log = work.read(f"logs/train/half_{name}/4.log").decode()
        assert f"training half_{name}: 4/6" in log
        assert (f"training half_{name}: 2/6" in output) == (name in offered)
    assert list(map(work.read, files)) == before
    command("gc", "--yes")
    for name in finished:
        command("verify", f"results/{name}.onnx")
    work.build("splat.encoder.onnx")  # a new format of a model that had other defaults

    if commit != FIRST:
        ignored = shutil.ignore_patterns("results", ".snakemake", "config.local.yaml")
        other = Work(shutil.copytree(".", tmp_path / "colleague", ignore=ignored))
        with contextlib.chdir(other.folder):
            command("pull", "shipped")
            for name in finished:
                assert other.read(f"tags/shipped/{name}.onnx") == work.read(f"{name}.onnx")
                command("verify", f"results/tags/shipped/{name}.onnx", "--no-data")
            command("bundle", "results/tags/shipped/classifier.onnx", "handover")
            Path("config.local.yaml").write_text(
                f"models: {{splat: {{init_from: '{old_runs['splat']}'}}}}"
            )
            other.build("splat.onnx", "probe.onnx", "classifier.onnx")
            compared = as_json("diff", "shipped")[1]["models"]
            assert all(compared[name]["verdict"] for name in ("splat", "probe", "classifier"))


def test_misread_labels_make_a_model_stale_and_a_wrong_score_is_put_right(
    work, releases, command, as_json
):
    def configure(val_fraction, **more):
        names = ("photos", "loose", "nested")
        datasets = {n: PHOTOS["photos"] | {"path": n, "val_fraction": val_fraction} for n in names}
        models = {name: CLASSIFIER | {"data": name, "steps": 2} for name in datasets}
        return work.configure(datasets=datasets, models=models | more)

    shutil.copytree(work.photos(40).folder / "photos", "loose")
    photo(Path("loose/unlabelled/1.jpg"), 99)
    photo(Path("loose/day/more.jpg"), 98)
    for seed in range(24):
        folder = ("Fruit/Apple", "Fruit/Pear", "Veg/Kale", "Veg/Leek")[seed % 4]
        photo(Path("nested", folder, f"{seed}.jpg"), seed)
    configure(0.2)
    build_with(releases[SECOND], "models/photos")
    start = work.meta("models/photos")["summary"]["phases"][0]["run"]
    configure(0.5, warm=CLASSIFIER | {"steps": 2, "init_from": start})
    build_with(releases[SECOND], "photos.onnx", "loose.onnx", "nested.onnx", "warm.onnx")
    held_out, exported = work.meta("models/warm")["summary"]["n_held_out"], work.read("warm.onnx")

    assert re.search(r"models.warm:\n.*\n.*It is scored again", command("upgrade", "--yes"))
    warm = work.meta("models/warm")["summary"]
    assert 0 < warm["n_val_learnt"] == held_out - warm["n_held_out"]
    assert work.read("warm.onnx") == exported
    stale = as_json("status")[1]["stale"]
    assert re.search("same files.*dropped class unlabelled", stale["results/models/loose"])
    assert "label_folder" in stale["results/models/nested"]

    Path("config.local.yaml").write_text("datasets: {nested: {label_folder: first}}")
    assert set(re.findall(r"^training (\w+)", work.snakemake(), re.M)) == {"loose"}


def test_a_dataset_that_the_first_release_froze_stays_frozen(work, releases, command):
    datasets = {"photos": PHOTOS["photos"] | {"freeze": True}}
    work.photos().configure(datasets=datasets, models={"m": SPLAT})
    build_with(releases[FIRST], "m.onnx")
    photo(Path("photos/day/new.jpg"), 99)
    assert "keeps m.onnx" in command("upgrade", "--yes")
    assert (work.stale(), work.meta("index/photos")["summary"]["n_items"]) == ([], 24)


def test_the_first_releases_examples_of_users_code_still_train_and_export(releases, work):
    Path("examples").symlink_to(releases[FIRST] / "examples")
    config = read_yaml(releases[FIRST] / "examples/custom.yaml")
    for model in config["models"].values():
        model["steps"] = 2
    work.configure(**config).build("painter.onnx", "denoiser.onnx")
    assert work.meta("denoiser.onnx")["summary"]["metadata"]["output"] == "clean"
    assert work.meta("painter.onnx")["summary"]["metadata"]["output"] == "frame"


def test_the_python_names_and_the_rules_that_the_first_release_documents_exist(releases, work):
    from trainmake.recipes import base

    page = (releases[FIRST] / "docs/custom.md").read_text()
    cells = re.findall(r"^\| [^|]*", page.partition("| Define")[2], re.M)
    defined = re.findall(r"`(\w+)[(`]", "".join(cells))
    used = set(re.findall(r"`self\.(\w+)", page)) - {"settings"}
    assert len(defined) + len(used) == 14
    assert [name for name in (*defined, *used) if not hasattr(base.Recipe, name)] == []
    assert all(hasattr(base, name) for name in ("Batch", "Step", "to_unit"))

    table = "".join(
        re.findall(r"^\| `[^|]*", (releases[FIRST] / "docs/cluster.md").read_text(), re.M)
    )
    names = re.findall(r"`(\w+)`", table.replace("<recipe>", "splat"))
    assert len(names) == 12
    Path("config.local.yaml").write_text("models: {old: {recipe: splat, weights: model2.pt}}")
    listed = re.findall(r"^\w+", work.snakemake("--list-rules"), re.M)
    assert {*names, "teacher_outputs"} <= set(listed)
