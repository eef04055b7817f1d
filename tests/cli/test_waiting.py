"""Choosing steps for a time, and chunks for a card."""

import pytest
import yaml

from support.work import PHOTOS, SPLAT
from trainmake.checking import estimates
from trainmake.compute import cards
from trainmake.pipeline.validation import validate


def steps_written(work):
    return yaml.safe_load((work.folder / "config.local.yaml").read_text())["models"]["splat"][
        "steps"
    ]


def test_minutes_gives_the_steps_that_fill_the_time_left_by_the_rest(work, command, monkeypatch):
    def estimate(graph, name, indexes):
        training = 0.5 * graph.config.models[name].steps
        return {"seconds": 70 + training, "training_seconds": training}

    monkeypatch.setattr(estimates, "estimate", estimate)
    work.photos().splat()
    for minutes, steps in ((2, 100), (9.5, 1000)):
        assert f"{steps} steps" in command("use", "photos", "--minutes", minutes)
        assert steps_written(work) == steps
    assert "needs about 80 s" in command("use", "photos", "--minutes", 1, ok=False)
    assert "above 0" in command("use", "photos", "--minutes", "nan", ok=False)
    assert steps_written(work) == 1000


@pytest.mark.slow
def test_minutes_times_the_real_model(work, command):
    work.photos().splat()
    command("use", "photos", "--minutes", 600)
    assert steps_written(work) > 1000


@pytest.mark.parametrize(
    ("device", "has_card", "own", "wanted"),
    [
        ("auto", False, {}, 500),
        ("auto", True, {}, 20_000),
        ("cuda", False, {}, 20_000),
        ("cpu", True, {}, 500),
        ("cuda", True, {"chunk_steps": 500}, 500),
    ],
)
def test_a_card_gets_long_chunks_and_a_plan_keeps_them(monkeypatch, device, has_card, own, wanted):
    monkeypatch.setattr(cards, "visible", lambda: ["0"] * has_card)
    config = validate({"device": device, "datasets": PHOTOS, "models": {"m": SPLAT | own}})
    monkeypatch.setattr(cards, "visible", lambda: ["0"] * (not has_card))
    assert validate(config.model_dump(mode="json")).models["m"].chunk_steps == wanted
