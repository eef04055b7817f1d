"""What a script relies on: JSON, exit statuses and required scores."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest

from support.tasks import configure_classifier, configure_detector
from support.work import CHAIN, ROOT, photo
from trainmake.errors import UserError
from trainmake.tasks import pairing

UNTRAINED = {"steps": 1, "lr": 1e-9}


def test_diff_refuses_a_worse_model_and_names_what_flipped(exported, command, as_json):
    work = exported("classification")
    command("tag", "good")
    assert as_json("diff", "good", "--fail-if-worse")[0] == 0
    configure_classifier(work, **UNTRAINED).build("m.onnx", "m.int8.onnx")
    command("tag", "bad")
    assert "m.onnx: worse" in command("diff", "good")
    status, facts = as_json("diff", "good", "--fail-if-worse")
    assert (status, facts["models"]["m"]["verdict"]) == (3, "worse")
    change = facts["models"]["m"]["files"]["m.onnx"]
    rows = csv.DictReader(work.read("models/m/predictions.csv").decode().splitlines())
    assert set(change["worsened"]) == {
        row["id"] for row in rows if row["label"] != row["predicted"]
    }
    assert change["improved"] == []
    assert change["classes"][0]["change"] < change["classes"][1]["change"] <= 0
    status, facts = as_json("diff", "bad", "good", "--fail-if-worse")
    assert (status, facts["models"]["m"]["verdict"]) == (0, "better")
    configure_classifier(work, steps=61).build("m.onnx", "m.int8.onnx")
    assert as_json("diff", "good")[1]["models"]["m"]["verdict"] == "no measurable change"


def test_diff_judges_a_detector_by_its_boxes(exported, command, as_json):
    work = exported("detection")
    command("tag", "good")
    configure_detector(work, m={"steps": 5, "export": {"input": "photo"}}).build("m.onnx")
    status, facts = as_json("diff", "good", "--fail-if-worse")
    change = facts["models"]["m"]["files"]["m.onnx"]
    assert (status, change["metric"], len(change["classes"])) == (3, "box_map", 2)
    assert len(change["worsened"]) > len(change["improved"])


def test_diff_judges_models_that_take_no_photo_on_their_caches(splats, command, as_json):
    command("tag", "good")
    splats.splat(**UNTRAINED).build("splat.onnx")
    status, facts = as_json("diff", "good", "--fail-if-worse")
    change = facts["models"]["splat"]["files"]["splat.onnx"]
    assert change["new"] == pytest.approx(splats.meta("models/splat")["summary"]["val_psnr"])
    assert change["interval"][0] < change["new"] - change["old"] < change["interval"][1]
    assert status == 3 * (change["interval"][1] < 0)


def test_diff_gives_a_probe_on_features_its_classes(chain, command, as_json):
    chain.build("probe.onnx")
    command("tag", "v1")
    probe = CHAIN["models"]["probe"] | {"penalties": [0.05]}
    chain.configure(**CHAIN | {"models": {"probe": probe}}).build("probe.onnx")
    change = as_json("diff", "v1")[1]["models"]["probe"]["files"]["probe.onnx"]
    assert sorted(each["class"] for each in change["classes"]) == ["day", "night"]
    # The student has gone, so the check cannot pass.
    assert "student could not be compared" in command("diff", "v1", "--fail-if-worse", ok=False)


@pytest.mark.parametrize(
    ("gain", "higher_is_better", "verdict"),
    [
        (1, True, "better"),
        (1, False, "worse"),
        (-1, False, "better"),
        (0.01, True, "no measurable change"),
    ],
)
def test_a_paired_verdict_sees_a_small_change_among_very_different_groups(
    gain, higher_is_better, verdict
):
    old = 100.0 * np.arange(20)
    new = old + gain + np.resize([0.5, -0.5], 20)
    sides = (pairing.Grouped(each.mean(), each) for each in (old, new))
    assert pairing.of_groups("x", *sides, higher_is_better=higher_is_better).verdict == verdict


def test_status_fails_only_when_asked_and_only_for_what_snakemake_builds(splats, as_json):
    splats.build("splat.encoder.onnx")
    splats.splat(lr=0.003)
    assert as_json("status")[0] == 0
    status, facts = as_json("status", "--fail-if-stale")
    assert (status, facts["up_to_date"], facts["models"]["splat"]["state"]) == (3, False, "stale")
    splats.build("splat.onnx")
    status, facts = as_json("status", "--fail-if-stale")
    assert (status, list(facts["stale"])) == (0, ["results/splat.encoder.onnx"])
    assert facts["models"]["splat"]["scores"]["val_psnr"] > 0


def test_evaluate_and_predict_give_json_alone_and_a_table(exported, as_json):
    work = exported("classification")
    _, facts = as_json("evaluate", "results/m.int8.onnx", "--data", "photos")
    (file,), own = facts["files"], work.meta("m.int8.onnx")["summary"]["scores"]
    assert (file["photos"], file["scores"]["accuracy"]) == (own["n_test"], own["test_accuracy"])
    photo(Path("new/=night.jpg"), 99, "night")
    Path("new/notes.jpg").write_text("no picture")
    status, facts = as_json("predict", "results/m.onnx", "new")
    (result,), (table,) = facts["results"], facts["written"]
    assert (status, result["file"], result["label"]) == (0, "new/=night.jpg", "night")
    assert facts["skipped"] == [{"file": "new/notes.jpg", "reason": "not an image"}]
    (row,) = csv.DictReader(Path(table).read_text().splitlines())
    assert float(row["chance_day"]) == pytest.approx(result["chances"]["day"], abs=1e-4)
    status, facts = as_json("predict", "absent.onnx", "new")
    assert (status, list(facts)) == (1, ["error"])


@pytest.mark.slow
def test_check_gives_counts_and_costs(work, as_json):
    work.photos().splat()
    status, facts = as_json("check")
    assert (status, facts["ok"], sum(facts["datasets"]["photos"]["items"].values())) == (
        0,
        True,
        24,
    )
    assert facts["models"]["splat"]["seconds"] > 0


def test_a_file_under_a_required_score_is_refused(exported):
    work = exported("classification")
    configure_classifier(work, export={"require": {"accuracy": 0.9}}).build("m.onnx")
    configure_classifier(work, export={"require": {"accuracy": 0.9}}, **UNTRAINED)
    with pytest.raises(
        UserError, match=r"accuracy on test is 0[.\d]*, and export.require asks for at least 0.9"
    ):
        work.build("m.onnx")
    assert "m.onnx" in work.stale()
    with pytest.raises(UserError, match="names map, and its test scores are: accuracy"):
        configure_classifier(work, export={"require": {"map": 0.9}}).build("m.onnx")
    with pytest.raises(UserError, match="only a model with `decide` has the `recall`"):
        configure_classifier(work, export={"require": {"recall": 0.9}}).graph()
    with pytest.raises(UserError, match="needs a share from 0 to 1"):
        configure_classifier(work, export={"require": {"accuracy": 80}}).graph()
    with pytest.raises(UserError, match=r"no score 'acuracy'\. Did you mean 'accuracy'"):
        configure_classifier(work, export={"require": {"acuracy": 0.9}}).graph()


def test_a_required_error_is_a_ceiling_and_a_generator_is_held_to_its_models_score(exported):
    work = exported("regression")
    Path("config.local.yaml").write_text("models: {m: {export: {require: {mae: 0.001}}}}")
    with pytest.raises(UserError, match=r"asks for at most 0\.001"):
        work.build("m.onnx")
    Path("config.local.yaml").unlink()
    with pytest.raises(UserError, match=r"its psnr on test is [\d.]+, .* at least 90"):
        work.photos().splat(export={"require": {"psnr": 90}}).build("splat.onnx")


@pytest.mark.long
def test_the_weekly_script_in_the_docs_keeps_only_a_model_that_is_no_worse(exported, command):
    work = exported("classification")
    command("tag", "first")
    Path("SHIPPED").write_text("first\n")
    script = re.search(r"```sh\n(#!/bin/sh.*?)```", (ROOT / "docs/scripts.md").read_text(), re.S)[1]
    script = script.replace("classifier.", "m.")
    programs = f'snakemake() {{ {work.python} -m snakemake -j1 "$@"; }}; trainmake() {{ {work.python} -m trainmake "$@"; }}\n'
    configure_classifier(work, **UNTRAINED)
    assert work.run(["bash", "-c", f"({programs}{script}); echo status $?"]).endswith("status 3\n")
    assert Path("SHIPPED").read_text() == "first\n"
    configure_classifier(work, steps=61).run(["bash", "-c", programs + script])
    assert work.read(f"tags/{Path('SHIPPED').read_text().strip()}/m.onnx") == work.read("m.onnx")
    assert Path("handover/m.int8.onnx").read_bytes() == work.read("m.int8.onnx")


def test_a_snapshot_is_not_held_to_the_required_scores(work, command):
    work.photos().splat(chunk_steps=7, export={"require": {"psnr": 90}}).build(
        "models/splat/chunks/7"
    )
    command("snapshot", "splat")
    assert len(list(work.results.glob("snapshots/*.onnx"))) == 1


def test_scores_that_are_not_numbers_give_no_verdict():
    with pytest.raises(UserError, match="not a number"):
        pairing.of_groups(
            "x", pairing.Grouped(1, [1, 1]), pairing.Grouped(9, [9, np.nan]), higher_is_better=False
        )
