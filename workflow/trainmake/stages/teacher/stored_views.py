"""A classifier's outputs for seeded views of each photo, which its students replay."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from trainmake.artifact.digest import bytes_hash
from trainmake.config.caches import TeacherSettings
from trainmake.recipes.base import PhotoRecipe, Recipe, to_unit, views
from trainmake.tables.rows import Array, Table
from trainmake.train.batches import to_batch

_PASS_VIEWS = 8
"""The target size of a forward pass. With fewer photos, each adds several views to the pass."""


class Views:
    def __init__(self, settings: TeacherSettings, seed: int, classes: int) -> None:
        self._count = settings.views
        self._seed = seed
        self._limits = settings
        self._top_k = settings.top_k if settings.top_k + 1 < classes else None
        self._classes = classes

    def arrays(self) -> dict[str, tuple[tuple[int, ...], str]]:
        kept = self._top_k + 1 if self._top_k else self._classes
        arrays = {"views": (views.NUMBERS, "float32"), "view_outputs": (kept, "float16")}
        arrays |= {"view_classes": (self._top_k, "int32")} if self._top_k else {}
        return {name: ((self._count, width), dtype) for name, (width, dtype) in arrays.items()}

    def _chosen(self, picture: Array) -> Array:
        """Return (V,9) view parameters, seeded by the pixels so that names and shards change nothing."""
        random = np.random.default_rng([self._seed, int(bytes_hash(picture.tobytes()), 16)])
        uniform = torch.from_numpy(random.random((self._count, views.NUMBERS), np.float32))
        return views.choose(uniform, self._limits).numpy()

    def open(self, recipe: Recipe, network: nn.Module) -> Callable[[Table], dict[str, Array]]:
        """Return a function that computes the view arrays for a table of the teacher's rows."""
        assert isinstance(recipe, PhotoRecipe)
        if self._limits.flips == "auto":
            self._limits = self._limits.model_copy(update={"flips": recipe.may_mirror})
        return functools.partial(
            self._compute, recipe, recipe.on_images(network), recipe.view_size(network)
        )

    def _compute(
        self, recipe: PhotoRecipe[Any], module: nn.Module, size: int, rows: Table
    ) -> dict[str, Array]:
        pictures = recipe.pictures(rows)
        chosen = np.stack(list(map(self._chosen, pictures)))
        batch = to_batch({"images": pictures, "views": chosen}, recipe.hardware.device)
        images, each_pass = to_unit(batch["images"]), []
        for some in batch["views"].split(max(_PASS_VIEWS // len(images), 1), 1):
            drawn = views.draw(images.repeat_interleave(some.shape[1], 0), some.flatten(0, 1), size)
            with recipe.hardware.autocast():
                each_pass.append(module(drawn).float().unflatten(0, some.shape[:2]))
        logits, found = torch.cat(each_pass, 1), {"views": chosen}
        if self._top_k:
            logits, classes = views.shortened(logits, self._top_k)
            found["view_classes"] = classes.cpu().numpy()
        return found | {"view_outputs": logits.half().cpu().numpy()}
