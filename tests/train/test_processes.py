"""One model in several processes, through real Snakemake and torchrun."""

import os
import random
import shutil
import signal
from pathlib import Path

import psutil
import pytest
import safetensors.torch
import torch

from support import recipes
from support.work import PHOTOS, SPLAT, STORE, errors, wait_until
from trainmake.errors import UserError
from trainmake.snakemake.retries import Retries
from trainmake.train.run import runs

PLAIN = {"recipe": "plain.py:Plain", "data": "photos", "image_size": 8, "steps": 6, "batch": 13}


def plain(work, **settings):
    work.own_file("plain.py")
    work.photos().configure(datasets=PHOTOS, models={"m": PLAIN | {"lr": 0.1} | settings})
    work.build("images/photos/crop8")
    return work


def finished(work, model="m"):
    """Its last weights and history. Its runs are then removed."""
    work.build(f"models/{model}")
    found = [work.read(f"models/{model}/{name}") for name in ("last.safetensors", "metrics.csv")]
    for run in runs(STORE):
        if run.about()["model"] == model:
            run.entry.remove()
    STORE.entry(work.meta(f"models/{model}")["fingerprint"]).remove()
    shutil.rmtree(work.results / "models" / model)
    return found


def assert_same_weights(found, wanted):
    torch.testing.assert_close(*map(safetensors.torch.load, (found, wanted)), atol=1e-6, rtol=0)


def steps(rank):
    path = Path(f"steps-{rank}.txt")
    return [tuple(map(int, line.split())) for line in path.open()] if path.exists() else []


def assert_gone(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert not any(map(alive, psutil.wait_procs(processes, 3)[1]))


def test_passes_over_a_batch_give_its_whole_gradient(work):
    whole = finished(plain(work))[0]
    assert_same_weights(finished(plain(work, accumulate=3))[0], whole)
    assert whole != finished(plain(work, batch=6))[0]


def test_a_batch_that_is_too_small_to_divide_is_refused(work):
    with pytest.raises(UserError, match=r"m\.batch: is 13, and must give two rows to each of 8"):
        plain(work, processes=2, accumulate=4)
    with pytest.raises(UserError, match="rows cannot give two to each of 16 pieces"):
        plain(work, batch=64, accumulate=16).build("models/m")


@pytest.mark.slow
def test_two_processes_learn_what_one_does_and_a_run_may_change_between_them(work):
    alone = finished(plain(work))[0]
    plain(work, processes=2, accumulate=2).snakemake("results/models/m/chunks/4.json")
    assert [step for step, _ in steps(1)] == [0, 0, 1, 1, 2, 2, 3, 3]
    assert plain(work).build("models/m")["summary"]["phases"][0]["divisions"] == [
        {"from_step": 0, "processes": 2, "accumulate": 2},
        {"from_step": 4, "processes": 1, "accumulate": 1},
    ]
    assert_same_weights(finished(work)[0], alone)


@pytest.mark.long
def test_a_signal_to_one_stops_both_at_one_step_and_a_death_leaves_no_orphan(work):
    plain(work.cold(), processes=2, steps=10**5, chunk_steps=10**5)
    output = "results/models/m/chunks/100000.json"

    def ended(number, victim):
        before, run = len(steps(1)), work.start(output)
        wait_until(lambda: len(steps(1)) > before + 5, run)
        family, second = psutil.Process(run.pid).children(True), psutil.Process(steps(1)[-1][1])
        os.kill(
            {"second": second.pid, "launcher": second.ppid(), "group": -run.pid}[victim], number
        )
        assert run.wait(60)
        assert_gone(family)
        assert not errors(run.log.read_text())
        return run.log.read_text()

    for number, victim in ((signal.SIGUSR1, "second"), (signal.SIGINT, "group")):
        assert "m: saved at step" in ended(number, victim)
        wanted = list(range(runs(STORE)[0].step()))
        assert [step for step, _ in steps(0)] == [step for step, _ in steps(1)] == wanted
    assert "process 2 of 2 was ended by SIGKILL" in ended(signal.SIGKILL, "second")
    assert (retries := Retries(STORE)).should_retry(output, "m")
    assert retries.memory_factor("m") == 2
    ended(signal.SIGKILL, "launcher")


@pytest.mark.slow
def test_a_fault_in_another_process_is_the_jobs_one_error(work):
    plain(work, processes=2).env["FAILING_RANK"] = "1"
    (error,) = errors(work.snakemake(output := "results/models/m/chunks/6.json", ok=False))
    assert "this process cannot go on" in error
    assert not Retries(STORE).should_retry(output, "m")


@pytest.mark.long
@pytest.mark.parametrize(
    "model", ["splat_q", "student", "taught", "longer_dloc", "locator", "frames"]
)
def test_every_recipe_learns_in_two_processes_as_in_one(work, model):
    def losses(**settings):
        phase = {"steps": 75, "batch": 32, "val_steps": 25}
        recipes.configure(work, **{model: {"phases": [phase]} | settings}).photos(60)
        next(recipes.phases(work, model))
        if "processes" in settings:
            work.snakemake(f"results/models/{model}/chunks/75.json")
        rows = finished(work, model)[1].decode().splitlines()
        return [float(row.split(",")[rows[0].split(",").index("loss")]) for row in rows[1:]]

    one, two = losses(), losses(processes=2)
    assert two == pytest.approx(losses(accumulate=2), rel=0.02)
    assert two == pytest.approx(one, rel=0.15)
    assert two[-1] < two[0]


@pytest.mark.long
def test_random_kills_change_no_byte_of_a_run_in_two_processes(work):
    phases = [{"steps": 150}, {"steps": 100}]
    splat = SPLAT | {"processes": 2, "phases": phases, "val_steps": 40, "save_seconds": 0.1}
    work.photos().configure(datasets=PHOTOS, models={"m": splat})
    work.snakemake(output := "results/models/m/chunks/250.json")
    undisturbed, chance = finished(work), random.Random(0)

    def step():
        return sum(run.step() for run in runs(STORE))

    for victim in chance.sample(["group", "launcher", 0, 1], 4):
        goal, run = step() + chance.randint(5, 40), work.cold().start(output)
        wait_until(lambda goal=goal: step() >= goal, run)
        family = psutil.Process(run.pid).children(True)
        pids = {"group": -run.pid, "launcher": family[0].pid}
        os.kill((pids | dict(enumerate(each.pid for each in family[1:])))[victim], signal.SIGKILL)
        assert run.wait(60)
        assert_gone(family)
    work.is_cold = False
    work.snakemake(output)
    assert finished(work) == undisturbed


@pytest.mark.slow
def test_processes_share_validation_and_give_the_score_of_the_saved_network(work):
    plain(work, recipe="plain.py:Sharing", nodes=2).snakemake("results/models/m/chunks/6.json")
    summary = work.build("models/m")["summary"]
    counts = [len(Path(f"validated-{rank}.txt").read_text()) for rank in (0, 1)]
    assert (sum(counts), max(counts) - min(counts) <= 2) == (summary["n_held_out"], True)
    assert summary["phases"][0]["best"] == summary["val_loss"]
