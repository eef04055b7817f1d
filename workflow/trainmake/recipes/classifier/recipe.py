import dataclasses
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn import functional as F

from trainmake import console
from trainmake.artifact.meta import Summary
from trainmake.cache.reading import shapes
from trainmake.errors import UserError
from trainmake.export.deployable import Deployable
from trainmake.recipes.backbones.backbone import Pooled, for_inference
from trainmake.recipes.base import Batch, Context, Step, to_unit, views
from trainmake.recipes.classifier import cropping, novelty, own_probe
from trainmake.recipes.classifier.answers import Answers, Parts
from trainmake.recipes.classifier.loss import Loss
from trainmake.recipes.classifier.network import ClassifierNetwork
from trainmake.recipes.classifier.settings import ClassifierPhase, ClassifierSettings
from trainmake.recipes.finetuning.recipe import FineTuning
from trainmake.tables.blocks import collected, slices
from trainmake.tables.rows import Array, NamedArrays, Table
from trainmake.targets.classes import ClassTarget
from trainmake.tasks.base import Scored
from trainmake.tasks.classification.decisions import NEVER
from trainmake.tasks.classification.task import Classification
from trainmake.train.weights import State

_STANDARDISED_ROWS = 4096


class Classifier(
    FineTuning[ClassifierSettings, ClassifierPhase, ClassifierNetwork, Classification]
):
    teacher_is_rival = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        if self.settings.is_pretrained and not self.settings.init_from:
            self.head_rate //= 2  # a head that starts as a probe has less to learn
        goal = self.settings.decide
        if goal is not None:
            self.record(decide=goal.recorded())

    def build(self, state: State | None) -> ClassifierNetwork:
        names, stored = self.task.classes.names, self.context.inputs.get("features_train")
        shape = shapes(stored)["pooled"] if stored else None
        network = ClassifierNetwork(
            *self.body(len(names), "classes"), names, shape[1] if shape else None
        )
        network.make_room_for(state or {})
        return network.to(memory_format=self.hardware.layout)

    def start(self, network: ClassifierNetwork, phase: ClassifierPhase) -> None:
        super().start(network, phase)
        self._decision_cautions()  # a goal that cannot be met fails now, and not after the training
        if self.settings.is_pretrained:
            table = self.training_sample(own_probe.ROWS)
            features, target = (
                self.body_features(network, table),
                ClassTarget(self.layout).matrix(table.records),
            )
            own_probe.start(network, features, target, multilabel=self.task.classes.multilabel)

    def choices(self, network: ClassifierNetwork, phase: ClassifierPhase) -> dict[str, Any]:
        if "views" in self.table("train").columns:
            return {}  # it replays its teacher's views
        is_tight = phase.tight_crops
        if is_tight == "auto":
            is_tight = not self.task.classes.multilabel and self._parts_show_the_class(network)
            why = (
                "any part of a photo shows its class"
                if is_tight
                else "a part may not show the class"
            )
            how = "tight crops" if is_tight else "nearly whole photos"
            console.say(f"{self.context.name}: views are {how}, because {why}")
        return super().choices(network, phase) | (cropping.TIGHT if is_tight else {})

    def _parts_show_the_class(self, network: ClassifierNetwork) -> bool:
        table, size = self.training_sample(cropping.PHOTOS), self.settings.image_size
        limits = ClassifierPhase.model_validate({**cropping.TIGHT, "flips": False})
        random, cropped = torch.Generator().manual_seed(0), []
        for batch in self.batches(table.only("images")):
            uniform = torch.rand(len(batch["images"]), views.NUMBERS, generator=random)
            chosen = views.choose(uniform, limits).to(self.hardware.device)
            with self.hardware.autocast():
                features = network.body(views.draw(to_unit(batch["images"]), chosen, size))
            cropped.append(features.float().cpu().numpy())
        whole = self.embeddings(network, table)
        return cropping.parts_show_the_class(whole, np.concatenate(cropped), table.column("label"))

    def train_size(self, network: ClassifierNetwork, phase: ClassifierPhase) -> int:
        size, body = self.settings.image_size, network.body
        # Layers named for attention mark the networks with position embeddings, which suit one size.
        attends = any("Attention" in type(each).__name__ for each in body.modules())
        shrinks = isinstance(body, Pooled) and not (body.backbone.fixed_size or attends)
        usual = min(max(16 * round(phase.train_scale * size / 16), 32), size) if shrinks else size
        return phase.train_size or usual

    def learns_unlabelled(self, phase: ClassifierPhase) -> bool:
        return bool((self.settings.teacher and phase.alpha < 1) or self.settings.features)

    @cached_property
    def _log_odds(self) -> Tensor:
        """(classes,): the log of each class's relative frequency, or odds, among the training labels."""
        ones = ClassTarget(self.layout).matrix(self.judged("train").records)
        counts = np.bincount(ones.indices, minlength=ones.shape[1]) + 1
        odds = counts / (
            ones.shape[0] + 2 - counts if self.task.classes.multilabel else counts.mean()
        )
        return torch.tensor(np.log(odds), dtype=torch.float32, device=self.hardware.device)

    @cached_property
    def _feature_statistics(self) -> tuple[Tensor, Tensor]:
        batch = self.sample(self.table("train").only("pooled"), _STANDARDISED_ROWS)
        pooled = batch["pooled"].float()
        return pooled.mean(0), pooled.std(0).clamp_min(1e-3)

    def _taught_view(
        self, batch: Batch, phase: ClassifierPhase, size: int
    ) -> tuple[Tensor, Tensor | None]:
        """Return a view of each photo and the teacher's logits, replaying a stored view if there are any."""
        if "views" not in batch:
            return self.view(batch, phase, size), batch.get("outputs")
        (count, stored, _), device = batch["views"].shape, self.hardware.device
        pick = torch.arange(count, device=device), torch.randint(stored, (count,), device=device)
        logits = batch["view_outputs"][pick].float()
        if "view_classes" in batch:
            logits = views.restored(
                logits, batch["view_classes"][pick], len(self.task.classes.names)
            )
        return views.draw(to_unit(batch["images"]), batch["views"][pick], size), logits

    def loss(
        self, network: ClassifierNetwork, batch: Batch, step: Step[ClassifierPhase]
    ) -> dict[str, Tensor]:
        phase, multilabel = step.phase, self.task.classes.multilabel
        images, teacher = self._taught_view(batch, phase, self.train_size(network, phase))
        features, logits = self.training_pass(network, images, phase)
        prior = phase.balance * self._log_odds
        loss = Loss(multilabel, phase.alpha, phase.temperature, phase.label_smoothing, prior)
        terms = loss(logits, batch, teacher)
        if network.projector is not None:
            mean, deviation = self._feature_statistics
            wanted = (batch["pooled"].float() - mean) / deviation
            terms["features"] = F.mse_loss(network.projector(features.float()), wanted)
            terms["loss"] = terms["loss"] + phase.feature_weight * terms["features"]
        return terms

    def parameters(self, network: ClassifierNetwork) -> int:
        named = network.named_parameters()
        return sum(each.numel() for name, each in named if not name.startswith("projector."))

    # The finished model

    def _decision_cautions(self) -> list[str]:
        decisions = self.task.decisions
        if not decisions:
            return []
        try:
            return decisions.cautions(self.held_out.column("label"))
        except UserError as fault:
            raise UserError(f"models.{self.context.name}.{fault}") from None

    def finalise(self, network: ClassifierNetwork) -> None:
        self._decision_cautions()
        super().finalise(network)
        network.confidence.mul_(self.task.calibration(self.scored(network, self.held_out)))
        if "novelty" in self.settings.outputs:
            features = self.body_features(network, self.training_sample(novelty.ROWS))
            network.novelty = novelty.Novelty.fitted(features)
        decisions = self.task.decisions
        if not decisions:
            return
        _, truth, outputs = self.scored(network, self.held_out)
        rule, known = {}, np.ones(len(truth), bool)
        share = decisions.goal.unknown
        if share:
            rule["novelty_limit"] = np.quantile(outputs["novelty"], 1 - share, method="midpoint")
            known = outputs["novelty"] <= rule["novelty_limit"]
        if decisions.positive is not None and not (truth[known] == decisions.positive).any():
            known[:] = (
                True  # every val photo of the class is unknown, and they must still set its threshold
            )
        if decisions.flagged:
            rule["thresholds"] = decisions.fit(truth[known], outputs["logits"][known])
        for name, values in rule.items():
            network.rule.register_buffer(name, network.confidence.new_tensor(values))

    def _answers(
        self, network: ClassifierNetwork, outputs: tuple[str, ...]
    ) -> tuple[Parts, Answers]:
        positive = self.task.decisions.positive if self.task.decisions else None
        answers = Answers(network, outputs, positive, multilabel=self.task.classes.multilabel)
        return Parts(network, outputs), answers

    def scored(self, network: ClassifierNetwork, table: Table) -> Scored:
        """Score with every output that the review shows, of those that the network can give so far."""
        gives = {
            "logits": True,
            "decision": self.task.decisions is not None,
            "novelty": network.novelty is not None,
            "heatmap": not self.settings.has_own_body,
        }
        names = tuple(name for name in gives if gives[name])
        parts, answers = self._answers(network, names)

        def run(batch: Batch) -> NamedArrays:
            with self.hardware.autocast():
                inner = parts(self.inputs(batch)["image"])
            outputs = answers(*(each.float() for each in inner))
            return {name: each.cpu().numpy() for name, each in zip(names, outputs, strict=True)}

        found = collected(self.over_batches(table.only("images"), run), len(table))
        return Scored(table.records, table.column("label"), found)

    def _rule(self, network: ClassifierNetwork) -> dict[str, Any]:
        """Describe the decision: its goal, each threshold as a chance, and the limit on novelty."""
        rule, fitted = dict(self.task.about["decide"]), dict(network.rule.named_buffers())
        if "thresholds" in fitted:
            odds = fitted["thresholds"].tolist()
            rule["thresholds"] = [
                float(scipy.special.expit(each)) if each < NEVER / 2 else None for each in odds
            ]
        return rule | (
            {"novelty_limit": float(fitted["novelty_limit"])} if "novelty_limit" in fitted else {}
        )

    def report(self, network: ClassifierNetwork, folder: Path) -> Summary:
        summary, cautions = super().report(network, folder), self._decision_cautions()
        if self.task.decisions:
            summary["decision"] = self._rule(network)
        if self.settings.is_pretrained:
            metric, score = summary["metric"], self._own_probe_score()
            summary["rivals"] = [{"name": "a probe on its backbone", metric: score}]
            if summary[metric] < score:
                cautions.append(
                    f"on val it is worse than a probe on its own backbone ({summary[metric]:.3f} against {score:.3f}). "
                    "Try more `steps`, a lower `lr`, a larger `min_crop`, or `recipe: probe`"
                )
        return summary | {"score_cautions": cautions}

    def _own_probe_score(self) -> float:
        """Return the val score of the best probe on the pretrained network, as it was published."""
        published, table = self.network(), self.training_sample(own_probe.ROWS)
        features, target = (
            self.body_features(published, table),
            ClassTarget(self.layout).matrix(table.records),
        )
        probes = own_probe.fitted(
            features, target, own_probe.RIVAL_PENALTIES, multilabel=self.task.classes.multilabel
        )
        held_out, truth = (
            self.body_features(published, self.held_out).cpu().numpy(),
            self.held_out.column("label"),
        )

        def score(weight: Array, bias: Array) -> float:
            some = (held_out[rows] for rows in slices(len(held_out), len(bias)))
            logits = ({"logits": rows @ weight.T + bias} for rows in some)
            return self.task.score(truth, collected(logits, len(held_out)))

        return max(score(*each) for each in probes)

    def deployable(self, network: ClassifierNetwork) -> Deployable:
        model, outputs = super().deployable(network), self.settings.outputs
        if len(outputs) == 1:
            return model
        parts, answers = self._answers(network, outputs)
        return dataclasses.replace(
            model,
            module=parts,
            after=answers,
            opencv="if it can",
            outputs=outputs,
            metadata=model.metadata
            | ({"decision": self._rule(network)} if self.task.decisions else {}),
            lowered=lambda kind: for_inference(parts, self.settings.image_size),
        )
