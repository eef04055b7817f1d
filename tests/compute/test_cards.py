"""Local jobs on a machine with several cards, for which a script stands in."""

import os
import threading
from pathlib import Path

import pytest

from support.work import PHOTOS, STORE
from trainmake.compute import cards

FOUR = ["GPU-a", "GPU-b", "GPU-c", "GPU-d"]


@pytest.fixture
def four_cards(work, monkeypatch):
    (script := work.folder / "bin/nvidia-smi").parent.mkdir()
    script.write_text(f"#!/bin/sh\nprintf '%s\\n' {' '.join(FOUR)}\n")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{script.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # so that it is restored
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    work.env = {**os.environ}
    return work


def test_the_users_own_choice_of_cards_is_kept(four_cards, monkeypatch):
    assert cards.visible() == FOUR
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    assert cards.visible() == ["3", "1"]


def test_a_job_waits_until_enough_cards_are_free(four_cards):
    got = []

    def second():
        with cards.claimed(STORE, FOUR, 2):
            got.append(os.environ["CUDA_VISIBLE_DEVICES"])

    with cards.claimed(STORE, FOUR, 3):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "GPU-a,GPU-b,GPU-c"
        (thread := threading.Thread(target=second)).start()
        thread.join(0.5)
        assert not got
    thread.join()
    assert len(set(got[0].split(","))) == 2


@pytest.mark.slow
def test_beside_a_card_each_job_is_a_python_of_its_own(four_cards):
    """That is what a GPU, a Mac and a cluster get. Here torch cannot use the card, and says so."""
    for name in ("watched.py", "forked.py"):
        (work := four_cards).own_file(name)
    model = {"recipe": "forked.py:Forked", "data": "photos", "image_size": 8, "steps": 2}
    work.photos().configure(device="auto", datasets=PHOTOS, models={"m": model})
    work.build("images/photos/crop8")
    assert "nvidia-smi lists a card" in work.cold().snakemake("results/m.onnx")
    notes = Path("processes.txt").read_text().splitlines()
    pids, forked, _ = zip(*map(str.split, notes), strict=True)
    assert (len(set(pids)), set(forked)) == (3, {"False"})


@pytest.mark.slow
def test_four_models_train_at_once_and_never_two_on_one_card(four_cards):
    work, names = four_cards, "abcde"
    for name in ("watched.py", "meeting.py"):
        work.own_file(name)
    model = {"recipe": "meeting.py:Meeting", "data": "photos", "image_size": 8, "steps": 1}
    models = {name: model | {"lr": 1e-3 * (1 + n)} for n, name in enumerate(names)}
    work.photos().configure(device="auto", datasets=PHOTOS, models=models)
    work.build("images/photos/crop8")
    work.env["MEETING"] = "4"
    work.snakemake(*(f"results/models/{name}/chunks/1.json" for name in names), "-j8")
    assert {Path(f"began-{name}").read_text() for name in names} == set(FOUR)
