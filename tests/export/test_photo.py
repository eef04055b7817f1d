"""Exports that take a photo of any size, and int8 files' judging."""

import re
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import trainmake
from support.tasks import configure_classifier
from support.work import CHAIN, CLASSIFIER, PHOTOS, photo
from trainmake.datasets.photos.demo import landscape
from trainmake.errors import UserError
from trainmake.export import front, judging, pictures
from trainmake.tasks.classification.task import Classification


@pytest.mark.parametrize("size", [(24, 24), (200, 151), (31, 500), (9, 13)])
def test_the_resizing_inside_a_file_gives_the_caches_pixels(size):
    image = landscape(np.random.default_rng(0), "day", 64, 48).resize(size)
    wanted = {
        "area": cv2.resize(np.asarray(image), (24, 24), interpolation=cv2.INTER_AREA),
        "bicubic": np.asarray(image.resize((24, 24), Image.Resampling.BICUBIC)),
    }
    for resample, pixels in wanted.items():
        found = front.Resize(24, resample)(torch.tensor(np.asarray(image))[None])
        gap = np.abs(255 * found[0].permute(1, 2, 0).numpy() - pixels)
        assert (gap.mean() < 0.3, gap.max() < 3) == (True, True)  # they round, and it does not


def classifier(work, **export):
    model = CLASSIFIER | {"export": {"input": "photo", **export}}
    return work.photos().configure(datasets=PHOTOS, models={"classifier": model})


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, marks=pytest.mark.long if "pte" in kind else pytest.mark.slow)
        for kind in ("onnx", "int8.onnx", "pte", "int8.pte")
    ],
)
def test_a_photo_export_is_checked_from_files_and_predicts_from_any_size(work, command, kind):
    summary = classifier(work).build(f"classifier.{kind}")["summary"]
    assert summary["from_files"] == {
        "photos": (count := work.meta("index/photos")["summary"]["n_val"]),
        "agree": count,
    }
    assert summary["runtimes"][0].startswith("executorch" if "pte" in kind else "onnxruntime")
    large = photo(Path("large.jpg"), 77, "night", (2500, 700))
    assert (
        command("predict", f"results/classifier.{kind}", large).split("\t")[1].startswith("night")
    )


@pytest.mark.slow
def test_a_photo_export_that_would_mislabel_files_is_refused(work, monkeypatch):
    forward = front.Resize.forward
    monkeypatch.setattr(front.Resize, "forward", lambda self, photo: forward(self, photo) / 9)
    with pytest.raises(UserError, match=r"only \d of \d+ held-out photos get the answer"):
        classifier(work).build("classifier.onnx")


@pytest.mark.slow
def test_a_probe_exports_with_its_backbone_and_evaluate_sets_files_side_by_side(chain, command):
    probe = CHAIN["models"]["probe"] | {"export": {"input": "photo"}}
    chain.build("probe.onnx")
    command("bundle", "results/probe.onnx", "out")
    assert "takes a backbone's features" in Path("out/README.md").read_text()
    assert "takes features" in command(
        "evaluate", "results/probe.onnx", "--data", "photos", ok=False
    )
    chain.configure(**CHAIN | {"models": CHAIN["models"] | {"probe": probe}}).build("probe.onnx")
    files = ("results/probe.onnx", "results/student.onnx")
    rows = [
        line.split()
        for line in command("evaluate", *files, "--data", "photos").splitlines()
        if line.startswith(files)
    ]
    summaries = [chain.meta(f"models/{name}")["summary"] for name in ("probe", "student")]
    assert [(int(row[3]), float(row[4])) for row in rows] == [
        (each["n_test"], pytest.approx(each["test_accuracy"], abs=1e-3)) for each in summaries
    ]
    for seed, name in enumerate(("outdoors/Night/a.jpg", "outdoors/fog/a.jpg"), 100):
        photo(Path("new", "all", name), seed, "night")
    said = command("evaluate", files[0], "--data", "new")
    assert (
        "does not know 1 of the classes, which are left out: fog" in said,
        " 1.000 (" in said,
    ) == (True, True)


@pytest.mark.slow
def test_a_size_limit_holds_the_int8_file_alone_where_there_is_one(work):
    with pytest.raises(UserError, match=r"it takes 0\.0\d MB, and export\.max_size_mb is 0\.001"):
        classifier(work, max_size_mb=0.001).build("classifier.onnx")
    classifier(work, max_size_mb=0.001, formats=["onnx", "int8.onnx"]).build("classifier.onnx")
    with pytest.raises(UserError, match="max_size_mb"):
        work.build("classifier.int8.onnx")


@pytest.mark.parametrize(
    ("rows", "lost", "refused"),
    [(106, 2, False), (106, 6, True), (2000, 15, False), (2000, 38, True), (4, 4, True)],
)
def test_int8_is_refused_only_for_a_loss_that_the_counts_can_show(rows, lost, refused):
    task = Classification({"classes": ["a", "b"], "activation": "softmax"})
    wanted = np.tile([2.0, -2.0], (rows, 1))
    wanted[:lost] /= 20
    found = wanted * np.where(np.arange(rows) < lost, -1, 1)[:, None]
    quality = task.quality(np.zeros(rows, int), {}, None)
    assert bool(judging.int8(quality, {"logits": wanted}, {"logits": found}, None)[1]) == refused


@pytest.mark.parametrize(("fit", "filled"), [("squash", (8, 8)), ("pad", (4, 8))])
def test_an_app_resizes_bilinearly_with_no_filter(fit, filled):
    stripes = np.zeros((32, 64, 3), np.uint8)
    stripes[:, 3::8] = stripes[:, 4::8] = 200  # the only columns that a bilinear eighth reads
    found = pictures.as_bytes(stripes, {"kind": "pixels", "fit": fit, "size": 8}, None)
    assert found.shape == (8, 8, 3)
    assert (found[: filled[0]] == 200).all()
    assert not found[filled[0] :].any()


def test_a_file_for_pixels_is_scored_after_an_apps_resizing(exported, monkeypatch):
    work = configure_classifier(exported("classification"), export={"input": "pixels"})
    summary = work.build("m.onnx")["summary"]
    assert summary["metadata"]["input_shapes"] == {"pixels": [16, 16, 3]}
    assert (summary["scores"]["test_accuracy"], summary["warnings"]) == (1, [])
    as_bytes = pictures.as_bytes
    monkeypatch.setattr(pictures, "as_bytes", lambda *given: as_bytes(*given) // 9)
    configure_classifier(work, export={"input": "pixels", "max_size_mb": 9})
    summary = work.build("m.onnx")["summary"]
    assert summary["scores"]["val_accuracy"] < 0.8
    assert "after a plain bilinear resize" in summary["warnings"][0]
    assert work.build("m.int8.onnx")["summary"]["warnings"] == summary["warnings"]


@pytest.mark.long
def test_a_pte_plans_for_the_longest_side_that_the_user_sets(exported):
    export = {"input": "photo", "longest_side": 128}
    work = configure_classifier(exported("classification"), export=export)
    assert work.build("m.pte")["summary"]["planned_arena_mb"] < 1
    said = work.graph().find("results/m.pte.meta.json").announcement()[1]
    assert re.search(r"plans [\d.]+ kB of working memory, for photos of up to 128 px", said)
    large = photo(Path("large.jpg"), 77, "night", (2500, 700))
    assert trainmake.load("results/m.pte")(large).label == "night"
