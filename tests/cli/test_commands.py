import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.work import CHAIN, PHOTOS, SPLAT, STORE, flip_byte, run_export, trained
from trainmake.errors import UserError
from trainmake.export.loading import Exported
from trainmake.tasks.predictor import Example, Predictor
from trainmake.tasks.writer import PredictRequest, Writer
from trainmake.train import run


def test_why_reaches_the_data_and_the_weights(chain, command):
    tree = command("why", "results/student.onnx")
    for part in (
        "results/models/student",
        "results/teachers/probe/train",
        "results/features/pooled/val",
        "└─ photos  [24 items",
        "└─ backbone.py",
    ):
        assert tree.count(part) == 1
    assert "did not make it" in command("why", "config.yaml", ok=False)


def test_one_changed_byte_anywhere_in_a_lineage_fails_verify_by_name(chain, command):
    patterns = (
        "results/.store/packs/*/*.pack",
        "results/**/last.safetensors",
        "results/**/model.safetensors",
        "results/**/*.onnx",
        "results/[!.]*/**/rows.jsonl",
        "photos/day/0000.jpg",
        "backbone.py",
    )
    paths = [path for pattern in patterns for path in Path().glob(pattern)]
    assert len(paths) > 20
    for path in paths:
        flip_byte(path)
        assert f"error: {path} does not match" in command(
            "verify", "results/student.onnx", ok=False
        )
        flip_byte(path)
    command("verify", "results/student.onnx")
    shutil.rmtree("photos")
    assert "photos is not here" in command("verify", "results/student.onnx", ok=False)
    command("verify", "results/student.onnx", "--no-data")


def test_predict_applies_the_recorded_preprocessing_away_from_the_work_folder(
    chain, command, tmp_path
):
    model = shutil.copy("results/student.onnx", tmp_path / "shipped.onnx")
    Path("photos/day/broken.jpg").touch()
    lines = command("predict", model, "photos/day", "photos/night/0001.jpg").splitlines()
    cached = chain.array("images/photos/squash16/images.npy")[:13].transpose(
        0, 3, 1, 2
    ) / np.float32(255)
    logits = run_export("student.onnx", image=cached)
    wanted = [
        f"{('day', 'night')[row.argmax()]} {np.exp(row).max() / np.exp(row).sum():.3f}"
        for row in logits
    ]
    assert [line.split("\t")[1] for line in lines[2:]] == wanted
    assert lines[1].endswith("shipped.onnx.csv too")
    assert lines[0] == "warning: photos/day/broken.jpg is skipped: empty file"
    assert "not an .onnx, .pte or .tflite that trainmake exported" in command(
        "predict", "config.yaml", ok=False
    )


@pytest.mark.long
def test_predict_runs_a_pte(chain, command):
    chain.build("student.pte")
    assert (
        command("predict", "results/student.pte", "photos/night").splitlines()[1:]
        == command("predict", "results/student.onnx", "photos/night").splitlines()[1:]
    )


def test_an_unfinished_run_has_a_status_live_previews_and_a_snapshot(work, command):
    assert "no checkpoint" in (
        work.photos().splat(chunk_steps=7) and command("snapshot", "splat", ok=False)
    )
    run_id = work.build("models/splat/chunks/7")["run"]
    row = command("status").splitlines()[1].split()
    assert (row[:4], row[-1]) == (["splat", "unfinished", "7/12", "val_psnr"], "s")
    assert {path.name for path in Path("results/models/splat/live").iterdir()} >= {
        "metrics.csv",
        "samples.png",
        "reconstructions.png",
    }
    path = command("snapshot", "splat").splitlines()[-1]
    assert path == f"results/snapshots/splat-{run_id}-5.onnx"
    command("verify", path)
    command("predict", path, "--samples", 16, "--out", "drawn")
    assert Image.open(*Path("drawn").iterdir()).size == (8 * 18 + 2, 2 * 18 + 2)


