import io
import math
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainmake import console
from trainmake.artifact import files
from trainmake.data import sheets
from trainmake.data.rows import Array
from trainmake.errors import UserError
from trainmake.export.deployable import Deployable, Inputs
from trainmake.recipes.base import Batch, Recipe, Step, to_pixels, to_unit
from trainmake.recipes.splat.network import LATENT, Autoencoder, Viewer
from trainmake.recipes.splat.prior import fit_prior
from trainmake.recipes.splat.render import Packets
from trainmake.recipes.splat.settings import SplatPhase, SplatSettings
from trainmake.train import weights
from trainmake.train.weights import State

_LARGEST_Z_NORM = 170


def kl_by_dimension(mu: Tensor, logvar: Tensor) -> Tensor:
    return 0.5 * (mu * mu + logvar.exp() - 1 - logvar).mean(0)


def floater(packets: Packets, sigma: float = 0.03) -> Tensor:
    brightness = (packets.a.square() + packets.b.square()).sum(1, keepdim=True)
    return (brightness * (sigma / packets.sigma - 1).clamp_min(0)).mean()


def diversity(images: Tensor) -> float:
    """The mean squared difference between two of the pictures."""
    return 2 * float(images.var(0).mean()) if len(images) > 1 else 0.0


def _psnr(mse: float) -> float:
    return -10 * math.log10(max(mse, 1e-10))


def _normal(count: int) -> Array:
    return np.random.default_rng(0).standard_normal((count, LATENT), np.float32)


