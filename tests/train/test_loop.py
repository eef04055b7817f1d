import itertools
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from support.work import PHOTOS, STORE, flip_byte
from trainmake.compute import hardware
from trainmake.config.models import Phase
from trainmake.errors import UserError
from trainmake.train import run
from trainmake.train.replica import Replica
from trainmake.train.step import learning_rate

WATCHED = {
    "recipe": "watched.py:Watched",
    "data": "photos",
    "image_size": 8,
    "steps": 12,
    "batch": 4,
    "val_steps": 3,
}
FILES = ("model.safetensors", "last.safetensors", "metrics.csv")


def watched(work, **settings):
    work.own_file("watched.py")
    Path("steps.txt").write_text("")
    return work.photos().configure(datasets=PHOTOS, models={"m": WATCHED | settings})


def steps_run():
    return list(map(int, Path("steps.txt").read_text().split()))


def result(work, model="splat"):
    work.build(f"models/{model}")
    found = [work.read(f"models/{model}/{name}") for name in FILES]
    shutil.rmtree(work.results)
    return found


def test_chunks_and_activation_checkpointing_change_no_byte(work):
    phases = [{"steps": 7}, {"steps": 5, "lr": 1e-4, "brightness_jitter": 0.2}]
    whole = result(work.photos().splat(phases=phases))

    @settings(max_examples=4)
    @given(st.integers(1, 11), st.booleans())
    def check(chunk_steps, recompute):
        work.splat(phases=phases, chunk_steps=chunk_steps, activation_checkpointing=recompute)
        assert result(work) == whole

    check()


def test_numpy_and_python_draw_by_the_seed_and_the_step_alone(work):
    def draws(**settings):
        Path("draws.txt").write_text("")
        result(watched(work, recipe="watched.py:Drawing", **settings), "m")
        return Path("draws.txt").read_text().split()

    whole = draws()
    assert draws(chunk_steps=5) == whole
    assert len({*whole, *draws(seed=1)}) == 2 * 2 * 12


def test_activation_checkpointing_keeps_less_for_the_backward_pass():
    from trainmake.recipes.dloc.network import DLocNet
    from trainmake.train import recompute

    def kept(network):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda value: sizes.append(value.numel()) or value, lambda value: value
        ):
            network(torch.rand(2, 4, 21, 21))
        return sum(sizes)

    plain = kept(network := DLocNet(4, 4))
    recompute.enable(network)
    assert kept(network) < plain / 3


def test_bf16_resumes_exactly_and_is_another_result(work):
    fp32 = result(work.photos().splat(steps=4))
    Path("config.local.yaml").write_text("precision: bf16")
    whole = result(work)
    assert result(work.splat(steps=4, chunk_steps=3)) == whole
    assert whole[0] != fp32[0]


def test_a_full_card_gives_up_the_rows_and_the_run_goes_on_to_the_same_bytes(
    work, monkeypatch, capfd
):
    whole, learn, seen = result(watched(work), "m"), Replica.learn, []

    def learn_or_run_out(replica):
        seen.append(replica.batches.residence)
        if replica.state.step == 7 and seen[-1] == "device":
            raise torch.OutOfMemoryError("CUDA out of memory")
        return learn(replica)

    monkeypatch.setattr(hardware.Hardware, "spare_bytes", lambda self: 10**10)
    monkeypatch.setattr("trainmake.compute.memory.free", lambda: 10**10)
    monkeypatch.setattr(Replica, "learn", learn_or_run_out)
    assert result(watched(work, chunk_steps=5), "m") == whole
    assert "the training rows will stay off it" in capfd.readouterr().err
    # Each trainer measures its first step before it keeps any row.
    runs = [(place, len(list(steps))) for place, steps in itertools.groupby(seen)]
    assert runs[::2] == [("disk", 1)] * 4
    assert runs[1::2] == [("device", 4), ("device", 2), ("host", 4), ("host", 1)]
    with pytest.raises(torch.OutOfMemoryError):
        watched(work, residence="device").build("models/m")


def test_a_damaged_checkpoint_falls_back_to_the_one_before(work, capfd):
    whole = result(watched(work), "m")
    receipt = watched(work, chunk_steps=4).build("models/m/chunks/8")
    flip_byte(Path(receipt["checkpoint"]["path"]))
    assert result(watched(work), "m") == whole
    assert steps_run() == list(range(4, 12))
    assert "going back to the checkpoint before it" in capfd.readouterr().err


def test_damaged_finished_weights_are_rebuilt_without_training(work):
    watched(work).build("models/m")
    right = work.read("models/m/model.safetensors")
    for path in work.results.glob(".store/*/*.safetensors"):
        flip_byte(path)
    assert result(watched(work), "m")[0] == right
    assert steps_run() == []


def test_a_loss_that_is_not_finite_stops_and_keeps_the_last_good_checkpoint(work, monkeypatch):
    monkeypatch.setenv("NAN_STEP", "7")
    with pytest.raises(
        UserError, match=r"no longer finite by step 8\. The checkpoint of step 7 is kept"
    ):
        watched(work, save_seconds=0).build("models/m")
    assert [saved.step for saved in run.runs(STORE)[0].checkpoints()] == [7, 6]


def test_an_appended_phase_trains_only_its_own_steps(work):
    watched(work).build("models/m")
    assert watched(work, phases=[{}, {"steps": 5}]).build("models/m")["summary"]["steps"] == 17
    assert steps_run() == list(range(5))


def test_setting_a_run_aside_says_how_to_get_back_to_it(work, capfd):
    first = watched(work, chunk_steps=5).build("models/m/chunks/5")["run"]
    watched(work, lr=0.5).build("models/m")
    assert (
        f"setting aside run {first} at step 5 of 12, because lr went from 0.001 to 0.5"
        in capfd.readouterr().err
    )
    started = watched(work, init_from=first, lr=1e-30).build("models/m")
    ours, theirs = (
        run.find(STORE, id_).last_weights()
        for id_ in (started["summary"]["phases"][0]["run"], first)
    )
    from trainmake.train import weights

    assert torch.equal(weights.read(ours)[0]["0.weight"], weights.read(theirs)[0]["0.weight"])
    watched(work).build("models/m")
    assert steps_run() == list(range(5, 12))


def test_the_rate_warms_up_and_follows_a_cosine():
    phase = Phase(steps=1000, lr=1, lr_end=0.2)
    assert [learning_rate(phase, step) for step in (0, 9, 500, 1000)] == pytest.approx(
        [0.05, 0.5, 0.6, 0.2]
    )


def test_new_data_is_not_bound_by_an_earlier_runs_hardware(work):
    Path("config.local.yaml").write_text("{device: auto, precision: auto}")
    work.photos().splat(steps=1).build("models/splat")
    for pin in work.results.glob(".store/pins/*"):
        pin.write_text(pin.read_text().replace('"cpu"', '"mps"'))
    assert work.photos(25).build("models/splat")["summary"]["phases"][0]["device"] != "mps"


@pytest.mark.slow
def test_activation_checkpointing_works_under_torch_compile():
    from trainmake.train import recompute

    network, rows = (
        torch.nn.Sequential(torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))),
        torch.rand(4, 3),
    )
    recompute.enable(network)
    torch.compile(network.forward, backend="eager")(rows).sum().backward()
    assert network[0][1].num_batches_tracked == 1
