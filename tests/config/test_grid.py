import re

import pytest

from support.work import PHOTOS, SPLAT, computed
from trainmake.errors import UserError
from trainmake.pipeline.validation import validate


def names(**grid):
    return list(validate({"datasets": PHOTOS, "models": {"m": SPLAT | {"grid": grid}}}).models)


def test_a_name_follows_from_its_values_alone():
    assert names(seed=[1], lr=["1e-3", 3e-5]) == ["m-lr_0p001-seed_1", "m-lr_3em05-seed_1"]
    assert names(lr=[0.5, 0.001], seed=[1.0])[1] == "m-lr_0p001-seed_1"
    assert names(flips=[True], clip_norm=[None]) == ["m-clip_norm_none-flips_true"]
    paths = names(init_from=["a/w.pt", "b/w.pt", "é" * 300])
    assert len(set(paths)) == 3
    assert all(re.fullmatch(r"m-init_from_\w+", name) for name in paths)


def test_long_seeds_have_their_own_names_and_train(work):
    seeds = [1767000000001, 1767000000002]
    first, second = names(seed=seeds)
    assert (first, second) == tuple(f"m-seed_{seed}" for seed in seeds)
    assert (
        work.photos().splat(seed=seeds[0], steps=1).build("models/splat")["settings"]["seed"]
        == seeds[0]
    )


def test_a_swept_key_that_is_also_set_gets_a_warning_whose_advice_works(capfd):
    def rates(grid):
        models = {"m": SPLAT | {"lr": 0.5, "grid": grid}}
        return {n: m.lr for n, m in validate({"datasets": PHOTOS, "models": models}).models.items()}

    assert rates({"lr": [0.1]}) == {"m-lr_0p1": 0.1}
    assert re.search(r"models.m.lr has no effect.*`grid: \{lr: null\}`", capfd.readouterr().err)
    assert rates({"lr": None}) == {"m": 0.5}
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"lr": 0.1}, "needs a list for each setting"),
        ({"lr": []}, "needs a list for each setting"),
        ({"lrr": [0.1]}, "Did you mean 'lr'"),
        ({"lr": [0.1, "1e-1"]}, "two models would be called m-lr_0p1"),
        ({"seed": list(range(40)), "steps": list(range(1, 41))}, "1,600 combinations"),
    ],
)
def test_a_faulty_grid_is_refused(grid, message):
    with pytest.raises(UserError, match=message):
        names(**grid)


def test_a_grid_decodes_once_ranks_its_models_and_trains_only_what_is_added(work, capfd, command):
    def build(**grid):
        models = work.splat(steps=3, grid=grid).graph().config.models
        work.build(*(f"models/{name}" for name in models), only_stale=True)
        said = capfd.readouterr().err
        return computed(said), set(re.findall(r"^training (\S+):", said, re.M))

    work.photos()
    rows, trained = build(lr=[1e-4, 1e-2], seed=[0, 1, 2])
    assert (rows, len(trained)) == (24, 6)
    assert len({work.read(f"models/{name}/model.safetensors") for name in trained}) == 6
    added = {f"splat-lr_{rate}-seed_3" for rate in ("0p0001", "0p01")}
    assert build(lr=[1e-4, 1e-2], seed=[3, 0, 1, 2]) == (0, added)
    work.build("splat-lr_0p01-seed_1.onnx")
    header, *table = command("status").partition("best first:\n")[2].split("\n\n")[0].splitlines()
    assert header.split() == ["model", "seed", "lr", "val_psnr", "test_psnr", "size", "latency"]
    scores = [float(line.split()[3]) for line in table]
    assert (len(scores), scores) == (8, sorted(scores, reverse=True))
    assert sum(line.endswith(" ms") for line in table) == 1
    # The config's own seed is 0, so this one has been trained already.
    work.splat(steps=3, lr=1e-2).build("models/splat")
    assert "training" not in capfd.readouterr().err
