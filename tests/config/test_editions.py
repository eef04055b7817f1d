import json
import re
from typing import Annotated

import pytest

from support.work import ROOT
from trainmake.config import editions
from trainmake.errors import UserError
from trainmake.pipeline.validation import validate
from trainmake.settings import NEW, Settings

CONFIG = {
    "datasets": {"photos": {"kind": "images"}},
    "features": {"pooled": {"data": "photos"}},
    "models": {"m": {"recipe": "splat", "data": "photos", "batch": 3}},
    "teachers": {"m": None},
}


def test_an_edition_only_chooses_defaults(monkeypatch):
    changes = {
        "datasets.images": {"frame_stride": 7},
        "models.splat": {"packets": 7, "batch": 7},
        "features": {"batch": 7},
        "teachers": {"batch": 7},
    }
    monkeypatch.setitem(editions.EDITIONS, 2, [editions.Change(*each) for each in changes.items()])

    def chosen(**edition):
        config = validate(CONFIG | edition)
        return [
            config.datasets["photos"].frame_stride,
            config.models["m"].packets,
            config.features["pooled"].batch,
            config.teachers["m"].batch,
            config.models["m"].batch,
        ]

    assert chosen() == chosen(edition=1) == [10, 128, 8, 8, 3]
    assert chosen(edition="2") == [7, 7, 7, 7, 3]


def test_naming_an_older_start_gives_the_settings_that_were_tuned_for_it():
    def splat(edition, **settings):
        models = {"m": CONFIG["models"]["m"] | settings}
        return validate(CONFIG | {"edition": edition, "models": models}).models["m"].fingerprinted()

    assert splat(3, init="random") == splat(2, init="random") == splat(1)
    assert splat(3, init="pca") == splat(2)
    assert (splat(2)["init"], splat(2)["frozen_norm"]) == ("pca", True)
    assert splat(3, init="ppca") == splat(3) != splat(2)


def test_edition_3s_classifier_defaults_are_for_published_networks_and_leave_a_given_rate_alone():
    def classifier(edition, **settings):
        models = {"m": {"recipe": "classifier", "data": "photos"} | settings}
        return validate(CONFIG | {"edition": edition, "models": models}).models["m"]

    assert classifier(3) == classifier(2, to_label=True)
    own = {"network": "net.py:make"}
    assert classifier(3, **own) == classifier(2, to_label=True, **own)
    rates = ({}, {"lr": 1e-3}, {"phases": [{"lr": 1e-3}]})
    found = [classifier(3, network="timm/a", **each) for each in rates]
    assert [(each.probe_start, each.relative_lr) for each in found] == [
        (True, True),
        *[(True, False)] * 2,
    ]


@pytest.mark.parametrize("edition", [2, 3])
def test_the_docs_list_what_each_edition_changes(edition):
    page = (
        (ROOT / "docs/editions.md").read_text().partition(f"## What edition {edition} changes")[2]
    )
    page = page.partition("\n## ")[0]
    for change in editions.EDITIONS[edition]:
        for key, value in change.defaults.items():
            assert re.search(
                rf"^\| `{key}` \| .*? \| `{re.escape(json.dumps(value))}` \|", page, re.M
            )


def test_an_edition_that_this_release_lacks_is_refused():
    with pytest.raises(UserError, match="edition: Input should be less than or equal to 3"):
        validate(CONFIG | {"edition": 4})


def test_a_new_setting_enters_a_fingerprint_only_when_it_differs_from_edition_1():
    class Later(Settings):
        batch: int = 8
        views: Annotated[int, NEW] = 1

    assert Later().fingerprinted() == Later(views=1).fingerprinted() == {"batch": 8}
    assert Later(views=2).fingerprinted() == {"batch": 8, "views": 2}
