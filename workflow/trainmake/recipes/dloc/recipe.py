from collections.abc import Iterable
from pathlib import Path

from torch import Tensor, nn, optim
from torch.nn import functional as F

from trainmake.errors import UserError, examples
from trainmake.recipes.base import Batch, Step
from trainmake.recipes.dloc import fast
from trainmake.recipes.dloc.base import MapRecipe
from trainmake.recipes.dloc.network import DLocNet
from trainmake.recipes.dloc.settings import DLocPhase, DLocSettings
from trainmake.tables.rows import Table
from trainmake.train import weights
from trainmake.train.weights import State

_LARGE_MAP = 10_000


def read_parts(folder: Path, epoch: str) -> State:
    """Merge the authors' state dicts, one file for each part, from any of their three folder layouts."""
    state: State = {}
    for part in ("encoder", "decoder", "offset_decoder"):
        file = f"{epoch}_net_{part}.pth"
        names = f"{part}/{file}", file, f"baseline_{part}_{epoch}.pth"
        path = next((folder / name for name in names if (folder / name).is_file()), None)
        if path:
            state |= {f"{part}.{name}": value for name, value in weights.read(path)[0].items()}
        elif part != "offset_decoder":
            there = examples(sorted(path.relative_to(folder) for path in folder.rglob("*.pth")), 6)
            raise UserError(
                f"{folder} has none of {', '.join(names)}. Check `weights` and `epoch`. Its .pth files: {there or 'none'}."
            )
    return state


class DLoc(MapRecipe[DLocSettings, DLocPhase]):
    def read_weights(self, path: Path) -> State:
        state = read_parts(path, self.settings.epoch) if path.is_dir() else weights.read(path)[0]
        is_trained = "network" not in self.context.inputs and not self.settings.given
        if is_trained and not weights.under(state, "offset_decoder."):
            raise UserError(f"{path} has no offset decoder, which training needs.")
        return state

    def build(self, state: State | None) -> nn.Module:
        access_points, *sides = self.layout["arrays"]["features"]["shape"]
        if any(side % 4 != 1 or side < 5 for side in sides):
            raise UserError(
                f"models.{self.context.name}: the maps are {sides[0]}x{sides[1]}, and DLoc needs sides of 1 modulo 4, such as 161x361."
            )
        width = self.settings.width
        if state and (first := state.get("encoder.model.3.weight")) is not None:
            width = len(first)
            if first.shape[1] != access_points:
                raise UserError(
                    f"models.{self.context.name}: the weights are for {first.shape[1]} access points, and the data has {access_points}."
                )
        whole = state is None or bool(weights.under(state, "offset_decoder."))
        return DLocNet(access_points, width, offset_decoder=whole)

    def predict(self, network: nn.Module, batch: Batch) -> Tensor:
        features = batch["features"]
        is_large = features.is_cpu and features[0, 0].numel() >= _LARGE_MAP
        if not is_large or not isinstance(network, DLocNet):
            return super().predict(network, batch)
        with self.hardware.autocast():
            return fast.locate(network, features, fp32=self.hardware.precision == "fp32")

    def training_rows(self, phase: DLocPhase) -> Table:
        if "offset_free" not in self.rows.columns and "network" not in self.context.inputs:
            raise UserError(
                f"models.{self.context.name}: training needs features_wo_offset in every training file. Without it, give `weights`."
            )
        return self.table("train")

    def optimizer(self, parameters: Iterable[nn.Parameter], phase: DLocPhase) -> optim.Optimizer:
        return optim.Adam(
            parameters, betas=(0.5, 0.999), weight_decay=phase.weight_decay, fused=True
        )

    def loss(self, network: nn.Module, batch: Batch, step: Step[DLocPhase]) -> dict[str, Tensor]:
        with self.hardware.autocast():
            outputs = network(batch["features"])
        location, *offset_free = outputs if isinstance(outputs, tuple) else (outputs,)
        terms = {"location": F.mse_loss(location.float(), batch["location"])}
        if offset_free:
            terms["offset"] = F.mse_loss(offset_free[0].float(), batch["offset_free"])
        sparsity = step.phase.sparsity * location.float().abs().mean()
        return {"loss": sum(terms.values(), sparsity), **terms}

    def parameters(self, network: nn.Module) -> int:
        named = network.named_parameters()
        return sum(each.numel() for name, each in named if not name.startswith("offset_decoder."))
