"""A plan: the config, and what the user's files looked like when a run began.

Only the top-level `snakemake` makes one. Its jobs read it from a file, so editing the config or the
data during a run cannot give two jobs different ideas of the work.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trainmake.artifact import files
from trainmake.artifact.digest import value_hash
from trainmake.artifact.store import Pin
from trainmake.config import layers, schema
from trainmake.config.datasets import Dataset
from trainmake.config.models import Need
from trainmake.data import demo, listing
from trainmake.data.listing import Listing
from trainmake.errors import UserError
from trainmake.export.formats.registry import FORMATS
from trainmake.recipes.registry import RECIPES, settings_of
from trainmake.train import run

SCRATCH = Path(".snakemake/trainmake")
"""Plans, listings and stamps. Any of them is made again when it is missing."""


def validate(raw: Mapping[str, Any]) -> schema.Config:
    return schema.validate(raw, settings_of, list(RECIPES), list(FORMATS))


@dataclass
class Plan:
    config: schema.Config
    watched: dict[str, str] = field(default_factory=dict)
    """For each dataset and source that has been looked at, a digest of its listing."""
    missing: dict[str, str] = field(default_factory=dict)
    """For those that could not be listed, why."""
    listings: dict[str, Listing] = field(default_factory=dict)

    @classmethod
    def here(cls, overrides: Mapping[str, Any] | None = None) -> "Plan":
        return cls(validate(layers.read_layers(overrides or {})))

    @classmethod
    def read(cls, path: Path) -> "Plan":
        if (saved := files.read_json(path)) is None:
            raise UserError(f"{path} was removed during the run. Run the same command again.")
        return cls(validate(saved["config"]), saved["watched"], saved["missing"])

    def save(self) -> Path:
        """Each file is named by its content, so a dry run disturbs no run that is under way."""
        content = {
            "config": self.config.model_dump(mode="json"),
            "watched": self.watched,
            "missing": self.missing,
        }
        saved = {
            SCRATCH / "listings" / f"{digest}.json": vars(found)
            for digest, found in self.listings.items()
        }
        for path, value in (
            saved | {(plan := SCRATCH / "plans" / f"{value_hash(content)}.json"): content}
        ).items():
            if not path.exists():
                files.write(path, json.dumps(value).encode())
        return plan

    def listing(self, key: str) -> Listing:
        if key in self.missing:
            raise UserError(self.missing[key])
        digest = self.watched[key]
        return self.listings.get(digest) or _listing(
            files.read_json(SCRATCH / "listings" / f"{digest}.json")
        )

    def watch_dataset(self, name: str) -> str:
        key, dataset = f"datasets.{name}", self.config.datasets[name]
        if dataset.path is None:
            return demo.folder(dataset).name
        if key not in self.watched:
            frozen = frozen_listing(name, dataset).get() if dataset.freeze else None
            try:
                self._note(
                    key,
                    _listing(frozen)
                    if frozen
                    else listing.scan_dataset(
                        listing.require(dataset.path, f"{key}.path"), dataset
                    ),
                )
            except (UserError, OSError) as fault:
                self._note_missing(key, fault)
        return f"{self.watched[key]} {dataset.path}"

    def watch_source(self, need: Need, place: str) -> str:
        if (key := source_key(need)) not in self.watched:
            try:
                if is_hub_name(need):
                    self.watched[key] = "hub"
                else:
                    self._note(key, listing.scan(listing.require(source_path(need), place)))
            except (UserError, OSError) as fault:
                self._note_missing(key, fault)
        return self.watched[key]

    def _note(self, key: str, found: Listing) -> None:
        self.watched[key] = found.digest()
        self.listings[self.watched[key]] = found

    def _note_missing(self, key: str, fault: Exception) -> None:
        self.watched[key] = "missing"
        self.missing[key] = (
            f"{key}: cannot read {fault.filename}: {fault.strerror}."
            if isinstance(fault, OSError)
            else str(fault)
        )


def _listing(saved: Any) -> Listing:
    if saved is None:
        raise UserError(f"{SCRATCH} was removed during the run. Run the same command again.")
    return Listing([tuple(stat) for stat in saved["files"]], saved["hidden"])


def frozen_listing(name: str, dataset: Dataset) -> Pin:
    """The listing behind a dataset's present index, for `freeze: true`."""
    return Pin(["listing", name, dataset.only("kind", "path", "train", "val")])


def source_key(need: Need) -> str:
    return f"source:{need.name.rpartition(':')[0] if need.kind == 'code' else need.name}"


def source_path(need: Need) -> str:
    if need.kind == "weights" and run.is_run_id(need.name):
        if (weights := run.find(need.name).last_weights()) is None:
            raise UserError(f"run {need.name} has saved no weights yet.")
        return str(weights)
    return source_key(need).removeprefix("source:")


def is_hub_name(need: Need) -> bool:
    looks_like = re.fullmatch(r"[A-Za-z0-9][\w.-]*/[\w.-]+", need.name) is not None
    return need.kind == "hub" and looks_like and not listing.user_path(need.name).exists()
