"""The base classes of recipes. The names exported here are the ones that users' recipes import."""

from trainmake.recipes.base.context import Context
from trainmake.recipes.base.photos import PhotoRecipe
from trainmake.recipes.base.recipe import Recipe, to_pixels, to_unit
from trainmake.train.trainable import Batch, Step

__all__ = ["Batch", "Context", "PhotoRecipe", "Recipe", "Step", "to_pixels", "to_unit"]
