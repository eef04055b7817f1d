"""What a released trainmake stored must open, upgrade and continue. Never remake an archive."""

import contextlib
import itertools
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from support.archive import RELEASES
from support.work import STORE, Work, computed, errors, flip_byte, photo, trained
from trainmake import __version__
from trainmake.artifact.meta import FORMAT
from trainmake.cli.main import main
from trainmake.export.loading import load
from trainmake.train import checkpoint, run, weights

pytestmark = pytest.mark.slow
FIRST, SECOND, THIRD, FOURTH = (
    f"{name}.tar.xz" for name in ("format-1", "edition-2", "format-2", "format-3")
)


def only(*names):
    return pytest.mark.parametrize("old", names, indirect=True)


def flat(state):
    return torch.cat([state[name].flatten() for name in sorted(state)])


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def edit(change):
    config = yaml.safe_load(Path("config.yaml").read_text())
    change(config)
    Path("config.yaml").write_text(yaml.safe_dump(config))


def test_the_present_format_has_an_archive():
    assert (RELEASES / f"format-{FORMAT}.tar.xz").is_file()


@only(FOURTH)
def test_every_tasks_weights_give_the_answers_that_they_shipped_with(old, command, capfd):
    command("upgrade", "--yes")
    shipped = sorted(old.results.glob("tags/shipped/*.onnx"))
    assert len(shipped) == 9
    for path in shipped:
        assert STORE.entry(old.meta(path.name)["fingerprint"]).remove()
        old.build(path.name)
        shapes = old.meta(path.name)["summary"]["metadata"]["input_shapes"]
        inputs = {
            name: np.random.default_rng(0).random([1, *(side or 40 for side in shape)], np.float32)
            for name, shape in shapes.items()
        }
        if "photo" in inputs:
            inputs["photo"] = (255 * inputs["photo"]).astype(np.uint8)
        then, now = (load(each, 1).run(inputs) for each in (path, old.results / path.name))
        assert now.keys() >= then.keys()
        for name, wanted in then.items():
            np.testing.assert_allclose(now[name], wanted, atol=1e-4, err_msg=path.name)
    assert not trained(capfd.readouterr().err)


def test_its_files_open_as_they_are(old, command):
    assert "backbone.py" in command("why", "results/student.onnx")
    command("verify", "results/student.onnx")
    assert "night" in command("predict", "results/student.onnx", "photos/day/0000.jpg")
    command("bundle", "results/student.onnx", "handover")
    assert "the commonest class" in Path("handover/README.md").read_text()
    packs = STORE.entry(old.meta("features/pooled/train")["fingerprint"]).packs()
    paths = [STORE.packs.root / name for name in packs]
    flip_byte(rows := next(iter(paths), old.results / "features/pooled/train/pooled.npy"))
    assert rows.name in command("verify", "results/student.onnx", ok=False)


@only(FIRST, SECOND, THIRD)
def test_a_run_and_gc_stop_until_the_upgrade_and_its_plan_changes_nothing(old, command):
    (message,) = errors(old.snakemake(ok=False))
    assert "`trainmake upgrade`" in message
    assert "`trainmake upgrade`" in command("gc", "--yes", ok=False)
    before = contents(".")
    said = command("upgrade")
    assert re.search(r"models.student:\n  It stays finished, and keeps student.onnx", said)
    assert "Its run at step 8 continues" in said
    assert contents(".") == before


def test_it_upgrades_continues_and_repeats_nothing(old, command):
    exported, student = old.read("student.onnx"), old.read("models/student/model.safetensors")
    made_by = old.meta("student.onnx")["run"]["versions"]["trainmake"]
    (stopped,) = (found for found in run.runs(STORE) if not found.entry.meta())
    start = flat(checkpoint.newest(stopped, repair=False).network)
    entries = {entry: contents(entry.folder) for entry in STORE.entries()}
    if made_by == __version__:
        del entries[stopped.entry]  # it continues where it is

    assert computed(command("upgrade", "--yes")) == 0
    assert "nothing to upgrade" in command("upgrade")
    output = old.snakemake()
    assert computed(output) == 0
    assert set(re.findall(r"^training (\w+)", output, re.M)) == {"frames"}
    assert any("continuing from step 8" in log.read_text() for log in old.results.rglob("*.log"))
    assert old.read("student.onnx") == exported
    assert old.read("models/student/model.safetensors") == student
    assert {entry: contents(entry.folder) for entry in entries} == entries
    is_carried = "carried over from trainmake 0." in command("why", "results/student.onnx")
    assert is_carried == (made_by != __version__)

    # Another CPU rounds differently. A lost optimiser or another batch moves the weights far more.
    found, expected = (
        flat(weights.read(folder / "last.safetensors")[0])
        for folder in (old.results / "models/frames", old.folder.parent / "expected")
    )
    assert (found - expected).norm() < 0.01 * (expected - start).norm()

    command("gc", "--yes")
    for name in ("student", "frames"):
        command("verify", f"results/{name}.onnx")
    assert "not known" not in command("evaluate", "results/student.onnx", "--data", "photos")
    assert old.stale() == []


@only(FIRST)
def test_stored_features_keep_their_meaning_and_their_file(old, command):
    def rows():
        return {
            id_: row.tobytes()
            for path in old.results.glob("features/pooled/*/pooled.npy")
            for id_, row in zip(
                json.loads(path.with_name("img_ids.json").read_text()), np.load(path), strict=True
            )
        }

    before = rows()
    assert "features.pooled.pool is written as `max`" in command("upgrade", "--yes")
    assert rows() == before
    assert old.graph().config.features["pooled"].pool == "max"


