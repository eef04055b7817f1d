"""With no setting, the card's score comes from photos that taught nothing and chose nothing."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from safetensors.torch import load_file, save_file

import trainmake
from support.datasets import Indexed
from support.tasks import configure_classifier
from support.work import CLASSIFIER, PHOTOS, ROOT, SPLAT, photo
from trainmake.config.reading import read_yaml
from trainmake.errors import UserError
from trainmake.stages.model import verdict
from trainmake.tasks import bootstrap

DATA = {"photos": {"kind": "images", "path": "data"}}


def card_of(work, command):
    work.build("m.onnx")
    command("bundle", "results/m.onnx", "out")
    return Path("out/README.md").read_text()


def test_on_bursts_with_random_labels_the_interval_includes_chance(work, case, command):
    case("leak_bursts")
    work.configure(
        datasets=DATA, models={"m": CLASSIFIER | {"width": 8, "steps": 200, "batch": 16}}
    )
    card = card_of(work, command)
    found = re.search(r"on (\d+) test items of (\d+) scenes.*from ([\d.]+) to ([\d.]+)\.", card)
    photos, scenes, low, high = map(float, found.groups())
    assert photos == 6 * scenes
    assert low < 0.5 < high
    assert (f"show only {scenes:.0f} scenes" in card) == (scenes < 10)


@pytest.mark.parametrize(
    ("fresh", "said"), [(20, "Another 20 are left out"), (2, "scenes already seen")]
)
def test_near_copies_in_a_given_split_are_left_out_or_owned_up_to(work, case, command, fresh, said):
    scene = case("leak_bursts")["scene"]
    shutil.rmtree("data")
    for split, numbers in (("train", range(60)), ("test", range(40, 60 + fresh))):
        for n in numbers:
            (path := Path("data", split, "ab"[n % 2], f"{n}.jpg")).parent.mkdir(
                parents=True, exist_ok=True
            )
            scene(n, shot=split == "test").save(path)
    work.configure(datasets=DATA, models={"m": CLASSIFIER | {"steps": 2}})
    card, scored = card_of(work, command), 20 if fresh == 20 else 22
    assert (said in card, f"on {scored} test items" in card) == (True, True)
    assert f"{scored} labelled photos" in command("evaluate", "results/m.onnx", "--data", "photos")


def test_an_interval_is_as_wide_for_copies_of_scenes_as_for_the_scenes_alone():
    values = np.random.default_rng(0).random(40)
    alone = bootstrap.mean("x", values, np.arange(40))["x_interval"]
    copied = bootstrap.mean("x", values.repeat(6), np.arange(40).repeat(6))["x_interval"]
    assert copied == pytest.approx(alone)
    wilson = scipy.stats.binomtest(int((values > 0.3).sum()), 40).proportion_ci(method="wilson")
    for copies in (1, 6):
        found = bootstrap.share("x", values.repeat(copies) > 0.3, np.arange(40).repeat(copies))
        assert found["x_interval"] == pytest.approx(list(wilson), abs=1e-6 if copies == 1 else 0.01)


def test_one_long_scene_is_resampled_in_runs():
    records = [{"id": n, "split": "test", "scene": "camera"} for n in range(50)]
    assert bootstrap.clusters_of(records).tolist() == np.arange(5).repeat(10).tolist()


def test_a_required_recall_is_not_met_by_flagging_every_photo(work):
    def build(**dataset):
        model = CLASSIFIER | {"decide": {"positive": "night", "recall": 0.9}}
        model["export"] = {"require": {"recall": 0.9}}
        datasets = {"photos": PHOTOS["photos"] | dataset}
        work.configure(datasets=datasets, models={"m": model}).build("m.onnx")

    work.photos(150)
    build(test_fraction=0.3)
    with pytest.raises(UserError, match="needs a test split"):
        build(test_fraction=0)
    shutil.rmtree("photos")
    for seed in range(150):  # the labels now say nothing about the photos
        photo(Path("photos", ("day", "night")[seed % 2], f"{seed}.jpg"), seed)
    with pytest.raises(UserError, match=r"as flagging at random would|recall on test is"):
        build(test_fraction=0.3)


def test_photos_without_labels_that_taught_nothing_can_be_evaluated_on(work, command):
    work.photos(30)
    for seed in range(100, 120):
        time = ("day", "night")[seed % 2]
        shutil.copy(photo(Path("later", time, f"{seed}.jpg"), seed, time), "photos")
    configure_classifier(work).build("m.onnx")
    said = command("evaluate", "results/m.onnx", "--data", "later")
    assert ("20 labelled photos" in said, "trained on" in said) == (True, False)


def test_one_scale_serves_a_dataset_of_temperatures_and_its_export(work, case, command):
    case("tiff_temperatures")
    work.configure(datasets=DATA, models={"m": CLASSIFIER | {"export": {"input": "photo"}}})
    card = card_of(work, command)
    means = work.array("images/photos/squash16/images.npy").mean((1, 2, 3))
    assert means[:20].max() < means[20:].min()
    model = trainmake.load("results/m.onnx")
    black, white = model.metadata["preprocessing"]["levels"]
    assert f"{black} is 0 and {white} is 255" in card
    paths = sorted(Path("data").glob("*/*"))
    assert [each.label for each in model(paths)] == [path.parent.name for path in paths]


def test_the_examples_learn_neither_years_nor_patients_numbers(work, case):
    def dataset(example):
        return read_yaml(ROOT / f"examples/{example}.yaml")["datasets"]["photos"] | {"path": "data"}

    case("class_above_years")
    assert Indexed(work, **dataset("classifier")).classes == ["healthy", "sick"]
    shutil.rmtree("data")
    case("manifest_value_after_group")
    found = Indexed(work, recipe="regressor", **dataset("regressor"))
    assert (found.layout["values"], found.summary["n_groups"]) == (["age"], 40)
    text = Path("data/labels.csv").read_text().replace("patient_id", "weight")
    Path("data/labels.csv").write_text(text)
    with pytest.raises(UserError, match=r"`columns: \{value: weight\}` for .*\{value: age\}"):
        Indexed(work, recipe="regressor", **dataset("regressor"))


@pytest.mark.slow
def test_what_is_typed_into_a_table_or_the_local_config_is_kept(exported, command):
    work = exported("classification")
    table = Path("results/models/m/to_label.csv")
    table.write_text(typed := "id,doubt,answer,mine\n1.jpg,0.5,day,night\n")
    work.snakemake("results/m.onnx")
    assert [each.read_text() for each in table.parent.glob("to_label.edited-*.csv")] == [typed]
    for text in ("# Ours.\n", "# Ours.\nseed: 3  # lucky\n"):
        Path("config.local.yaml").write_text(text)
        command("use", "photos")
        assert Path("config.local.yaml").read_text().startswith(text)
        assert read_yaml(Path("config.local.yaml"))["datasets"]["photos"]["path"] == "photos"


def test_no_folder_of_this_machine_is_in_a_bundle_or_the_report(exported, command, tmp_path):
    work, client = exported("classification"), tmp_path / f"the client{' and others' * 12}"
    shutil.copytree("photos", client / "photos")
    Path(client, "photos/day/broken.jpg").symlink_to("absent")
    state = load_file("results/models/m/model.safetensors")
    save_file(state | {"head.bias": state["head.bias"] + 1}, client / "last.safetensors")
    configure_classifier(work, init_from=str(client / "last.safetensors"), steps=2)
    Path("config.local.yaml").write_text(
        json.dumps({"datasets": {"photos": {"path": f"{client}/photos"}}})
    )
    assert "last.safetensors was not trained in this store" in card_of(work, command)
    command("report")
    for path in (Path("results/report.html"), *filter(Path.is_file, Path("out").rglob("*"))):
        assert not re.search(rb"the client|" + re.escape(bytes(tmp_path)), path.read_bytes()), path


def test_a_tags_push_sends_no_photo_and_sharing_the_work_says_that_it_does(
    exported, command, tmp_path
):
    work, remote = exported("classification"), tmp_path / "remote"
    Path("config.local.yaml").write_text(f"remote: {remote}")
    command("tag", "v1")
    assert "copies of your photos" not in command("push", "v1")
    kinds = {json.loads(path.read_text())["stage"] for path in remote.glob("entries/*")}
    assert kinds == {"index"}
    shutil.rmtree(work.results)
    command("pull", "v1")
    assert "not known" not in command("evaluate", "results/tags/v1/m.onnx", "--data", "photos")
    command("verify", "results/tags/v1/m.onnx", "--no-data")
    command("bundle", "results/tags/v1/m.onnx", "out")
    work.build("m.onnx")
    assert "copies of your photos" in command("push")


def test_a_score_on_one_cameras_later_frames_says_that_it_is_of_that_scene(work, case):
    case("leak_neighbouring_frames")
    model = {"recipe": "splat", "data": "d", "image_size": 8, "packets": 4, "steps": 1}
    work.configure(datasets={"d": {"kind": "yolo", "path": "data"}}, models={"m": model})
    said = "\n".join(verdict.cautions(work.build("models/m")["summary"]))
    assert re.search("test score (holds only for that scene|is of scenes already seen)", said)


def test_the_tutorials_app_code_gives_what_load_does_on_deep_photos(work, case, monkeypatch):
    case("tiff_temperatures")
    model = CLASSIFIER | {"export": {"input": "photo"}}
    work.configure(datasets=DATA, models={"m": model}).build("m.onnx")
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    code = code.replace("classifier.int8.onnx", "m.onnx")
    monkeypatch.setenv("HOME", str(work.folder))
    for path in ("data/cold/0.tif", "data/warm/1.tif"):
        shutil.copy(path, "photo.jpg")
        exec(code, found := {})
        wanted = trainmake.load("results/m.onnx")(path).outputs["logits"]
        assert found["logits"][0] == pytest.approx(wanted, abs=1e-4)


def test_a_card_gives_no_score_from_training_photos(work, command):
    datasets = {"photos": PHOTOS["photos"] | {"val_fraction": 0}}
    work.photos().configure(datasets=datasets, models={"m": SPLAT | {"steps": 1}})
    assert "never trained on" not in card_of(work, command)
