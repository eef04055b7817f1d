"""A plan: the config, and what the user's files looked like when a run began.

Only the top-level `snakemake` makes a plan. Its jobs read the plan from a file, so editing the
config or the data during a run cannot give two jobs different ideas of the work.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trainmake.artifact import files
from trainmake.artifact.digest import value_hash
from trainmake.artifact.store import Results
from trainmake.config import layers
from trainmake.config.schema import Config
from trainmake.errors import UserError
from trainmake.pipeline.validation import validate
from trainmake.userfiles.listing import Listing

SCRATCH = Path(".snakemake/trainmake")
"""The folder of saved plans and listings. Any of them is made again when it is missing."""
LAST_LINE = SCRATCH / "last-line"
"""An empty file, whose time is that of the last line that the run showed."""


@dataclass(frozen=True)
class Watch:
    """A listing of some of the user's files, taken when the plan was made."""

    digest: str
    problem: str | None = None
    """Why the files could not be listed."""
    found: Listing | None = None
    """The listing, set only in the process that made the plan. Jobs read it from a file on demand."""

    def listing(self) -> Listing:
        if self.problem:
            raise UserError(self.problem)
        if self.found is not None:
            return self.found
        saved = files.read_json(_listing_path(self.digest))
        if saved is None:
            raise UserError(f"{SCRATCH} was removed during the run. Run the same command again.")
        return Listing.from_json(saved)


def _listing_path(digest: str) -> Path:
    return SCRATCH / "listings" / f"{digest}.json"


@dataclass
class Plan:
    config: Config
    watches: dict[str, Watch] = field(default_factory=dict)
    results: Results = field(default_factory=Results)

    @classmethod
    def here(cls, overrides: Mapping[str, Any] | None = None) -> "Plan":
        return cls(validate(layers.read_layers(overrides or {})))

    @classmethod
    def read(cls, path: Path) -> "Plan":
        saved = files.read_json(path)
        if saved is None:
            raise UserError(f"{path} was removed during the run. Run the same command again.")
        watches = {key: Watch(*watch) for key, watch in saved["watches"].items()}
        return cls(validate(saved["config"]), watches)

    def save(self) -> Path:
        """Save the plan and return its path. Files are named by content, so dry runs disturb nothing."""
        content = {
            "config": self.config.model_dump(mode="json"),
            "watches": {key: [watch.digest, watch.problem] for key, watch in self.watches.items()},
        }
        path = SCRATCH / "plans" / f"{value_hash(content)}.json"
        listings = {
            _listing_path(w.digest): vars(w.found) for w in self.watches.values() if w.found
        }
        for place, value in (listings | {path: content}).items():
            if not place.exists():
                files.write(place, json.dumps(value).encode())
        return path

    def watch(self, key: str, scan: Callable[[], Listing]) -> Watch:
        """Return the watch called `key`, calling `scan` to list its files if the plan has none yet."""
        if key not in self.watches:
            try:
                found = scan()
                self.watches[key] = Watch(found.digest(), found=found)
            except UserError as fault:
                self.watches[key] = Watch("missing", str(fault))
            except OSError as fault:
                problem = f"{key}: cannot read {fault.filename}: {fault.strerror}."
                self.watches[key] = Watch("missing", problem)
        return self.watches[key]