@pytest.mark.slow
def test_check_reports_the_data_and_the_cost_and_trains_nothing(work):
    wifi = {"wifi": {"kind": "dloc", "demo_items": 24}}
    models = {
        "student": CHAIN["models"]["student"],
        "splat": SPLAT,
        "locator": {"recipe": "dloc", "data": "wifi", "width": 2},
    }
    work.photos().configure(
        **CHAIN | {"datasets": PHOTOS | wifi, "models": CHAIN["models"] | models}
    ).own_file("backbone.py")
    Path("photos/empty.jpg").touch()
    Path("photos/notes.txt").write_text("ignored")
    said = work.trainmake("check", *models)
    assert "1 other files ignored" in said
    assert "photos: 1 unusable of 25: empty.jpg (empty file)" in said
    rows = [line.split() for line in said.partition("\nmodel ")[2].splitlines()[1:4]]
    assert [row[0] for row in rows] == list(models)
    assert all(float(row[column]) > 0 for row in rows for column in (1, 3, 5))
    assert not run.runs(STORE)
    assert not (work.results / "index").exists()
    shutil.rmtree("photos")
    assert "no such file or folder" in work.trainmake("check", "splat", ok=False)


def test_init_keeps_what_is_there(work, command):
    Path("config.yaml").write_text("mine")
    assert "kept config.yaml" in command("init", ".")
    assert Path("config.yaml").read_text() == "mine"


def test_removing_an_unusable_photo_trains_nothing_and_still_verifies(work, command, capfd):
    Path(work.photos().folder / "photos/empty.jpg").touch()
    work.splat().build("splat.onnx")
    Path("photos/empty.jpg").unlink()
    capfd.readouterr()
    work.build("splat.onnx")
    assert not trained(capfd.readouterr().err)
    command("verify", "results/splat.onnx")


def test_check_shows_what_it_understood_and_an_unfit_dataset_computes_no_feature(work, command):
    work.photos(8).own_file("backbone.py")
    Path("photos/notes.txt").write_text("none")
    photos = CHAIN["datasets"]["photos"] | {"val_fraction": 0, "group_pattern": r"(\d)\.jpg"}
    work.configure(**CHAIN | {"datasets": {"photos": photos}})
    said = command("check", ok=False)
    for line in (r"day +4 +0", r"train +8 +0, 1, 2", r"1 +they are no pictures +notes\.txt"):
        assert re.search(f"^{line}", said, re.M), said
    assert "cannot serve models.probe: no labelled image is held out" in said
    assert "Each is from nothing" not in said
    with pytest.raises(UserError, match=r"cannot serve models\.probe"):
        work.build("features/pooled/train")


@pytest.mark.slow
def test_check_works_on_a_login_node_that_lacks_the_configs_gpu(work):
    work.photos().splat(processes=2)
    Path("config.local.yaml").write_text("device: cuda:99")
    assert " s without cuda:99, which is not here" in work.trainmake("check")


def test_a_missing_argument_is_not_blamed_on_the_config(work, command):
    said = command("predict", "nothing.onnx", ok=False)
    assert said.strip().endswith("nothing.onnx.")


def test_predict_gives_photos_of_one_name_their_own_files(monkeypatch):
    saved = []
    monkeypatch.setattr(
        Predictor, "from_file", lambda self, path: iter([Example({"x": np.zeros(1)})])
    )
    monkeypatch.setattr(Writer, "show", lambda self, path, outputs, stem: saved.append(stem.name))
    about = {"input_shapes": {"x": [1]}, "preprocessing": {"kind": "arrays"}}
    predictor = Predictor(Exported(Path("m.onnx"), lambda inputs: inputs, about, 1))
    writer = Writer(predictor, PredictRequest(inputs=[], out=Path()))
    writer.write_each(map(Path, ["a/x.npy", "x-2.npy", "b/x.npy", "c/x.npy", "x-1.npy"]))
    assert saved == ["m-x", "m-x-2", "m-x-1", "m-x-3", "m-x-1-1"]