@pytest.mark.parametrize(("old", "items"), [(SECOND, 5), (THIRD, 5), (FOURTH, 8)], indirect=["old"])
def test_its_tag_stays_whole_and_is_compared(old, command, as_json, items):
    command("upgrade", "--yes")
    command("gc", "--yes")
    command("verify", "results/tags/shipped/classifier.onnx")
    for each in as_json("diff", "shipped")[1]["models"].values():
        assert each["unchanged"] or (each["settings"], each["verdict"]) == (
            [],
            "no measurable change",
        )

    edit(lambda config: config["models"]["classifier"].update(steps=9))
    old.build("classifier.onnx")
    found = as_json("diff", "shipped")[1]["models"]["classifier"]
    assert (found["settings"], found["items"]) == (["steps went from 8 to 9"], items)


@only(THIRD)
@pytest.mark.parametrize(
    ("change", "stale", "reason"),
    [
        (
            lambda: edit(lambda config: config["models"]["student"].update(lr=0.1)),
            {"student"},
            "lr went from 0.004 to 0.1",
        ),
        (
            lambda: edit(lambda config: config["models"]["probe"].update(folds=2)),
            {"probe", "student", "classifier"},
            "folds went from 3 to 2",
        ),
        (
            lambda: [photo(Path(f"photos/day/new{n}.jpg"), 50 + n) for n in range(4)],
            {"probe", "student", "classifier"},
            "4 added",
        ),
        (
            lambda: Path("backbone.py").write_text(Path("backbone.py").read_text() + "\n# edited"),
            {"probe", "student", "classifier"},
            "its backbone changed",
        ),
    ],
    ids=["a setting", "the teacher", "the data", "the code"],
)
def test_what_the_user_has_changed_is_stale_and_says_why(
    old, command, as_json, change, stale, reason
):
    change()
    command("upgrade", "--yes")
    found = as_json("status")[1]
    assert {name for name, each in found["models"].items() if each["state"] == "stale"} == stale
    assert all(reason in found["stale"][f"results/models/{name}"] for name in stale)
    old.snakemake("-n")


@only(THIRD)
def test_a_carried_model_is_trained_again_only_when_its_training_changes(old, command, capfd):
    command("upgrade", "--yes")
    carried, config = old.read("classifier.onnx"), Path("config.yaml").read_text()

    def trains():
        capfd.readouterr()
        old.build("classifier.onnx")
        return trained(capfd.readouterr().err)

    Path("photos/day/0000.jpg").touch()
    edit(lambda config: config["models"]["classifier"].update(chunk_steps=3, export=["onnx"]))
    assert not trains()
    edit(lambda config: config["models"]["classifier"].update(lr=0.02))
    assert trains()
    Path("config.yaml").write_text(config)
    assert (trains(), old.read("classifier.onnx")) == (False, carried)


@only(THIRD)
def test_carried_weights_are_not_offered_as_what_a_fresh_folder_computes(old, command, tmp_path):
    Path("config.local.yaml").write_text(f"remote: {tmp_path / 'remote'}")
    command("upgrade", "--yes")
    command("tag", "carried")
    command("push")
    fresh = Work(shutil.copytree(".", tmp_path / "fresh", ignore=shutil.ignore_patterns("results")))
    assert trained(fresh.snakemake("results/student.onnx"))
    assert "carried" not in fresh.meta("models/student")["summary"]
    with contextlib.chdir(fresh.folder):
        command("pull", "carried")
        command("verify", "results/tags/carried/student.onnx")


@only(FIRST, THIRD)
def test_a_folder_whose_store_was_deleted_keeps_its_finished_models(old, command):
    exported = old.read("student.onnx")
    shutil.rmtree(STORE.root)
    command("upgrade", "--yes")
    assert not trained(old.snakemake("results/student.onnx"))
    assert old.read("student.onnx") == exported


@only(THIRD)
def test_a_model_whose_data_is_not_at_hand_waits_for_a_later_upgrade(old, command):
    Path("photos").rename("unplugged")
    assert "student cannot be upgraded yet" in command("upgrade", "--yes", ok=False)
    assert "`trainmake upgrade`" in command("gc", ok=False)
    Path("unplugged").rename("photos")
    assert "keeps student.onnx" in command("upgrade", "--yes")
    assert "student.onnx" not in old.stale()


class Killed(BaseException):
    pass


@only(FIRST, pytest.param(THIRD, marks=pytest.mark.long))
def test_a_kill_anywhere_in_the_upgrade_loses_nothing(old, command, tmp_path, monkeypatch):
    def published(work):
        metas = sorted(work.results.glob("[!.]*/**/meta.json"))
        return [work.meta(str(path.parent))["fingerprint"] for path in metas], work.read(
            "student.onnx"
        )

    undisturbed = old.copy(tmp_path / "undisturbed")
    with contextlib.chdir(undisturbed.folder):
        command("upgrade", "--yes")

    replace = os.replace
    for allowed in itertools.count(1, 7):
        renames = itertools.count()

        def dying(source, target, allowed=allowed, renames=renames):
            if not Path(target).is_absolute() and next(renames) == allowed:
                raise Killed
            replace(source, target)

        with monkeypatch.context() as patch, contextlib.suppress(Killed):
            patch.setattr(os, "replace", dying)
            assert main(["upgrade", "--yes"]) == 0
            break
        assert "trainmake upgrade" in command("gc", ok=False)
    assert allowed > 100
    assert published(old) == published(undisturbed)
    assert old.stale() == undisturbed.stale()
