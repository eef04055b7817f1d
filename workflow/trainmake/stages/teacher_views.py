"""A classifier's outputs for seeded views of each photo, which its students replay."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from trainmake.artifact.digest import value_hash
from trainmake.config.views import ViewSettings
from trainmake.data.rows import Array, Table
from trainmake.recipes import views
from trainmake.recipes.base import Recipe, to_unit
from trainmake.recipes.classifying import Classifying
from trainmake.train.batches import to_batch


class Views:
    def __init__(self, settings: Mapping[str, Any], classes: int) -> None:
        """`settings` is the teacher stage's `views`."""
        self._count = settings["count"]
        self._seed = settings["seed"]
        self._limits = ViewSettings(**settings["limits"])
        self._top_k = settings["top_k"] if settings["top_k"] + 1 < classes else None
        self._classes = classes

    def arrays(self) -> dict[str, tuple[tuple[int, ...], str]]:
        arrays = {
            "views": ((self._count, views.NUMBERS), "float32"),
            "view_outputs": (
                (self._count, self._top_k + 1 if self._top_k else self._classes),
                "float16",
            ),
        }
        return (
            {**arrays, "view_classes": ((self._count, self._top_k), "int32")}
            if self._top_k
            else {**arrays}
        )

    def _chosen(self, id_: object) -> Array:
        """(V,9), from the photo's id alone, so that other photos, batches and shards change nothing."""
        random = np.random.default_rng([self._seed, int(value_hash(ascii(id_)), 16)])
        uniform = torch.from_numpy(random.random((self._count, views.NUMBERS), np.float32))
        return views.choose(uniform, self._limits).numpy()

    def open(self, recipe: Recipe, network: nn.Module) -> Callable[[Table], dict[str, Array]]:
        """A function from some of the teacher's rows to their arrays."""
        assert isinstance(recipe, Classifying)
        return functools.partial(
            self._compute, recipe, recipe.on_images(network), recipe.view_size(network)
        )

    def _compute(
        self, recipe: Classifying[Any], module: nn.Module, size: int, rows: Table
    ) -> dict[str, Array]:
        chosen = np.stack([self._chosen(record["id"]) for record in rows.records])
        batch = to_batch({"images": recipe.pictures(rows), "views": chosen}, recipe.hardware.device)
        images, each_view = to_unit(batch["images"]), []
        for view in batch["views"].unbind(1):
            drawn = views.draw(images, view, size)
            with recipe.hardware.autocast():
                each_view.append(module(drawn).float())
        logits, found = torch.stack(each_view, 1), {"views": chosen}
        if self._top_k:
            logits, classes = views.shortened(logits, self._top_k)
            found["view_classes"] = classes.cpu().numpy()
        return found | {"view_outputs": logits.half().cpu().numpy()}
