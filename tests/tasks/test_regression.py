"""The regressor, from a manifest's numbers to its exports and the commands that run them."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.work import CLASSIFIER, run_export
from trainmake.errors import UserError
from trainmake.tasks.regression.task import Regression

DATA = {"kind": "images", "path": "data", "manifest": "labels.csv", "val_fraction": 0.3}
REGRESSOR = CLASSIFIER | {
    "recipe": "regressor",
    "data": "d",
    "steps": 150,
    "export": {"formats": ["onnx", "int8.onnx"], "input": "photo", "int8_max_loss": 0.1},
}


def swatches(count=60):
    """Plain photos, with their red in thousands and their green in thousandths. Some lack a green."""
    Path("data").mkdir(exist_ok=True)
    lines = ["file,red,green"]
    for number, colour in enumerate(np.random.default_rng(0).integers(20, 236, (count, 3))):
        Image.new("RGB", (24, 20), tuple(colour.tolist())).save(f"data/{number}.png")
        green = "" if number % 7 == 3 else colour[1] / 1000
        lines.append(f"{number}.png,{colour[0] * 1000},{green}")
    Path("data/labels.csv").write_text("\n".join(lines))


def configure(work, value=("red", "green"), **settings):
    datasets = {"d": DATA | {"columns": {"value": value}}}
    return work.configure(datasets=datasets, models={"m": REGRESSOR | settings})


@pytest.fixture
def trained(work, built, monkeypatch):
    def prepare(first):
        with monkeypatch.context() as patch:
            patch.chdir(first.folder)
            swatches()
        configure(first).build("m.onnx", "m.int8.onnx")

    built("regressor", prepare).copy(work.folder).build("m.onnx", "m.int8.onnx")
    return work


def test_values_of_any_scale_are_learnt_alike_and_missing_ones_are_left_out(trained):
    summary = trained.meta("models/m")["summary"]
    assert summary["val_mae"] < 0.4 * summary["baseline"]["val_mae"]
    red, green = summary["per_value"]
    assert all(each["mae"] < 0.4 * each["mae_of_the_median"] for each in (red, green))
    assert green["n_val"] < red["n_val"] == summary["n_held_out"]
    rows = list(csv.DictReader(trained.read("models/m/predictions.csv").decode().splitlines()))
    rows = [row for row in rows if row["split"] == "val"]
    errors = [abs(float(row["red"]) - float(row["predicted red"])) for row in rows]
    assert np.mean(errors) == pytest.approx(red["mae"], rel=1e-3)
    assert all(trained.read(f"models/m/{name}.png") for name in ("mistakes", "scatter"))


@pytest.mark.parametrize("kind", ["onnx", "int8.onnx", pytest.param("pte", marks=pytest.mark.long)])
def test_an_export_gives_values_in_the_tables_own_units(trained, kind):
    assert trained.build(f"m.{kind}")["summary"]["metadata"]["output"] == "values"
    photo = np.full((1, 30, 40, 3), (180, 70, 128), np.uint8)
    assert run_export(f"m.{kind}", photo=photo)[0] == pytest.approx([180_000, 0.07], rel=0.3)
    extremes = [run_export(f"m.{kind}", photo=photo * 0 + level)[0, 0] for level in (0, 255)]
    assert 20_000 <= extremes[0] < extremes[1] <= 236_000


def test_predict_evaluate_diff_and_the_report_speak_of_values(trained, command):
    _, red, green = command("predict", "results/m.onnx", "data/0.png").strip().split("\t")
    assert (red.split()[0], green.split()[0]) == ("red", "green")
    assert float(red.split()[1]) == pytest.approx(
        1000 * Image.open("data/0.png").getpixel((0, 0))[0], rel=0.3
    )
    table = command("evaluate", "results/m.onnx", "results/m.int8.onnx", "--data", "d")
    assert table.count("(the median)") == 2
    row = next(line for line in table.splitlines() if line.startswith("results/m.onnx"))
    assert float(row.split()[4]) == pytest.approx(
        trained.meta("models/m")["summary"]["test_mae"], rel=0.01
    )
    command("tag", "first")
    configure(trained, steps=40).build("m.onnx", "m.int8.onnx")
    assert command("diff", "first").count("(the median)") == 4
    command("report")
    assert "The largest errors on the val split" in trained.read("report.html").decode()


def test_data_with_other_values_is_refused_by_name(trained, command):
    configure(trained, value="red")
    assert "gives red, green, and the data has red" in command(
        "evaluate", "results/m.onnx", "--data", "d", ok=False
    )


def test_a_dataset_without_numbers_says_how_to_give_them(work):
    work.photos().configure(
        datasets={"d": {"kind": "images", "path": "photos"}}, models={"m": REGRESSOR}
    )
    with pytest.raises(UserError, match=r"needs a number for each photo.*columns: \{value: 2\}"):
        work.build("models/m")


def test_a_classifier_of_fractions_says_that_a_regressor_may_be_meant(work):
    swatches(30)
    Path("data/labels.csv").write_text("".join(f"{n}.png,{n % 3 / 2}\n" for n in range(30)))
    work.configure(datasets={"photos": DATA}, models={"c": CLASSIFIER | {"steps": 1}})
    assert "a regressor may be meant" in work.build("models/c")["summary"]["warnings"][0]


def test_the_baseline_is_the_training_median_and_a_missing_value_costs_nothing():
    task = Regression({"values": ["a", "b"], "median": [1, 10], "spread": [1, 100]})
    truth = np.array([[0, np.nan], [4, 30]], np.float32)
    assert task.baseline(truth) == ("the median", (2 + 20) / 2)
    assert task.scaled_score(truth, {"values": np.array([[0, 999], [2, 80]])}) == (1 + 0.5) / 2
