"""The items that a model has learnt from, on which it must never be scored."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from trainmake.tables.index import Item, Key, key_of
from trainmake.targets.registry import has_any_target

_FEWEST_SCORED = 10


def without_twins(items: Sequence[Item], is_twin: Callable[[Item], bool]) -> list[Item] | None:
    """Return the items that are no near copies, or None if those are too few to give a score."""
    fresh = [item for item in items if not is_twin(item)]
    return fresh if len(fresh) >= min(_FEWEST_SCORED, len(items) / 2) else None


def _key(item: Item) -> str:
    """Return a short key for an item's content, which a new name or another split does not change."""
    return f"{str(item['sha256'])[:16]}{item.get('row', '')}"


@dataclass(frozen=True)
class Learnt:
    content: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    gaps: frozenset[str] = frozenset()
    """Each reason why the model may have learnt from more than this."""

    @classmethod
    def of(cls, items: Iterable[Item]) -> Self:
        present = [item for item in items if item["sha256"]]
        groups = frozenset(item["group"] for item in present if "group" in item)
        return cls(frozenset(map(_key, present)), groups)

    @classmethod
    def unknown(cls, reason: str) -> Self:
        return cls(gaps=frozenset([reason]))

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(*(frozenset(saved[key]) for key in ("content", "groups", "gaps")))

    def to_json(self) -> dict[str, list[str]]:
        return {key: sorted(values) for key, values in vars(self).items()}

    def __or__(self, other: "Learnt") -> "Learnt":
        return Learnt(
            self.content | other.content, self.groups | other.groups, self.gaps | other.gaps
        )

    def among(self, items: Sequence[Item]) -> list[bool]:
        """For each of a whole dataset's items, whether it was learnt from, itself or through its group or scene."""
        seen = [_key(item) in self.content for item in items]
        groups = {item.get("group") for item, was in zip(items, seen, strict=True) if was}
        # An unrelated dataset may also have a patient 7, so names count only where some content is shared.
        groups = (groups | self.groups) - {None} if groups else set()
        # One camera's scene spans the splits on purpose, so a scene counts only within a split.
        scenes = {(i["scene"], i["split"]) for i in itertools.compress(items, seen) if "scene" in i}
        return [
            was or item.get("group") in groups or (item.get("scene"), item["split"]) in scenes
            for item, was in zip(items, seen, strict=True)
        ]

    def twins_among(self, items: Sequence[Item]) -> list[bool]:
        """For each of a whole dataset's items, whether it is a near copy of one that taught or chose the model."""
        is_related = any(_key(item) in self.content for item in items)
        return [is_related and "twin" in item for item in items]

    def caution(self) -> str | None:
        """Return what to say beside a score, if the held-out items may have been trained on."""
        if not self.gaps:
            return None
        return f"whether it has learnt from the held-out items is not known, because {', and '.join(sorted(self.gaps))}"


@dataclass(frozen=True)
class Leak:
    """The items of a dataset's val and test splits that a model has learnt from, or that are near copies of such."""

    keys: frozenset[Key] = frozenset()
    counts: dict[str, int] = field(default_factory=dict)
    """How many are left out of each split."""
    twin_counts: dict[str, int] = field(default_factory=dict)
    """How many more are left out of each split as near copies."""
    cautions: tuple[str, ...] = ()
    is_val_learnt: bool = False
    """Whether it has learnt from all of val, which it must use all the same."""

    @classmethod
    def of(cls, items: Sequence[Item], learnt: Learnt) -> Self:
        pairs = list(zip(items, learnt.among(items), strict=True))
        leaked = [item for item, was in pairs if was and item["split"] != "train"]
        caution = learnt.caution()
        cautions = [caution] if caution else []
        val = [(item, was) for item, was in pairs if item["split"] == "val" and item["sha256"]]
        val = [(item, was) for item, was in val if has_any_target(item)] or val
        # Training cannot go on without a val split.
        is_val_learnt = bool(val) and all(was for _, was in val)
        if is_val_learnt:
            leaked = [item for item in leaked if item["split"] != "val"]
            cautions.append(
                "it has learnt from every val item, so its val figures are not held out. Add photos, or raise `val_fraction` and train afresh"
            )
        counts = dict(sorted(Counter(item["split"] for item in leaked).items(), reverse=True))
        if counts:
            listed = " and ".join(f"{count} {split}" for split, count in counts.items())
            cautions.append(
                f"{listed} items are left out of its scores, because it or an earlier model has learnt from them or their groups"
            )
        keys = set(map(key_of, leaked))
        twins = set(map(key_of, itertools.compress(items, learnt.twins_among(items))))
        trained_scenes = {item.get("scene") for item in items if item["split"] == "train"} - {None}
        twin_counts = {}
        for split in ("test", "val"):
            own = [item for item in items if item["split"] == split and key_of(item) not in keys]
            own = list(filter(has_any_target, own)) or own
            fresh = without_twins(own, lambda item: key_of(item) in twins)
            if fresh is None:
                cautions.append(
                    f"nearly every {split} item has a near copy in training, so its {split} score is of scenes already seen"
                )
                continue
            if len(fresh) < len(own):
                twin_counts[split] = len(own) - len(fresh)
                keys |= twins.intersection(map(key_of, own))
            if 2 * sum(item.get("scene") in trained_scenes for item in fresh) > len(fresh):
                cautions.append(
                    f"most {split} items are other frames of a scene that it was trained on, so its {split} score holds only for that scene"
                )
        return cls(frozenset(keys), counts, twin_counts, tuple(cautions), is_val_learnt)
