from typing import Annotated

import pytest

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
    monkeypatch.setitem(editions.EDITIONS, 2, changes)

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


def test_an_edition_that_this_release_lacks_is_refused():
    with pytest.raises(UserError, match="edition: Input should be less than or equal to 2"):
        validate(CONFIG | {"edition": 3})


def test_a_new_setting_enters_a_fingerprint_only_when_it_differs_from_edition_1():
    class Later(Settings):
        batch: int = 8
        views: Annotated[int, NEW] = 1

    assert Later().fingerprinted() == Later(views=1).fingerprinted() == {"batch": 8}
    assert Later(views=2).fingerprinted() == {"batch": 8, "views": 2}
