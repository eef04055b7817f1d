"""The keys of earlier releases stop a run, and `trainmake upgrade` takes them out."""

from pathlib import Path

import pytest

from trainmake.errors import UserError
from trainmake.pipeline.validation import validate

BEFORE = """\
# What we ship.
edition: 2   # chosen in May

# The data comes from the shop.
datasets:
  photos:
    kind: images
    test_folder: true   # Ann's split
    # Ten percent is plenty.
    val_fraction: 0.1
    path: null
  nested: {kind: images, label_folder: null, quick_resize: false}
features:
  pooled: {data: photos, independent_rows: true}   # slow
models:
  base: &base
    recipe: classifier
    data: photos
    lr: 3e-4
    steps: 30_000
    phases:
      - {steps: 10, relative_lr: true}
    calibrate: false
  # The small one is for phones.
  small: {<<: *base, width: 8}
  count: {recipe: regressor, data: photos, train_scale: 0.5}
  tight: {recipe: classifier, data: photos, train_scale: 0.5}
packs: true
# The end.
"""
AFTER = """\
# What we ship.
# chosen in May

# The data comes from the shop.
datasets:
  photos:
    kind: images
    # Ann's split
    # Ten percent is plenty.
    val_fraction: 0.1
    path: null
  nested: {kind: images, label_folder: first}
features:
  pooled: {data: photos}   # slow
models:
  base: &base
    recipe: classifier
    data: photos
    lr: 3e-4
    steps: 30_000
    phases:
      - {steps: 10}
  # The small one is for phones.
  small: {<<: *base, width: 8}
  count: {recipe: regressor, data: photos}
  tight: {recipe: classifier, data: photos, train_scale: 0.5}
# The end.
"""


def words(text):
    return [line.split() for line in text.splitlines()]


def test_the_config_keeps_its_comments_its_spelling_and_a_copy(work, command):
    Path("config.yaml").write_text(BEFORE)
    Path("config.local.yaml").write_text("models: {base: {to_label: true}}\n", "utf-16")
    assert "models.base.phases.0.relative_lr is removed" in command("upgrade")
    assert Path("config.yaml").read_text() == BEFORE

    command("upgrade", "--yes")
    assert words(Path("config.yaml").read_text()) == words(AFTER)
    assert Path("config.yaml.before-0.4.0").read_text() == BEFORE
    assert work.graph().config.models["small"].width == 8
    assert "nothing to upgrade" in command("upgrade", "--yes")


def test_a_second_upgrade_keeps_the_first_ones_copy(work, command):
    for text in ("edition: 1\n", "edition: 2\n"):
        Path("config.local.yaml").write_text(text)
        command("upgrade", "--yes")
    copies = sorted(Path().glob("config.local.yaml.before*"))
    assert [each.read_text() for each in copies] == ["edition: 1\n", "edition: 2\n"]


def test_edition_3_changes_nothing():
    config = {
        "datasets": {"d": {"kind": "images"}},
        "models": {"m": {"recipe": "splat", "data": "d"}},
    }
    assert validate(config | {"edition": 3}) == validate(config)


@pytest.mark.parametrize(
    ("section", "entry", "keys"),
    [
        (None, None, "packs"),
        ("datasets", {"kind": "images"}, "quick_resize test_folder"),
        ("datasets", {"kind": "coco"}, "boxes keep_parents test_folder"),
        ("features", {"data": "d"}, "independent_rows padded_passes"),
        ("teachers", {}, "independent_rows"),
        ("models", {"recipe": "probe"}, "calibrate to_label"),
        ("models", {"recipe": "classifier"}, "probe_start relative_lr refresh_norm drop_unused"),
        ("models", {"recipe": "regressor"}, "train_scale"),
        ("models", {"recipe": "splat"}, "stretch_codes"),
        ("models", {"recipe": "pixtral"}, "attention"),
    ],
)
def test_a_key_that_is_gone_stops_a_run_and_names_the_upgrade(section, entry, keys):
    for key in keys.split():
        with pytest.raises(UserError, match=rf"{key}: unknown key.*`trainmake upgrade`"):
            validate({section: {"m": entry | {key: True}}} if section else {key: True})


@pytest.mark.parametrize("edition", [1, 2, "2"])
def test_an_earlier_edition_stops_a_run_and_names_the_upgrade(edition):
    with pytest.raises(UserError, match=r"edition: .*`trainmake upgrade`"):
        validate({"edition": edition, "datasets": {"d": {"kind": "images"}}})