class Splat(Recipe[SplatSettings, SplatPhase, Autoencoder]):
    metric = "psnr"
    higher_is_better = True
    keeps = "last"

    def build(self, state: State | None) -> Autoencoder:
        size, packets = self.settings.image_size, self.settings.packets
        if self.settings.given and state and {"ren.GX", "ren.anchor_logit"} <= state.keys():
            size, packets = state["ren.GX"].shape[-1], len(state["ren.anchor_logit"])
            if self.settings.data and size != self.settings.image_size:
                raise UserError(
                    f"models.{self.context.name}: these weights draw {size} px pictures. Set `image_size: {size}` to judge them on `data`."
                )
        model = Autoencoder(size, packets)
        model.enc.to(memory_format=torch.channels_last)
        return model

    def read_weights(self, path: Path) -> State:
        state, extra = weights.read(path)
        if extra.get("qmode"):
            raise UserError(
                f"{path} has `qmode: True`: it was trained for another renderer, and cannot be used here."
            )
        return state

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"image": to_unit(batch["images"])}

    def predict(self, network: Autoencoder, batch: Batch) -> Tensor:
        with self.hardware.autocast():
            picture: Tensor = network(to_unit(batch["images"]))[0]
        return picture

    def loss(self, network: Autoencoder, batch: Batch, step: Step[SplatPhase]) -> dict[str, Tensor]:
        phase, pixels = step.phase, batch["images"]
        chance = torch.rand(2, len(pixels), 1, 1, 1, device=pixels.device)
        image = to_unit(
            torch.where(chance[0] < 0.5, pixels.flip(2), pixels) if phase.flips else pixels
        )
        if phase.brightness_jitter:
            image = (image * (1 + phase.brightness_jitter * (2 * chance[1] - 1))).clamp(0, 1)
        with self.hardware.autocast():
            picture, packets, mu, logvar = network(image)
        mse, kl = nn.functional.mse_loss(picture, image.contiguous()), kl_by_dimension(mu, logvar)
        beta = (
            phase.beta * min(step.number / max(phase.beta_warmup * phase.steps, 1), 1)
            if phase.beta_warmup
            else phase.beta
        )
        thin = floater(packets, phase.floater_sigma)
        loss = mse + beta * kl.clamp_min(phase.free_bits).sum() + phase.floater * thin
        return {"loss": loss, "mse": mse, "kl": kl.sum(), "floater": thin}

    def compiles_faster_on_cpu(self, phase: SplatPhase) -> bool:
        # With AVX2 it gains nothing, and a smaller step does not repay each chunk's loading.
        values = phase.batch * self.settings.image_size * self.settings.packets
        return bool(values >= 2_000_000 and torch.backends.cpu.get_cpu_capability() == "AVX512")

    def validate(self, network: Autoencoder, phase: SplatPhase | None) -> dict[str, float]:
        errors = [
            (self.predict(network, batch) - to_unit(batch["images"])).square().mean((1, 2, 3))
            for batch in self.batches(self.held_out)
        ]
        return {"psnr": _psnr(float(torch.cat(errors).mean()))}

    def _samples(self, network: Autoencoder, count: int) -> Tensor:
        codes = torch.from_numpy(_normal(count)).to(self.hardware.device)
        return torch.cat([network.ren(network.dec(part))[0] for part in codes.split(64)])

    def previews(self, network: Autoencoder, phase: SplatPhase | None) -> dict[str, Array]:
        batch = self.sample(self.held_out, 32)
        pairs = sheets.compare(
            batch["images"].cpu().numpy(), to_pixels(self.predict(network, batch)), columns=16
        )
        return {
            "reconstructions": pairs,
            "samples": sheets.grid(to_pixels(self._samples(network, 64)), 8),
        }

    def finalise(self, network: Autoencoder) -> None:
        if self.settings.fit_prior:
            fit_prior(
                network, (to_unit(batch["images"]) for batch in self.batches(self.table("train")))
            )

    @cached_property
    def _mean_image_psnr(self) -> float:
        train = self.table("train")
        mean = sum(to_unit(batch["images"]).sum(0) for batch in self.batches(train)) / max(
            len(train), 1
        )
        errors = [
            (to_unit(batch["images"]) - mean).square().mean((1, 2, 3))
            for batch in self.batches(self.held_out)
        ]
        return _psnr(float(torch.cat(errors).mean()))

    def report(self, network: Autoencoder, folder: Path) -> dict[str, Any]:
        saved = io.BytesIO()
        torch.save(
            {
                "sd": weights.cpu_copy(network.state_dict()),
                "image_size": network.size,
                "num_packets": network.dec.packets,
            },
            saved,
        )
        files.write(folder / "model2.pt", saved.getvalue())
        samples = self._samples(network, 256)
        sheets.save(folder / "samples.png", sheets.grid(to_pixels(samples[:64]), 8))
        summary: dict[str, Any] = super().report(network, folder) | {
            "diversity": diversity(samples),
            "warnings": [],
        }
        photos = 0.1
        if self.settings.data:
            photos = summary["photo_diversity"] = diversity(
                to_unit(self.sample(self.table("train") or self.held_out, 256)["images"])
            )
            summary["baseline"] = {"name": "the mean image", "val_psnr": self._mean_image_psnr}
            if summary["val_psnr"] <= self._mean_image_psnr:
                summary["warnings"].append(
                    "it does not beat the mean image. Train for more steps, or lower `beta`."
                )
        if summary["diversity"] < 0.05 * photos:
            summary["warnings"].append(
                f"it has collapsed: every z gives much the same picture (diversity {summary['diversity']:.2g}). Lower `beta`, or train for more steps."
            )
        for warning in summary["warnings"]:
            console.warn(f"{self.context.name}: {warning}")
        return summary

    def deployable(self, network: Autoencoder) -> Deployable:
        codes = (
            network.enc(to_unit(self.sample(self.held_out, 64)["images"]))[0].numpy()
            if self.settings.data
            else _normal(64)
        )

        def random(generator: np.random.Generator, count: int) -> Inputs:
            z = generator.standard_normal((count, LATENT))
            norms = np.geomspace(math.sqrt(LATENT), _LARGEST_Z_NORM, count)[:, None]
            return {
                "z_latent": (z * norms / np.linalg.norm(z, axis=1, keepdims=True)).astype(
                    np.float32
                )
            }

        return Deployable(
            module=Viewer(network),
            inputs={"z_latent": codes},
            output="rendered_image",
            metadata={
                "preprocessing": {"kind": "latent", "distribution": "N(0,I)"},
                "image_size": network.size,
                "packets": network.dec.packets,
            },
            batches=(1, 3, 64),
            opencv=True,
            random=random,
        )
