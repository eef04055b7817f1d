"""The distance of a splat's samples, and the search for copies among them."""

from pathlib import Path

import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from support.work import PHOTOS, POOLED, SPLAT
from trainmake.errors import UserError
from trainmake.overview.ranking import rankings
from trainmake.overview.report.page import render
from trainmake.pipeline.graph import State
from trainmake.recipes.base import to_unit
from trainmake.recipes.splat import recipe
from trainmake.recipes.splat.copies import Neighbours
from trainmake.recipes.splat.distance import kernel_distance

MEASURED = SPLAT | {"distance_features": "pooled"}


def test_the_kernel_distance_is_near_zero_only_for_sets_that_are_drawn_alike():
    a, b = torch.randn(2, 400, 16, generator=torch.Generator().manual_seed(0))
    assert abs(kernel_distance(a, b)) < 0.02
    assert kernel_distance(a + 0.5, b) > 0.5
    assert kernel_distance(a[:1].expand(400, -1), b) > 0.5


def test_a_soft_or_mirrored_copy_is_found_and_a_blend_or_a_new_picture_is_not():
    torch.manual_seed(0)
    photos = F.interpolate(torch.rand(101, 3, 4, 4), 64, mode="bilinear")
    soft = F.avg_pool2d(photos[70:71], 5, 1, 2, count_include_pad=False)
    others = [(photos[1:2] + photos[2:3]) / 2, photos.mean(0, keepdim=True), photos[100:]]
    found = Neighbours.among(photos[:100].split(7), torch.cat([soft, photos[3:4].flip(3), *others]))
    assert found.nearest[:2].tolist() == [70, 3]
    assert (found.closeness < 1 / 3).tolist() == [True, True, False, False, False]
    assert found.copied_share() == pytest.approx(0.4)


def test_a_model_that_draws_its_training_photos_warns(work, monkeypatch):
    def memorised(self, network, count):
        return to_unit(self.sample(self.table("train"), count)["images"])

    monkeypatch.setattr(recipe.Splat, "samples", memorised)
    summary = work.photos().splat().build("models/splat")["summary"]
    assert summary["copied_share"] == 1
    assert "100% of its samples are copies" in summary["warnings"][-1]
    assert (work.results / "models/splat/nearest.png").exists()


def configure(work, datasets=PHOTOS, **models):
    work.own_file("backbone.py")
    return work.configure(datasets=datasets, features={"pooled": POOLED}, models=models)


def test_adding_the_distance_trains_nothing_and_reads_only_the_held_out_features(work):
    export = configure(work.photos(60), m=SPLAT).build("m.onnx")
    plain = work.meta("models/m")["summary"]
    assert "kernel_distance" not in plain
    assert configure(work, m=MEASURED).build("m.onnx")["fingerprint"] == export["fingerprint"]
    measured = work.meta("models/m")["summary"]
    assert measured["phases"] == plain["phases"]
    assert not (work.results / "features/pooled/train").exists()
    assert not work.stale()
    found = measured["kernel_distance"]
    assert list(found) == ["samples", "reconstructions", "midpoints", "photos"]
    assert abs(found["photos"]) < found["samples"] / 2


def test_real_photos_are_measured_as_the_features_stage_saw_them(work):
    work.photos(60)
    for path in Path("photos").glob("*/*"):  # so that the model's picture is the whole photo
        Image.open(path).resize((16, 16)).save(path)
    configure(work, m=MEASURED).build("features/pooled/train")
    found = work.build("models/m")["summary"]["kernel_distance"]["photos"]
    train, val = (
        torch.from_numpy(work.array(f"features/pooled/{split}/pooled.npy"))
        for split in ("train", "val")
    )
    assert found == pytest.approx(kernel_distance(train, val), abs=1e-3)


def test_models_are_ranked_by_their_samples_only_if_all_were_measured(work):
    def ranked(**changed):
        models = {"a": MEASURED, "b": MEASURED | {"init": "random"}} | changed
        configure(work, **models).build("models/a", "models/b")
        return rankings(State(work.graph()))[0]

    work.photos(60)
    summaries = [work.meta(f"models/{each.name}")["summary"] for each in ranked().places]
    assert summaries[0]["kernel_distance"]["samples"] < summaries[1]["kernel_distance"]["samples"]
    assert "distance from the held-out photos: samples" in render(State(work.graph()))
    first, second = ranked(a=MEASURED | {"init": "random"}, b=SPLAT).rows()
    assert (first["model"], first["samples' distance"], second["model"]) == ("b", "", "a")


def test_too_few_held_out_photos_give_no_distance(work):
    datasets = {"photos": PHOTOS["photos"] | {"val_fraction": 0}}
    assert (
        "kernel_distance"
        not in configure(work.photos(), datasets, m=MEASURED).build("models/m")["summary"]
    )


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"distance_features": "poled"}, "models.m.distance_features: 'poled' is not under"),
        ({"data": "other"}, r"must be on its own dataset \(other\), not on photos"),
    ],
)
def test_features_that_cannot_serve_are_refused(work, model, message):
    with pytest.raises(UserError, match=message):
        configure(work, PHOTOS | {"other": {"kind": "images"}}, m=MEASURED | model).graph()
