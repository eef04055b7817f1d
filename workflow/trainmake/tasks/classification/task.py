import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from trainmake.answers import Classified
from trainmake.artifact.meta import Summary
from trainmake.config.decide import Decide
from trainmake.datasets.names import places_among
from trainmake.decoders.photos import Photos
from trainmake.errors import UserError, examples
from trainmake.tables.blocks import by_blocks
from trainmake.tables.index import Contents, Item, Layout
from trainmake.tables.rows import Array, NamedArrays, Table
from trainmake.targets.classes import ClassTarget, labels_of
from trainmake.tasks import bootstrap
from trainmake.tasks.base import Labelled, PhotoTask, Scored, notice_unknown, on_rows
from trainmake.tasks.classification import review, scores
from trainmake.tasks.classification.decisions import UNKNOWN, Decisions
from trainmake.tasks.classification.scores import Classes

_TOP = 5


class Classification(PhotoTask):
    noun = "classifier"
    target = ClassTarget
    has_page = True
    higher_is_better = True
    outputs = ("logits",)
    captions = {
        "classes": "The weakest classes on val and test, without those that are perfect",
        "mistakes": "The mistakes on val and test, the weakest classes first. An enlarged photo's heat map leaves bright what spoke for the answer, or for the class to flag.",
        "decision": "Precision against recall at every threshold. The dots are the file's decisions.",
        "suspects": "Training photos whose labels look wrong",
        "near_duplicates": "Training photos, each before the held-out photo that is nearly the same",
    }
    tables = {
        "confusions": "The worst confusions on val and test",
        "per_class": "Each class, the weakest first. Held out means val and test together, and the other scores are on val.",
    }
    purpose = "Tells what a photo shows"
    weakest_by = ("held_out_average_precision", "held_out_recall", "average_precision", "recall")

    def __init__(self, about: Mapping[str, Any]) -> None:
        super().__init__(about)
        self.classes = Classes(about["classes"], about["activation"] == "sigmoid")
        self.metric = "map" if self.classes.multilabel else "accuracy"
        goal = Decide(**about["decide"]) if "decide" in about else None
        self.decisions = Decisions(self.classes, goal) if goal else None

    @property
    def labels(self) -> list[str]:
        return self.classes.names

    @classmethod
    def why_unusable(cls, contents: Contents) -> str | None:
        if contents.doubt or "classes" not in contents.layout:
            return contents.doubt
        counts, multilabel = (
            ClassTarget(contents.layout).counts(contents.items),
            contents.layout["multilabel"],
        )
        trained = [id_ for id_, found in counts.items() if found["train"]]
        if len(trained) < (1 if multilabel else 2):
            return (
                f"a classifier needs training photos of at least two classes, and the data has {len(trained)}"
                f"{': ' * bool(trained)}{examples(trained)}. Put each class in a folder, or name a `manifest`."
            )
        if not any(item["split"] == "val" and ClassTarget.has(item) for item in contents.items):
            return "no labelled image is held out, so a classifier cannot be judged. Add photos or groups, or raise `val_fraction`."
        if not multilabel and not any(counts[id_]["val"] for id_ in trained):
            held_out = (id_ for id_, found in counts.items() if found["val"])
            return (
                f"no held-out class ({examples(held_out)}) is a training class ({examples(trained)}). "
                "Rename the classes, or leave the held-out folder out with `ignore`."
            )
        return None

    @classmethod
    def advice(cls, layout: Layout) -> list[str]:
        names = list(map(str, ClassTarget(layout).class_names))
        numbers = [re.fullmatch(r"[-+]?\d*([.,]\d+)?([eE][-+]?\d+)?", name) for name in names]
        if not all(numbers) or not any(number and number[1] for number in numbers):
            return []
        return [
            f"its classes are numbers with fractions ({examples(names)}), so a regressor may be meant. "
            "For one, set `recipe: regressor`, and name that column as `value` under the dataset's `columns`."
        ]

    @classmethod
    def metadata(cls, layout: Layout, train: Callable[[], Table]) -> dict[str, Any]:
        names = ClassTarget(layout).class_names
        return {"classes": names, "activation": "sigmoid" if layout["multilabel"] else "softmax"}

    def score(self, truth: Array, outputs: NamedArrays) -> float:
        return self.classes.score(truth, outputs["logits"])

    def baseline(self, truth: Array) -> tuple[str, float]:
        shares = self.classes.counts(truth) / len(truth)
        if self.classes.multilabel:
            return "chance", float(shares.sum() / max(np.count_nonzero(shares), 1))
        return "the commonest class", float(shares.max())

    def as_vectors(self, truth: Array) -> Array:
        return truth if self.classes.multilabel else truth[:, None] == np.unique(truth)

    def figures(self, scored: Scored) -> dict[str, Any]:
        (_, truth, outputs), clusters = scored, scored.clusters
        decided = self.decisions.figures(scored) if self.decisions else {}
        if self.classes.multilabel:
            return (
                bootstrap.figure("map", clusters, on_rows(self.score, truth, outputs), most=1)
                | decided
            )
        return scores.accuracies(truth, outputs["logits"], clusters) | decided

    def calibration(self, scored: Scored) -> float:
        """Return the factor on the logits that calibrates the model's confidence on the scored photos."""
        return scores.calibration(
            scored.truth, scored.outputs["logits"], multilabel=self.classes.multilabel
        )

    def agree(self, wanted: NamedArrays, found: NamedArrays) -> Array:
        """Compare the likeliest class. Further labels and decisions are judged by `gate_score`."""
        return wanted["logits"].argmax(1) == found["logits"].argmax(1)

    def gate_score(self) -> tuple[str, Callable[[Array, NamedArrays], float]]:
        """Judge the decisions if there are any, and class by class, so that a rare one's recall counts."""
        if not self.decisions or self.classes.multilabel:
            return super().gate_score()
        return "balanced decisions", lambda truth, outputs: scores.balanced(
            truth, outputs["decision"] == truth
        )

    def chance_of_loss(self, truth: Array, before: NamedArrays, after: NamedArrays) -> float:
        """Return the p-value of the loss. For accuracy, use a sign test on the photos that changed."""
        if self.classes.multilabel or self.decisions:
            return super().chance_of_loss(truth, before, after)
        was, now = (each["logits"].argmax(1) == truth for each in (before, after))
        return float(scipy.stats.binom.sf((was & ~now).sum() - 1, (was != now).sum(), 0.5))

    def words(self, outputs: NamedArrays) -> list[str]:
        chances = self.classes.chances(outputs["logits"])
        decided = []
        if "decision" in outputs:
            decided.append(f"decision: {review.format_decision(self.classes, outputs['decision'])}")
        if "novelty" in outputs:
            decided.append(f"novelty: {outputs['novelty']:.2f}")
        return decided + [
            f"{self.classes.names[place]} {chances[place]:.3f}"
            for rank, place in enumerate(np.argsort(-chances))
            if rank < _TOP or chances[place] >= 0.5
        ]

    def answer(self, outputs: NamedArrays) -> Classified:
        names, logits = self.classes.names, outputs["logits"].astype(np.float64)
        chances = self.classes.chances(logits)
        decision = outputs.get("decision", self.classes.likeliest(logits[None])[0])
        unknown = bool((decision == UNKNOWN).any())
        numbers = np.flatnonzero(decision) if self.classes.multilabel else [int(decision)]
        return Classified(
            outputs=outputs,
            label=names[chances.argmax()],
            confidence=float(chances.max()),
            decision=[] if unknown else [names[number] for number in numbers],
            unknown=unknown,
            novelty=float(outputs["novelty"]) if "novelty" in outputs else None,
            chances=dict(zip(names, chances.tolist(), strict=True)),
        )

    def cells(self, outputs: NamedArrays) -> dict[str, object]:
        answer = self.answer(outputs)
        cells: dict[str, object] = {
            "predicted": answer.label,
            "confidence": round(answer.confidence, 4),
        }
        if "decision" in outputs:
            cells["decision"] = review.format_decision(self.classes, outputs["decision"])
        if answer.novelty is not None:
            cells["novelty"] = round(answer.novelty, 4)
        return cells | {f"chance_{name}": round(each, 4) for name, each in answer.chances.items()}

    def doubt(self, outputs: NamedArrays) -> Array:
        """Return how near the two likeliest classes are, or with several labels how near any class is to a half."""
        return by_blocks(self._doubt, outputs["logits"])

    def _doubt(self, logits: Array) -> Array:
        chances = self.classes.chances(logits)
        if self.classes.multilabel:
            return np.asarray(1 - np.abs(2 * chances - 1).min(1))
        return np.asarray(1 - np.ptp(np.partition(chances, -2)[:, -2:], 1))

    def by_class(self, truth: Array, outputs: NamedArrays) -> dict[str, float]:
        pairs = zip(self.classes.names, self.classes.each(truth, outputs["logits"]), strict=True)
        return {name: float(score) for name, score in pairs if not np.isnan(score)}

    def photo_errors(self, truth: Array, outputs: NamedArrays) -> Array:
        wrong = self.classes.likeliest(outputs["logits"]) != truth
        return np.asarray(wrong.reshape(len(truth), -1).sum(1))

    def review(self, held_out: Mapping[str, Scored], photos: Photos, folder: Path) -> Summary:
        review.predictions(self.classes, held_out.values(), folder)
        if self.decisions and self.decisions.flagged:
            self.decisions.plot(held_out, folder / "decision.png")
        by_class = review.each_class(self.classes, held_out, folder)
        return by_class | review.mistakes(self.classes, held_out.values(), photos, folder)

    def _numbers(self, layout: Layout) -> dict[Any, int | None]:
        """Map a dataset's class ids to the model's class numbers, or None."""
        classes = layout["classes"]
        places = places_among(self.classes.names, (each["name"] for each in classes), -1)
        return {c["id"]: None if n < 0 else n for c, n in zip(classes, places, strict=True)}

    def known(self, items: Sequence[Item], layout: Layout) -> list[bool]:
        numbers = self._numbers(layout)
        return [
            ClassTarget.has(item) and None not in map(numbers.get, labels_of(item))
            for item in items
        ]

    def matched(self, data: Labelled, file: Path) -> tuple[list[Item], Array]:
        _, items, layout = data
        names, multilabel = self.classes.names, self.classes.multilabel
        if multilabel != layout["multilabel"]:
            raise UserError(
                f"of {file} and the data, one has several labels a photo and the other only one."
            )
        numbers, used = self._numbers(layout), {id_ for item in items for id_ in labels_of(item)}
        unknown = [
            c["name"] for c in layout["classes"] if c["id"] in used and numbers[c["id"]] is None
        ]
        notice_unknown(file, names, unknown, among=len(used), left_out="which")
        labels = [
            [n for id_ in labels_of(item) if (n := numbers[id_]) is not None] for item in items
        ]
        kept = [place for place, label in enumerate(labels) if label or multilabel]
        own = {"classes": [{"id": n} for n in range(len(names))], "multilabel": multilabel}
        records = [{ClassTarget.key: labels[place]} for place in kept]
        truth = ClassTarget(own).columns(records)[ClassTarget.key]
        return [items[place] for place in kept], truth[np.arange(len(kept))]
