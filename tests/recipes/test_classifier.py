"""The `classifier` recipe, and the views that its teacher stores."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from support.networks import save_timm, save_transformers
from support.work import CLASSIFIER, PHOTOS, POOLED, photo, run_export
from trainmake.config.augmentation import ViewSettings
from trainmake.errors import UserError
from trainmake.recipes.base import to_unit, views
from trainmake.train import weights


def configure(work, stored=None, **settings):
    work.own_file("backbone.py")
    return work.configure(
        datasets=PHOTOS,
        features={"pooled": POOLED},
        models={"probe": {"recipe": "probe", "features": "pooled"}, "c": CLASSIFIER | settings},
        teachers={"probe": stored},
    )


def state(name="c"):
    return weights.read(Path(f"results/models/{name}/model.safetensors"))[0]


def test_it_learns_from_labels_and_lists_every_prediction(work):
    summary = configure(work.photos(40)).build("models/c")["summary"]
    assert summary["val_accuracy"] == summary["val_balanced_accuracy"] == 1
    assert 0.6 < summary["val_accuracy_interval"][0] < 0.9
    with Path("results/models/c/predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == summary["n_held_out"] + summary["n_test"]
    assert all(
        row["id"].startswith(row["predicted"]) and float(row["confidence"]) > 0.5 for row in rows
    )


@pytest.mark.parametrize("teacher", [None, {"views": 3}])
def test_photos_without_labels_learn_from_the_teacher(work, teacher):
    work.photos(40)
    for path in sorted(Path("photos").glob("*/00[12]?.jpg")):
        path.rename(f"photos/{path.name}")
    summary = configure(work, teacher, teacher="probe", alpha=0, features="pooled").build(
        "models/c"
    )["summary"]
    assert [row["val_accuracy"] for row in summary["comparison"][:2]] == [1, 1]
    history = list(csv.DictReader(work.read("models/c/metrics.csv").decode().splitlines()))
    assert float(history[-1]["features"]) < float(history[0]["features"])


def test_a_stored_view_drawn_again_gives_the_stored_logits(work):
    models = {"big": CLASSIFIER, "small": CLASSIFIER | {"teacher": "big", "steps": 2}}
    work.photos().configure(datasets=PHOTOS, models=models, teachers={"big": {"views": 2}})
    work.build("models/small", "big.onnx")

    rows = [row["id"] for row in work.lines("images/photos/squash16/rows.jsonl")]
    chosen = [rows.index(row["id"]) for row in work.lines("teachers/big/train/rows.jsonl")]
    images = to_unit(torch.from_numpy(work.array("images/photos/squash16/images.npy")[chosen]))
    stored, logits = (work.array(f"teachers/big/train/{n}.npy") for n in ("views", "view_outputs"))
    drawn = views.draw(images, torch.from_numpy(stored[:, 1]), 16).contiguous().numpy()
    found = run_export("big.onnx", image=drawn)
    np.testing.assert_allclose(found, logits[:, 1], atol=0.02)
    assert np.abs(logits[:, 0] - logits[:, 1]).max() > 0.1
    assert list(json.loads(work.read("teachers/big/val/arrays.json"))["arrays"]) == ["outputs"]


def test_shards_and_chunks_change_no_byte_of_the_views_or_the_student(work):
    names = [
        "models/c/model.safetensors",
        *(f"teachers/probe/train/{n}.npy" for n in ("views", "view_outputs")),
    ]
    configure(work.photos(60), {"views": 2}, teacher="probe").build("models/c")
    whole = list(map(work.read, names))
    shutil.rmtree(work.results)
    configure(work, {"views": 2, "shards": 3}, teacher="probe", chunk_steps=7).build("models/c")
    assert list(map(work.read, names)) == whole


def test_with_many_classes_only_the_highest_logits_are_stored(work):
    for seed in range(40):
        photo(Path("photos", "abcde"[seed % 5], f"{seed}.jpg"), seed)
    configure(work, {"views": 2, "top_k": 2}, teacher="probe", steps=2).build("models/c")
    assert work.array("teachers/probe/train/view_classes.npy").shape[1:] == (2, 2)
    logits = torch.randn(3, 50)
    chances, top = (
        views.restored(*views.shortened(logits, 5), 50).softmax(1),
        logits.topk(5).indices,
    )
    torch.testing.assert_close(chances.gather(1, top), logits.softmax(1).gather(1, top))


def test_a_view_within_no_limits_is_the_photo_and_any_view_stays_inside_it():
    still = ViewSettings(min_crop=1, max_crop=1, flips=False, rotation=0, colour_jitter=0)
    images = torch.rand(4, 3, 8, 8)
    torch.testing.assert_close(
        views.draw(images, views.choose(torch.full((4, 9), 0.5), still), 8), images
    )
    chosen = views.choose(
        torch.rand(500, 9), ViewSettings(min_crop=0.1, max_crop=0.5, rotation=0, flips=True)
    )
    maps = chosen[:, :6].reshape(-1, 2, 3)
    assert maps.abs().sum(2).max() <= 1 + 1e-6
    assert (
        -0.5 <= (areas := maps[..., :2].det()).min() < -0.4 < 0.1 <= areas.abs().min() < areas.max()
    )


def test_a_warm_start_keeps_the_known_classes_when_one_is_added(work):
    configure(work.photos()).build("models/c")
    before = state()
    shutil.copy("results/models/c/model.safetensors", "old.safetensors")
    for seed in range(8):
        photo(Path(f"photos/evening/{seed}.jpg"), 100 + seed, "sunset")
    configure(work, init_from="old.safetensors", steps=1, lr=1e-9).build("models/c")
    # Calibration divides the whole head by one temperature.
    kept, known = state()["head.weight"][[0, 2]], before["head.weight"]
    torch.testing.assert_close(kept / kept.norm(), known / known.norm())


def test_where_photos_tell_nothing_balancing_makes_the_classes_equally_likely(work):
    def chance_of_rare(balance):
        configure(work, balance=balance, label_smoothing=0, lr=0.05).build("models/c")
        return float(state()["head.bias"].softmax(0)[1])

    for number in range(40):
        folder = Path(
            "photos", "val" if number < 8 else "train", "common" if number % 8 else "rare"
        )
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 16 + number)).save(folder / f"{number}.png")
    assert (chance_of_rare(0), chance_of_rare(1)) == pytest.approx((1 / 8, 1 / 2), abs=0.1)


@pytest.mark.slow
def test_a_pretrained_network_is_fine_tuned_except_for_its_frozen_layers(work):
    start = save_timm("test_resnet").state_dict()
    configure(work.photos(), network="model", stages=2, frozen=0.2, image_size=32, steps=3).build(
        "c.onnx"
    )
    found = weights.under(state(), "body.backbone.module.")
    same = {name for name, values in found.items() if torch.equal(values, start[name])}
    assert {"conv1.0.weight", "conv1.1.running_mean"} <= same
    trained = (name for name in found if name.startswith("layer2") and name.endswith("weight"))
    assert same.isdisjoint(trained)
    assert "layer2.0.bn1.running_mean" in same  # `frozen_norm`
    assert not any(name.startswith("layer3") for name in found)


def pretrained(work, name="mobilenetv3_small_050", **settings):
    if not Path("model").exists():
        save_timm(name)
    model = {
        "recipe": "classifier",
        "data": "photos",
        "network": "model",
        "image_size": 32,
        "batch": 8,
    }
    return work.configure(datasets=PHOTOS, models={"c": model | settings})


@pytest.mark.slow
def test_a_head_that_starts_as_a_probe_needs_no_step_and_a_worse_one_gets_a_warning(work):
    summary = pretrained(work.photos(40), "test_resnet", steps=1, lr=1e-9).build("models/c")[
        "summary"
    ]
    assert summary["val_accuracy"] == summary["rivals"][0]["val_accuracy"] == 1
    assert "score_cautions" not in summary
    summary = pretrained(work, steps=4, lr=3, frozen=0, head_lr_scale=1e-9).build("models/c")[
        "summary"
    ]
    assert "worse than a probe on its own backbone" in summary["score_cautions"][0]


@pytest.mark.slow
def test_the_rate_follows_the_size_of_the_published_weights(work):
    published = save_timm("test_resnet").state_dict()
    name = "layer4.0.downsample.1.weight"
    sizes = [each.square().mean().sqrt() for each in published.values() if each.ndim > 1][:-1]
    pretrained(work.photos(), steps=1, weight_decay=0).build("models/c")
    step = (state()[f"body.backbone.module.{name}"] - published[name]).abs().max()
    assert step == pytest.approx(3e-4 * 10 * np.median(sizes), rel=0.02)


@pytest.mark.slow
def test_a_layer_that_never_runs_is_dropped_even_from_given_weights(work):
    unused = "body.backbone.module.conv_head.weight"
    pretrained(work.photos(), steps=1).build("models/c")
    assert unused not in state()
    published = load_file("model/model.safetensors")
    save_file(state() | {unused: published["conv_head.weight"]}, "given.safetensors")
    pretrained(work, steps=1, init_from="given.safetensors").build("models/c")
    assert unused not in state()


def test_refreshed_statistics_are_those_of_the_whole_training_photos(work):
    configure(work.photos(), steps=2).build("models/c")
    rows = [row["split"] == "train" for row in work.lines("images/photos/squash16/rows.jsonl")]
    images = to_unit(torch.from_numpy(work.array("images/photos/squash16/images.npy")[rows]))
    first = torch.nn.functional.conv2d(images, state()["body.0.weight"], stride=2, padding=1)
    torch.testing.assert_close(
        state()["body.1.running_mean"], first.mean((0, 2, 3)), atol=0.01, rtol=0
    )


def test_it_takes_coco_and_a_network_of_the_users_own(work):
    Path("net.py").write_text(
        "from torch import nn\ndef make(n): return nn.Sequential(nn.Flatten(), nn.Linear(768, n))"
    )
    datasets = {"photos": {"kind": "coco", "demo_items": 40}}
    count = work.configure(datasets=datasets).build("index/photos")["summary"]["n_classes"]
    model = CLASSIFIER | {"network": "net.py:make", "network_args": {"n": count}, "steps": 3}
    about = work.configure(datasets=datasets, models={"c": model}).build("c.onnx")["summary"][
        "metadata"
    ]
    assert (about["activation"], about["output_shape"]) == ("sigmoid", [count])
    with pytest.raises(UserError, match=rf"gives 2 logits, and the data has {count} classes"):
        work.configure(datasets=datasets, models={"c": model | {"network_args": {"n": 2}}}).build(
            "models/c"
        )


def test_a_swapped_label_and_a_near_copy_head_the_suspects(work):
    for seed in range(40):
        time = ("day", "night")[seed % 2]
        photo(Path("photos", "val" if seed > 31 else "train", time, f"{seed}.jpg"), seed, time)
    Path("photos/train/night/1.jpg").rename("photos/train/day/=1.jpg")
    # Its halves change places, so only its features are like the first one's.
    again = np.roll(np.asarray(Image.open("photos/train/day/4.jpg")), 24, 1)
    Image.fromarray(again).save("photos/val/day/again.png")
    summary = configure(work).build("models/probe")["summary"]
    with Path("results/models/probe/suspects.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0].values())[:3] == ["train/day/=1.jpg", "day", "night"]
    assert {row["id"]: row["near_duplicate"] for row in rows}[
        "train/day/4.jpg"
    ] == "val/day/again.png"
    assert "near copies of training photos" in summary["warnings"][0]
    assert Path("results/models/probe/suspects.png").exists()


@pytest.mark.slow
def test_a_transformer_trains_head_first_and_exports_from_photos(work, command, capfd):
    save_transformers("dinov2")
    phases = [{"frozen": 1, "steps": 2}, {"frozen": 0, "steps": 2}]
    export = {"input": "photo", "int8_max_loss": 1}
    configure(work.photos(), network="model", image_size=36, phases=phases, export=export)
    work.build("models/c/chunks/2")
    assert "Set `image_size` to 32 or 40" in capfd.readouterr().err
    assert "snapshots/c-" in command("snapshot", "c")
    counts = work.build("c.int8.onnx", "c.onnx")["summary"]["from_files"]
    assert counts["agree"] >= counts["photos"] - 1


def test_outputs_that_are_no_numbers_give_a_plain_error(work):
    configure(work.photos(), steps=1).build("models/c")
    spoilt = {k: v - 1e6 if k.endswith("running_var") else v for k, v in state().items()}
    save_file(spoilt, "spoilt.safetensors")
    with pytest.raises(UserError, match="no numbers"):
        configure(work, init_from="spoilt.safetensors", steps=1).build("models/c")
