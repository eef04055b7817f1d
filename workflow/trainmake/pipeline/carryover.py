"""The results that `trainmake upgrade` has carried over, to stand in for what the config calls for.

Such a result is not what a fresh work folder would compute. It therefore has a fingerprint of its own,
which only this work folder leads to, and a remote never offers it for the usual one.
"""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from trainmake.artifact import files
from trainmake.artifact.store import Store

CARRIED_FROM = "carried_from"
"""The setting in which a carried result records the fingerprint that it had before."""


def _path(store: Store) -> Path:
    return store.root.parent / ".carried.json"  # outside the store, which work folders may share


class CarryOver(BaseModel):
    stand_ins: dict[str, str] = {}
    """Maps a fingerprint that the config leads to, to that of the result which is carried in its place."""
    reviewed: dict[str, str] = {}
    """Maps each model and run that the command has decided on, to the version of trainmake that did."""
    reasons: dict[str, str] = {}
    """Why each of the models that it could not carry is stale, by fingerprint."""
    is_under_way: bool = False

    @classmethod
    def read(cls, store: Store) -> Self:
        return cls.model_validate(files.read_json(_path(store)) or {})

    def write(self, store: Store) -> None:
        files.write_json(_path(store), self.model_dump())
