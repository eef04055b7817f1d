"""Users' own recipes."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from support.networks import save_timm
from support.work import CHAIN, PHOTOS, ROOT, trained
from trainmake.config.reading import read_yaml
from trainmake.datasets.arrays import demo
from trainmake.errors import UserError
from trainmake.userfiles import usercode

OWN = {
    "recipe": "learners.py:FromPhotos",
    "data": "photos",
    "image_size": 8,
    "steps": 60,
    "lr": 0.02,
}


def own(work, datasets=PHOTOS, **settings):
    work.own_file("learners.py")
    return work.configure(datasets=datasets, models={"own": OWN | settings})


def example(work, name):
    shutil.copytree(ROOT / "examples" / name, f"examples/{name}")
    return read_yaml(ROOT / f"examples/{name}.yaml")


def test_batches_carry_labels_and_the_test_split_is_scored_apart(work):
    datasets = {"photos": PHOTOS["photos"] | {"test_fraction": 0.15}}
    summary = own(work.photos(40), datasets).build("models/own")["summary"]
    counts = work.meta("index/photos")["summary"]
    assert summary["val_accuracy"] == summary["test_accuracy"] == 1
    assert summary["val_rows"] == counts["n_val"] != counts["n_test"] == summary["test_rows"]
    assert "test" not in work.read("models/own/metrics.csv").decode()


def test_it_can_learn_from_features_and_a_teacher_without_any_image_cache(chain):
    chain.own_file("learners.py")
    model = {
        "recipe": "learners.py:FromFeatures",
        "features": "pooled",
        "teacher": "probe",
        "steps": 100,
        "lr": 0.05,
    }
    meta = chain.configure(**CHAIN | {"models": CHAIN["models"] | {"own": model}}).build(
        "models/own"
    )
    assert "data" not in meta["inputs"]
    assert meta["summary"]["val_accuracy"] == chain.meta("models/probe")["summary"]["val_accuracy"]


def test_an_export_records_a_photos_preprocessing_only_where_that_is_true(work, command):
    def recorded(gain):
        meta = own(work.photos(), steps=1, recipe_args={"gain": gain}).build("own.onnx")
        return meta["summary"]["metadata"]["preprocessing"]["kind"]

    np.save("row.npy", np.zeros((3, 8, 8)))
    for gain, kind in ((1, "image"), (2, "arrays")):
        assert recorded(gain) == kind
        assert "own-row.npy" in command("predict", "results/own.onnx", "row.npy")
    assert "takes arrays" in command("predict", "results/own.onnx", "photos/day/0000.jpg", ok=False)


def test_its_files_are_in_the_fingerprint_and_may_not_change_under_it(work):
    Path("weight.txt").write_text("1")
    settings = {"recipe": "learners.py:WithFile", "files": ["weight.txt"], "steps": 2}
    before = own(work.photos(), **settings).build("models/own")["fingerprint"]
    Path("weight.txt").write_text("2")
    assert "models/own" in work.stale()
    assert work.build("models/own")["fingerprint"] != before
    with pytest.raises(UserError, match=r"weight\.txt changed"):
        own(work, **settings, recipe_args={"meddle": True}).build("models/own")


def test_modules_beside_a_file_are_imported_in_every_form_and_never_from_a_stale_copy(tmp_path):
    sources = {
        "main.py": "import one, space.two\nfrom .three import C\nfrom pack import D\n"
        "def total():\n import late\n return one.A + space.two.B + C + D + late.E",
        "one.py": "A = 1",
        "space/two.py": "B = 10",
        "three.py": "C = 100",
        "pack/__init__.py": "from .inner import D",
        "pack/inner.py": "D = 1000",
        "late.py": "E = 10000",
    }
    for name, source in sources.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    total = usercode.load(tmp_path / "main.py", "total")
    (tmp_path / "late.py").write_text("E = 20000")
    assert total() == 11111
    (tmp_path / "pack/inner.py").write_text("D = 2000")
    assert usercode.load(tmp_path / "main.py", "total")() == 22111


@pytest.mark.slow
def test_the_array_example_trains_and_new_labels_or_an_edited_import_retrain_it(work):
    config = example(work, "arrays")
    Path("data").mkdir()
    demo.draw(Path("data"), 600)
    config["datasets"]["signals"] |= {"path": "data", "arrays": {"x": "x.npy", "y": "y.npy"}}
    config["models"]["shapes"]["steps"] = 200
    assert trained(work.configure(**config).snakemake("results/shapes.onnx"))
    assert work.meta("models/shapes")["summary"]["test_accuracy"] > 0.9
    np.save("data/y.npy", np.random.default_rng(0).permutation(np.load("data/y.npy")))
    assert trained(work.snakemake("results/models/shapes/DONE"))
    assert work.meta("models/shapes")["summary"]["test_accuracy"] < 0.6
    with Path("examples/arrays/layers.py").open("a") as file:
        file.write("# An edit.\n")
    assert "models/shapes" in work.stale()


@pytest.mark.slow
def test_the_import_example_exports_a_network_from_elsewhere_without_a_step(work):
    work.configure(**example(work, "import")).run([sys.executable, "examples/import/elsewhere.py"])
    assert not trained(work.snakemake())
    angles = np.float32([[-1], [0.5], [2]])
    (found,) = onnxruntime.InferenceSession("results/sine.onnx").run(None, {"angle": angles})
    assert np.abs(found - np.sin(angles)).max() < 0.05
    about = json.loads(work.read("sine.onnx.meta.json"))["summary"]["metadata"]
    assert about["preprocessing"] == {"kind": "arrays"}
    assert (
        "model.py"
        in work.read(
            work.meta("models/sine")["inputs"]["recipe"]["path"][8:-9] + "files.jsonl"
        ).decode()
    )
    work.trainmake("verify", "results/sine.onnx")


def test_the_example_with_a_task_gets_a_pretrained_network_and_the_tasks_scores(work, command):
    save_timm("test_resnet", "tiny")
    config = example(work, "task")
    config["models"]["focal"] |= {"network": "./tiny", "image_size": 32, "steps": 60, "lr": 0.01}
    work.photos(40).configure(**config | {"datasets": PHOTOS})
    assert work.build("focal.onnx")["summary"]["metadata"]["classes"] == ["day", "night"]
    summary = work.meta("models/focal")["summary"]
    assert summary["val_accuracy"] == 1 > summary["baseline"]["val_accuracy"]
    assert "night" in command("predict", "results/focal.onnx", "photos/night/0001.jpg")
    assert "1.000" in command("evaluate", "results/focal.onnx", "--data", "photos")
