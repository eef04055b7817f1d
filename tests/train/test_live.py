"""What can be watched while a model trains."""

import os
import signal
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from support.work import PHOTOS, wait_until
from trainmake.train import live
from trainmake.train.run import read_metrics

WATCHED = {"recipe": "watched.py:Watched", "data": "photos", "image_size": 8, "batch": 4}


def watched(work, **settings):
    work.own_file("watched.py")
    return work.photos().configure(datasets=PHOTOS, models={"m": WATCHED | settings})


def events(model):
    return EventAccumulator(f"results/tensorboard/{model}", {"scalars": 0, "images": 0}).Reload()


def assert_same_curves(model):
    rows, read = read_metrics(Path(f"results/models/{model}/metrics.csv")), events(model)
    keys = set(rows[-1]) - {"step", "phase"}
    assert set(read.Tags()["scalars"]) == keys
    for key in keys:
        wanted = [(row["step"], pytest.approx(row[key])) for row in rows if key in row]
        assert [(each.step, each.value) for each in read.Scalars(key)] == wanted


def test_metrics_are_appended_unless_a_column_is_new(work, monkeypatch):
    whole, sizes = live.write_metrics, []
    monkeypatch.setattr(
        live, "write_metrics", lambda p, rows: sizes.append(len(rows)) or whole(p, rows)
    )
    watched(work, steps=300, val_steps=100).build("models/m")
    assert sizes == [0, 1, 4]
    assert work.read("models/m/live/metrics.csv") == work.read("models/m/metrics.csv")


def test_events_follow_phases_and_start_again_for_other_settings(work):
    for rate in (1e-3, 1e-2):
        work.photos().splat(lr=rate, phases=[{"steps": 7}, {"steps": 5}]).build("models/splat")
        assert_same_curves("splat")
        assert [each.step for each in events("splat").Images("samples")] == [5, 7, 12]


@pytest.mark.slow
def test_a_killed_run_shows_its_step_and_repeats_and_loses_no_event(work, command):
    watched(work, steps=600, chunk_steps=1000, val_steps=50).build("models/m/chunks/110")
    work.env["EVERY_STEP_SECONDS"] = "0.03"
    process = work.start("results/models/m/DONE")
    wait_until(lambda: events("m").Scalars("loss")[-1].step >= 175, process)
    _, state, step, *_ = command("status").splitlines()[3].split()
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert (state, int(step.partition("/")[0]) >= 175) == ("training", True)
    work.build("models/m")
    assert_same_curves("m")
    assert work.read("models/m/live/metrics.csv") == work.read("models/m/metrics.csv")
