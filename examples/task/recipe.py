"""A user's own recipe for a built-in task: a classifier with the focal loss. See task.yaml."""

from torch import Tensor, nn

from trainmake.recipes.base import Batch, PhotoRecipe, Step


class Focal(PhotoRecipe):
    def build(self, state: dict[str, Tensor] | None) -> nn.Module:
        body, width = self.pretrained()
        return nn.Sequential(body, nn.Linear(width, len(self.layout["classes"])))

    def loss(self, network: nn.Module, batch: Batch, step: Step) -> dict[str, Tensor]:
        logits = network(self.view(batch, step.phase))
        errors = nn.functional.cross_entropy(logits, batch["label"], reduction="none")
        # A photo that the network already gets right counts for less.
        weights = (1 - (-errors).exp()) ** self.settings.recipe_args["focus"]
        return {"loss": (weights * errors).mean()}
