"""How well a `score` and a `decision` for each photo tell defective parts from good ones."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from trainmake.config.decide import Decide
from trainmake.decoders.photos import Record
from trainmake.errors import UserError
from trainmake.tables.rows import Array, NamedArrays
from trainmake.tasks import bootstrap, thresholds

OUTPUTS = ("score", "decision")
_TILE = re.compile(r":\d+,\d+$")


class Inspected(NamedTuple):
    """Some photos or parts. Each array is (N,)."""

    records: Sequence[Record]
    is_defective: Array
    scores: Array
    is_rejected: Array

    @classmethod
    def of(
        cls, records: Sequence[Record], is_defective: Array, outputs: NamedArrays
    ) -> "Inspected":
        return cls(records, is_defective, outputs["score"], outputs["decision"] > 0)

    def by_photo(self) -> "Inspected":
        """Join the tiles of each photo."""
        return self._joined(
            [(each["split"], _TILE.sub("", str(each["id"]))) for each in self.records]
        )

    def by_group(self) -> "Inspected":
        """Join the photos of each part."""
        return self._joined(
            [each.get("group", (each["split"], each["id"])) for each in self.records]
        )

    def _joined(self, keys: Sequence[object]) -> "Inspected":
        """A whole is defective, or is rejected, if any of its pieces is."""
        pieces: dict[object, list[int]] = {}
        for row, key in enumerate(keys):
            pieces.setdefault(key, []).append(row)
        worst = (np.array([each[rows].max() for rows in pieces.values()]) for each in self[1:])
        return Inspected([self.records[rows[0]] for rows in pieces.values()], *worst)


def auroc(is_defective: Array, scores: Array) -> float:
    """Return the chance that a defective photo outscores a good one, or 0.5 if either kind is absent."""
    bad, good = int(is_defective.sum()), int((~is_defective).sum())
    if not (bad and good):
        return 0.5
    ranks = scipy.stats.rankdata(scores)[is_defective].sum()
    return float((ranks - bad * (bad + 1) / 2) / (bad * good))


def _auroc_interval(value: float, bad: int, good: int) -> list[float]:
    """Newcombe's score interval. Unlike the bootstrap's, it has a width where a few photos are all in order."""
    tried, half = np.linspace(0, 1, 2001), (bad + good) / 2
    spread = 1 + (half - 1) * ((1 - tried) / (2 - tried) + tried / (1 + tried))
    variance = tried * (1 - tried) * spread / (bad * good)
    fitting = [value, *tried[np.square(tried - value) <= 1.96**2 * variance].tolist()]
    return [min(fitting), max(fitting)]


def _figures(inspected: Inspected, goal: Decide) -> dict[str, Any]:
    records, is_defective, scores, is_rejected = inspected
    clusters, found = bootstrap.clusters_of(records), dict[str, Any]()
    counts = [len(np.unique(clusters[kind])) for kind in (is_defective, ~is_defective)]
    if all(counts):
        value = auroc(is_defective, scores)
        found = {"auroc": value, "auroc_interval": _auroc_interval(value, *counts)}
    for name, kind in (("caught", is_defective), ("false_alarms", ~is_defective)):
        found |= bootstrap.share(name, is_rejected[kind], clusters[kind]) if kind.any() else {}
    if goal.costs:
        each = thresholds.cost(is_defective & ~is_rejected, is_rejected & ~is_defective, goal.costs)
        found |= bootstrap.mean("cost", each, clusters)
    return found


def figures(inspected: Inspected, goal: Decide) -> dict[str, Any]:
    """Return the scores by photo, and under `group_<name>` those by group if groups have several photos."""
    photos = inspected.by_photo()
    groups = photos.by_group()
    by_group = _figures(groups, goal) if len(groups.records) < len(photos.records) else {}
    return _figures(photos, goal) | {f"group_{key}": each for key, each in by_group.items()}


def choose_threshold(inspected: Inspected, goal: Decide) -> tuple[float, list[str]]:
    """Return the score from which to reject, and a caution if the photos are too few for the goal."""
    _, is_defective, scores, _ = inspected.by_photo()
    if is_defective.all() or not (goal.false_alarms or is_defective.any()):
        kind = "good" if is_defective.all() else "defective"
        other = " Without defects, set `decide: {false_alarms: 0.05}`." * (kind != "good")
        raise UserError(
            f"decide: no val photo is {kind}, so no threshold can be chosen. Add some, or raise `val_fraction`.{other}"
        )
    short = thresholds.shortfall(is_defective, goal, ("good photos", "defective photos"))
    return thresholds.threshold(scores, is_defective, goal), [short] if short else []


def words(outputs: NamedArrays) -> list[str]:
    """Return what `predict` prints of one photo's decision, if it has one."""
    if "decision" not in outputs:
        return []
    return ["fail" if outputs["decision"] else "pass", f"score {outputs['score']:.3f}"]


def answer_fields(outputs: NamedArrays) -> dict[str, Any]:
    """Return one photo's `score` and `rejected` for its answer, if it has a decision."""
    if "decision" not in outputs:
        return {}
    return {"score": round(float(outputs["score"]), 4), "rejected": bool(outputs["decision"])}


def only_decisions(outputs: NamedArrays) -> NamedArrays:
    return {name: outputs[name] for name in OUTPUTS if name in outputs}
