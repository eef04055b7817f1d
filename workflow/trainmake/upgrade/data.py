"""Whether the data that a model was made from is still what this release reads."""

import json
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from trainmake.artifact.digest import value_hash
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Results
from trainmake.config.models import TrainingData
from trainmake.datasets.base import ArrayDataset
from trainmake.pipeline.plan import Plan, Watch
from trainmake.stages.index import Index, contents_of
from trainmake.tables.index import Contents, content_of
from trainmake.targets import changes
from trainmake.targets.registry import targets_in, truth_of
from trainmake.upgrade import history
from trainmake.userfiles import recorded
from trainmake.userfiles.listing import Listing


def adopt_frozen_listings(plan: Plan) -> None:
    """Give the plan the list of each frozen dataset's files that the first release kept in the store."""
    for name, dataset in plan.config.datasets.items():
        key = ("listing", name, dataset.only("kind", "path", *dataset.file_keys))
        is_moved = (plan.results.root / ".listings" / f"{value_hash(key)}.json").exists()
        saved = plan.results.store.pin(*key).get()
        if dataset.freeze and saved and not is_moved:
            found = Listing.from_json(saved)
            plan.watches[f"datasets.{name}"] = Watch(found.digest(), found=found)


def scratch_results(real: Results, folder: Path) -> Results:
    """Return a results folder in which a dataset can be read with the real one's hashes, changing nothing."""
    scratch = Results(folder)
    for name in ("hashes", "pins"):
        if (real.store.root / name).is_dir():
            shutil.copytree(real.store.root / name, scratch.store.root / name)
    return scratch


@dataclass
class Rereading:
    """An earlier index, beside today's reading of its dataset."""

    earlier: Result
    index: Index
    """Today's index, which has examined the files."""

    @cached_property
    def _before(self) -> Contents:
        return contents_of(self.earlier)

    @cached_property
    def _hashes_before(self) -> Mapping[str, str]:
        return {line["name"]: line["sha256"] for line in self.earlier.lines(recorded.LIST)}

    @cached_property
    def has_same_files(self) -> bool:
        """Whether the user has left the files alone, so that any difference lies in how they are read."""
        known = {item["sha256"] for item in self._before.items}
        had_test = any(item["split"] == "test" for item in self._before.items)
        items = (item for item in self.index.contents.items if had_test or item["split"] != "test")
        is_none_new = all(item["sha256"] in known for item in items)
        return is_none_new and self._hashes_before.items() <= self.index.hashes.items()

    def arrays_differ(self) -> bool:
        """Targets may lie in other files than the items, and the settings choose among a file's arrays."""
        before, now, settings = self._before, self.index.contents, self.earlier.meta.settings
        return (
            any(
                self.index.settings[key] != settings[key]
                for key in settings.keys() & self.index.settings
            )
            or self._hashes_before != self.index.hashes
            or json.loads(json.dumps([now.items, now.layout])) != [before.items, before.layout]
        )

    def differs(self, data: TrainingData) -> bool:
        """Whether that part of the dataset has other items, targets or classes than it had."""
        if isinstance(self.index.dataset, ArrayDataset):
            return self.arrays_differ()
        before, now = self._before, self.index.contents
        # A kind of target that was not read then cannot have been learnt.
        keys = [each.key for each in targets_in(before.layout) if each.key in data.targets]
        return _examples(before, keys, data) != _examples(now, keys, data)

    def teaches_otherwise(self, data: TrainingData) -> bool:
        """Like `differs`, but items that only this release moves to another split are no change."""
        if isinstance(self.index.dataset, ArrayDataset) or not self._has_same_choices:
            return self.differs(data)
        before, now = self._before, self.index.contents
        known = {item["sha256"] for item in before.items}
        items = [item for item in (*now.items, *now.left_out) if item["sha256"] in known]
        keys = [each.key for each in targets_in(before.layout) if each.key in data.targets]
        pooled = (
            Contents([item | {"split": "train"} for item in each], layout)
            for each, layout in ((before.items, before.layout), (items, now.layout))
        )
        then, today = (_examples(each, keys, data) for each in pooled)
        return self.differs(data) and (then[0].keys(), then[1]) != (today[0].keys(), today[1])

    @property
    def _has_same_choices(self) -> bool:
        """Whether the user has changed neither the files, their places nor the dataset's settings."""
        then, now = self.earlier.meta.settings, self.index.settings
        then, now = (history.SPLIT_DEFAULTS | dict(each) for each in (then, now))
        now["test_fraction"] = 0 if now["test_fraction"] == "auto" else now["test_fraction"]
        return self.has_same_files and all(then[key] == now[key] for key in history.SPLIT_DEFAULTS)

    def describe(self) -> str:
        words = (
            changes.described(self._before, self.index.contents) or "its files or settings changed"
        )
        if self.has_same_files and self._before.items != self.index.contents.items:
            return f"its dataset has the same files, and they are now read otherwise: {words}"
        return f"its dataset has changed: {words}"


def _examples(
    contents: Contents, keys: Iterable[str], data: TrainingData
) -> tuple[Counter[str], object]:
    targets = [each for each in targets_in(contents.layout) if each.key in keys]
    examples = Counter[str]()
    for item in contents.items:
        if item["sha256"] and item["split"] in data.splits:
            truth = truth_of(item, targets)
            if truth or data.unlabelled:
                examples[
                    json.dumps([content_of(item), item.get("levels"), item["split"], truth])
                ] += 1
    return examples, [each.definition() for each in targets]
