"""The shipped config and real data, end to end."""

import contextlib
import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms

from support.work import ROOT, run_export
from trainmake.config.reading import read_yaml

pytestmark = pytest.mark.long


def test_the_shipped_splat_draws_faces_in_a_third_of_its_steps(work, shared):
    local = {
        "datasets": {"photos": {"val_fraction": 0.03}},
        "features": {"looks": {"data": "photos", "resolution": 112}},
        "models": {"splat_decoder": {"steps": 700, "distance_features": "looks"}},
    }
    Path("config.local.yaml").write_text(json.dumps(local))
    work.trainmake("use", shared / "data/faces/images")
    work.snakemake("results/splat_decoder.onnx", "results/splat_decoder.encoder.onnx")
    summary = work.meta("models/splat_decoder")["summary"]
    assert (summary["demo"], summary["warnings"], summary["copied_share"]) == (False, [], 0)
    assert summary["val_psnr"] >= summary["rivals"][0]["val_psnr"] - 0.6
    assert summary["kernel_distance"]["samples"] < 50  # `init: pca` gives about 65
    assert abs(summary["kernel_distance"]["photos"]) < 3


def test_a_splat_for_reconstructions_beats_pca_on_the_flowers(work, shared):
    photos = {"kind": "images", "path": str(shared / "data/flowers/images"), "val_fraction": 0.1}
    model = {"recipe": "splat", "data": "photos", "init": "pca", "steps": 1000, "batch": 32}
    work.configure(datasets={"photos": photos}, models={"splat_decoder": model})
    work.snakemake("results/splat_decoder.onnx")
    summary = work.meta("models/splat_decoder")["summary"]
    assert (summary["demo"], summary["steps"], summary["warnings"]) == (False, 1000, [])
    assert summary["val_psnr"] >= summary["rivals"][0]["val_psnr"] >= 18.8
    codes = np.random.default_rng(5).standard_normal((64, 128), np.float32)
    samples = run_export("splat_decoder.onnx", z_latent=codes)
    assert (
        np.mean([np.mean((a - b) ** 2) for n, a in enumerate(samples) for b in samples[:n]]) >= 0.1
    )


@torch.no_grad()
def direct(model, path):
    image = Image.open(path)
    if (profile := image.info.get("icc_profile")) and image.mode == "RGB":
        with contextlib.suppress(ImageCms.PyCMSError):  # one photo's profile is damaged
            image = ImageCms.profileToProfile(
                image, io.BytesIO(profile), ImageCms.createProfile("sRGB")
            )
    unit = np.asarray(image.convert("RGB").resize((224, 224), Image.Resampling.BICUBIC)) / 255
    pixels = torch.tensor((unit - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))
    tokens = model(pixels.permute(2, 0, 1)[None].float()).last_hidden_state[0, 1:]
    return torch.nn.functional.layer_norm(tokens, [384]).amax(0)


def test_the_probe_on_coco_reaches_its_map_from_features_that_match_transformers(work, shared):
    import transformers

    Path("config.local.yaml").write_text(
        json.dumps(
            {
                "datasets": {"objects": {"path": str(shared / "data/coco")}},
                "features": {"pooled": {"pool": "max"}},
            }
        )
    )
    assert work.build("models/presence")["summary"]["val_map"] >= 0.52
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    for split, count in (("train", 226), ("val", 206), ("test", 31)):
        ids = json.loads(work.read(f"features/pooled/{split}/img_ids.json"))
        work.build(f"features/pooled/{split}/pooled.npy")
        pooled = work.array(f"features/pooled/{split}/pooled.npy")
        assert (ids, pooled.shape, pooled.dtype) == (sorted(ids), (count, 384), np.float16)
        for number, row in zip(ids[::-8], pooled[::-8], strict=True):
            wanted = direct(
                model, shared / f"data/coco/{split.replace('test', 'train')}2017/{number:012d}.jpg"
            )
            assert torch.cosine_similarity(torch.from_numpy(row).float(), wanted, 0) >= 0.999


def test_the_shipped_config_builds_its_teachers_alone_and_then_the_rest(work):
    fewer_steps = {
        "splat_decoder": {"steps": 5},
        "presence_student": {"steps": 5},
        "locator": {"steps": 500},
        "locator_student": {"steps": 500},
    }
    smaller = {
        "datasets": {"objects": {"demo_items": 40}, "photos": {"demo_items": 40}},
        "features": {"pooled": {"resolution": 56}},
    }
    phases = {"frame_generator": {"phases": [{"steps": 60, "lr": 3e-3}, {"steps": 60, "lr": 3e-3}]}}
    Path("config.local.yaml").write_text(json.dumps(smaller | {"models": fewer_steps | phases}))
    work.run(
        [
            word
            for word in work.command("--until", "teacher_outputs", "--max-threads", "1")
            if word != "-j1"
        ]
    )
    assert len(list(work.results.glob("teachers/*/*/arrays.json"))) == 5
    assert {path.name for path in work.results.glob("models/*")} == {"presence", "locator"}

    work.env["HF_HUB_OFFLINE"] = "1"
    work.snakemake("-j4", "--max-threads", "1")
    assert len(list(work.results.glob("*.onnx"))) == 8
    teacher, student, frames = (
        work.meta(f"models/{name}")["summary"]
        for name in ("locator", "locator_student", "frame_generator")
    )
    assert teacher["val_median_error_m"] < teacher["baseline"]["val_median_error_m"]
    assert student["val_median_error_m"] <= teacher["val_median_error_m"] + 0.1001
    assert student["parameters"] <= teacher["parameters"] / 4
    assert frames["val_psnr"] >= max(
        frames["baseline"]["val_psnr"] + 3, frames["val_psnr_shuffled_states"] + 1
    )
    assert "Nothing to be done" in work.snakemake()
    work.snakemake("--report", "snakemake.html")
    assert "report.html" in Path("snakemake.html").read_text()

    (wifi,), (screens,) = work.results.glob("demo/dloc-*"), work.results.glob("demo/frames-*")
    assert (
        work.trainmake("predict", "results/locator_student.onnx", wifi / "c.mat").count(" m\ty ")
        == 400
    )
    work.trainmake(
        "predict",
        "results/frame_generator.onnx",
        screens / "hint/000000.png",
        "--state",
        1,
        0,
        0,
        0,
    )
    assert Image.open("results/predictions/frame_generator-000000.png").size == (64, 96)


def test_swapped_flower_labels_head_the_suspects(work, shared):
    dataset = {"kind": "images", "path": str(shared / "data/flowers/images")}
    work.configure(datasets={"photos": dataset}).build("index/photos")
    items, random = work.lines("index/photos/items.jsonl")[::3], np.random.default_rng(0)
    train, classes = (
        [i for i in items if i["split"] == "train"],
        sorted({i["label"] for i in items}),
    )
    swapped = [train[place] for place in random.choice(len(train), len(train) // 50, replace=False)]
    for item in swapped:
        item["label"] = str(random.choice([name for name in classes if name != item["label"]]))
    lines = (json.dumps({"file": item["id"], "label": item["label"]}) for item in items)
    (manifest := Path("labels.jsonl").absolute()).write_text("\n".join(lines))
    config = read_yaml(ROOT / "examples/classifier.yaml")
    config["datasets"]["photos"] = dataset | {"manifest": str(manifest)}
    work.configure(**config).build("models/probe")
    rows = list(csv.DictReader(work.read("models/probe/suspects.csv").decode().splitlines()))
    first = {row["id"] for row in rows[: len(rows) // 20]}
    assert np.mean([item["id"] in first for item in swapped]) >= 0.8
