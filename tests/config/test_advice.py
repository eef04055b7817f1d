import pytest

from support.work import ROOT
from trainmake.config.advice import ignored_settings
from trainmake.config.reading import read_yaml
from trainmake.pipeline.validation import validate

DATASETS = {name: {"kind": name} for name in ("images", "dloc", "frames")}
GIVEN = {"recipe": "splat", "weights": "model2.pt"}
SPLAT = {"recipe": "splat", "data": "images"}
DLOC = {"recipe": "dloc", "data": "dloc"}


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        (GIVEN, []),
        (
            GIVEN | {"image_size": 64, "packets": 9, "steps": 5, "compile": True},
            ["steps", "compile", "packets", "image_size"],
        ),
        (GIVEN | {"data": "images", "image_size": 40, "export": {"render_size": 256}}, []),
        (
            SPLAT | {"steps": 5, "batch": 2, "phases": [{"steps": 1}, {"steps": 2, "batch": 1}]},
            ["steps"],
        ),
        (SPLAT | {"init_from": "model2.pt"}, []),
        (
            DLOC | {"epoch": "3", "network_args": {"a": 1}, "export": {"render_size": 9}},
            ["export.render_size", "network_args", "epoch"],
        ),
        (DLOC | {"weights": "folder", "width": 8, "epoch": "3"}, ["width"]),
        ({"recipe": "frames", "data": "frames", "network": "a.py:a", "blocks": 2}, ["blocks"]),
        ({"recipe": "distill", "teacher": "teacher", "image_size": 32}, ["image_size"]),
        ({"recipe": "a.py:A", "data": "frames", "fit": "squash"}, ["fit"]),
    ],
)
def test_each_key_that_a_model_ignores_is_named(model, keys):
    config = validate({"datasets": DATASETS, "models": {"m": model, "teacher": DLOC}})
    assert [line.split()[0] for line in ignored_settings(config)] == [
        f"models.m.{key}" for key in keys
    ]


@pytest.mark.parametrize(
    "path", [ROOT / "config.yaml", *ROOT.glob("examples/*.yaml")], ids=lambda path: path.name
)
def test_shipped_configs_have_none(path):
    assert list(ignored_settings(validate(read_yaml(path)))) == []


@pytest.mark.slow
def test_snakemake_points_from_image_size_to_render_size(work):
    (work.folder / "model2.pt").touch()
    said = work.configure(models={"old": GIVEN | {"image_size": 256}}).snakemake("-n")
    (warning,) = (line for line in said.splitlines() if line.startswith("warning: "))
    assert warning.startswith("warning: models.old.image_size has no effect")
    assert "`export.render_size`" in warning
