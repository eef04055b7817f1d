import copy
import dataclasses
import json
import math
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainmake import console
from trainmake.drawing import sheets
from trainmake.errors import UserError
from trainmake.export.deployable import Deployable
from trainmake.export.judging import Quality, by_likeness
from trainmake.recipes.base import Batch, Recipe, Step, to_pixels, to_unit
from trainmake.recipes.base.recipe import image_preprocessing
from trainmake.recipes.splat import model2, review
from trainmake.recipes.splat.automatic import Automatic, with_mirrors
from trainmake.recipes.splat.components import Components
from trainmake.recipes.splat.loss import detail, floater, kl_by_dimension, moved
from trainmake.recipes.splat.network import (
    CONSTANT_Q,
    LATENT,
    Autoencoder,
    Coder,
    Viewer,
    from_buffer,
)
from trainmake.recipes.splat.prior import fit_prior
from trainmake.recipes.splat.sampler import MOST_PHOTOS, Sampler
from trainmake.recipes.splat.settings import FULL_WIDTH, SplatPhase, SplatSettings
from trainmake.recipes.splat.start import start_from_components, start_from_probabilistic_pca
from trainmake.recipes.splat.subsampling import Subsample
from trainmake.tables.rows import Array, NamedArrays
from trainmake.tasks.generation.task import Generation
from trainmake.train.weights import State

_LARGEST_Z_NORM = 170
_SAMPLE_PHOTOS = 2048
_SAMPLE_PIXELS = 2048 * 128**2
"""The most photos, and the most pixels in all, to which principal components are fitted."""


def _psnr(mse: float) -> float:
    return -10 * math.log10(max(mse, 1e-10))


def _psnr_against(photos: Tensor, outputs: NamedArrays) -> float:
    """Score a decoder's export, which may draw at another size than the (N,3,S,S) photos have."""
    drawn = torch.from_numpy(outputs["rendered_image"])
    drawn = nn.functional.interpolate(drawn, photos.shape[2:], mode="area")
    return _psnr(float(nn.functional.mse_loss(drawn, photos)))


def _normal(count: int, width: int = LATENT) -> Array:
    return np.random.default_rng(0).standard_normal((count, width), np.float32)


class Splat(Recipe[SplatSettings, SplatPhase, Autoencoder]):
    metric, higher_is_better = Generation.metric, Generation.higher_is_better
    keeps = "last"
    shares_validation = True

    def build(self, state: State | None) -> Autoencoder:
        settings, place = self.settings, f"models.{self.context.name}"
        size, packets, constant_q = settings.image_size, settings.packets, settings.constant_q
        if state and {"ren.GX", "ren.anchor_logit"} <= state.keys():
            theirs = from_buffer(state[CONSTANT_Q]) if CONSTANT_Q in state else None
            if settings.given:
                size = state["ren.GX"].shape[-1]
                constant_q = theirs
            if settings.given or not settings.init_from:
                packets = len(state["ren.anchor_logit"])
            if settings.data and settings.given and size != settings.image_size:
                raise UserError(
                    f"{place}: these weights draw {size} px pictures. Set `image_size: {size}` to judge them on `data`."
                )
            count = len(state["ren.anchor_logit"])
            if packets != count:
                raise UserError(
                    f"{place}: these weights have {count} packets. Set `packets: {count}`."
                )
            if theirs != (constant_q and constant_q.at(state["ren.GX"].shape[-1])):
                raise UserError(
                    f"{place}: these weights were trained for other packets, and would draw nonsense. "
                    f"Set `constant_q: {json.dumps(theirs.model_dump() if theirs else False)}`."
                )
        first = (state or {}).get("enc.conv.0.weight")
        # Weights that are too wide then fail to load, with an error that names their shapes.
        width = settings.encoder_width if first is None else min(len(first), FULL_WIDTH)
        model = Autoencoder(size, packets, constant_q, width)
        model.enc.to(memory_format=self.hardware.layout)
        if state and "sampler.means" in state:
            model.sampler = Sampler(LATENT, len(state["sampler.means"]))
        return model

    def read_weights(self, path: Path) -> State:
        return model2.read(path)

    def _views(self, *, flips: bool) -> Tensor:
        """Return a bounded (N,S,S,3) sample of training photos on the CPU, plus mirror images if `flips`."""
        table = self.table("train") or self.held_out
        most = min(max(_SAMPLE_PIXELS // self.settings.image_size**2, 2 * LATENT), _SAMPLE_PHOTOS)
        pixels = torch.from_numpy(table.take(sheets.spread(len(table), most))["images"])
        return with_mirrors(pixels, flips)

    def start(self, network: Autoencoder, phase: SplatPhase) -> None:
        if self.settings.init == "random":
            return
        console.detail(f"{self.context.name}: starting from the photos' principal components")
        views = self._views(flips=phase.flips)
        views = self._moved(views[torch.randperm(len(views))], phase)
        if self.settings.init == "pca":
            start_from_components(network.cpu(), views)
        else:
            start_from_probabilistic_pca(network.cpu(), views)
        network.to(self.hardware.device)

    @property
    def _flips(self) -> bool:
        """Whether the first phase mirrors the photos. Unlike the model's own key, that is in every fingerprint."""
        return bool(self.settings.phase_values()[0]["flips"])

    @cached_property
    def _automatic(self) -> Automatic:
        return Automatic.fit(self._views(flips=False), self.hardware.device, flips=self._flips)

    def _moved(self, pixels: Tensor, phase: SplatPhase) -> Tensor:
        shift = self._automatic.shift if phase.shift == "auto" else phase.shift
        return moved(pixels, shift, rotations=phase.rotations)

    def rate_scales(self, network: Autoencoder, phase: SplatPhase) -> dict[nn.Parameter, float]:
        given = phase.filter_lr_scale
        scales = given if isinstance(given, list) else [given]
        heads = (*network.enc.fc_mu.parameters(), *network.enc.fc_lv.parameters())
        return dict.fromkeys(heads, phase.head_lr_scale) | {
            parameter: scales[min(place // 3, len(scales) - 1)]  # convolution, norm, activation
            for place, module in enumerate(network.enc.conv)
            for parameter in module.parameters()
        }

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"image": to_unit(batch["images"])}

    def predict(self, network: Autoencoder, batch: Batch) -> Tensor:
        with self.hardware.autocast():
            picture: Tensor = network(to_unit(batch["images"]))[0]
        return picture

    def loss(self, network: Autoencoder, batch: Batch, step: Step[SplatPhase]) -> dict[str, Tensor]:
        phase, pixels = step.phase, batch["images"]
        chance = torch.rand(2, len(pixels), 1, 1, 1, device=pixels.device)
        if phase.flips:
            pixels = torch.where(chance[0] < 0.5, pixels.flip(2), pixels)
        image = to_unit(self._moved(pixels, phase))
        if phase.brightness_jitter:
            image = (image * (1 + phase.brightness_jitter * (2 * chance[1] - 1))).clamp(0, 1)
        if phase.frozen_norm:
            network.enc.conv.eval()
        subsample = Subsample.at(step.number, network.size, phase.pixel_stride)
        with self.hardware.autocast():
            picture, packets, mu, logvar = network(image, subsample.window(network.ren.line))
        wanted = subsample.of(image)
        mse, kl = nn.functional.mse_loss(picture, wanted), kl_by_dimension(mu, logvar)
        terms = {"mse": mse, "kl": kl.sum()}
        beta: float | Tensor
        if phase.beta == "auto":
            beta = terms["beta"] = self._automatic.beta(image, mse, phase.pca_margin)
        else:
            beta = phase.beta
        if phase.beta_warmup:
            beta = beta * min(step.number / max(phase.beta_warmup * phase.steps, 1), 1)
        thin = floater(packets, phase.floater_sigma)
        loss = mse
        if phase.detail_weight:
            loss = (
                loss
                + phase.detail_weight
                * (subsample.of(detail(image)) * (picture - wanted).square()).mean()
            )
        loss = loss + beta * kl.clamp_min(phase.free_bits).sum() + phase.floater * thin
        return {"loss": loss, **terms, "floater": thin}

    def compiles_faster_on_cpu(self, phase: SplatPhase) -> bool:
        # Compiling gains nothing with AVX2, and small steps do not repay loading the kernels each chunk.
        values = (
            phase.batch * self.settings.image_size // phase.pixel_stride * self.settings.packets
        )
        return bool(values >= 2_000_000 and torch.backends.cpu.get_cpu_capability() == "AVX512")

    def held_out_psnr(self, draw: Callable[[Batch], Tensor]) -> float:
        def errors(batch: Batch) -> Tensor:
            return (draw(batch) - to_unit(batch["images"])).square().mean((1, 2, 3)).cpu()

        return _psnr(float(torch.cat(list(self.over_batches(self.held_out, errors))).mean()))

    def validate(self, network: Autoencoder, phase: SplatPhase | None) -> dict[str, float]:
        return {"psnr": self.held_out_psnr(lambda batch: self.predict(network, batch))}

    def samples(self, network: Autoencoder, count: int) -> Tensor:
        """Return (count,3,S,S) pictures from fixed noise, through the sampler if it has been fitted."""
        sampler = (network.sampler or Sampler(LATENT)).to(self.hardware.device)
        noise = torch.from_numpy(_normal(count, LATENT + 1))
        return network.draw(sampler(noise.to(self.hardware.device)))

    def previews(self, network: Autoencoder, phase: SplatPhase | None) -> dict[str, Array]:
        batch = self.sample(self.held_out, 32)
        pairs = sheets.compare(
            batch["images"].cpu().numpy(), to_pixels(self.predict(network, batch)), columns=16
        )
        samples = sheets.grid(to_pixels(self.samples(network, 64)), 8)
        return {"reconstructions": pairs, "samples": samples}

    def finalise(self, network: Autoencoder) -> None:
        if self.settings.fit_prior:
            images = (to_unit(batch["images"]) for batch in self.batches(self.table("train")))
            axes = self.settings.prior_axes
            if axes == "auto":
                fit_prior(network, images, narrowing=self._automatic.misalignment)
            else:
                fit_prior(network, images, axes)
            network.sampler = self._fitted_sampler(network)

    def _fitted_sampler(self, network: Autoencoder) -> Sampler:
        train, codes = self.table("train"), []
        for batch in self.batches(train.subset(sheets.spread(len(train), MOST_PHOTOS))):
            codes.append(network.enc(to_unit(with_mirrors(batch["images"], self._flips)))[0].cpu())
        return Sampler.fit(torch.cat(codes).numpy()).to(self.hardware.device)

    def linear_models(self) -> dict[str, Any]:
        """Score two baselines on the held-out photos: the mean image, and PCA with the code's dimension."""
        train = self.table("train")
        sums = (to_unit(batch["images"]).sum(0) for batch in self.batches(train))
        mean = sum(sums, torch.zeros(())) / max(len(train), 1)
        components = Components.fit(self._views(flips=self._flips))

        def linear(batch: Batch) -> Tensor:
            drawn = components.reconstruct(to_unit(batch["images"].cpu()))
            return drawn.clamp(0, 1).to(self.hardware.device)

        name = f"PCA with {len(components.axes)} components"
        readers = {"val": self} | ({"test": self.on_test()} if self.test_rows else {})

        def scores(draw: Callable[[Batch], Tensor]) -> dict[str, float]:
            return {f"{split}_psnr": each.held_out_psnr(draw) for split, each in readers.items()}

        baseline = {"name": "the mean image", **scores(lambda _: mean)}
        return {"baseline": baseline, "rivals": [{"name": name, **scores(linear)}]}

    def report(self, network: Autoencoder, folder: Path) -> dict[str, Any]:
        model2.write(folder / "model2.pt", network)
        summary = super().report(network, folder)
        if self.settings.data:
            summary |= self.linear_models()
        samples = self.samples(network, review.SAMPLES)
        sheets.save(folder / "samples.png", sheets.grid(to_pixels(samples[:64]), 8))
        summary |= review.of_samples(self, network, samples, folder)
        if self.settings.data and summary["val_psnr"] <= summary["baseline"]["val_psnr"]:
            advice = "it does not beat the mean image. Train for more steps, or lower `beta`."
            summary["warnings"].insert(0, advice)
        for warning in summary["warnings"]:
            console.warn(f"{self.context.name}: {warning}")
        return summary

    def deployable(self, network: Autoencoder) -> Deployable:
        size = self.settings.export.render_size or network.size
        photos = to_unit(self.sample(self.held_out, 64)["images"]) if self.settings.data else None
        codes = _normal(64) if photos is None else network.enc(photos)[0].numpy()

        def random(generator: np.random.Generator, count: int) -> NamedArrays:
            z = generator.standard_normal((count, LATENT))
            norms = np.geomspace(math.sqrt(LATENT), _LARGEST_Z_NORM, count)[:, None]
            z = z * norms / np.linalg.norm(z, axis=1, keepdims=True)
            return {"z_latent": z.astype(np.float32)}

        viewer = Viewer(network, size)
        exact = copy.deepcopy(viewer).double()

        def rounding(inputs: NamedArrays) -> float:
            """At the largest norms, float32 itself is wrong by up to the whole tolerance."""
            z = torch.from_numpy(inputs["z_latent"])
            return float((viewer(z) - exact(z.double())).abs().max())

        def quality() -> Quality:
            """Hold int8 to the fp32 pictures, since a soft picture's PSNR hides much harm."""
            drawn = {"rendered_image": viewer(torch.from_numpy(codes)).numpy()}
            scores = {} if photos is None else {self.metric: partial(_psnr_against, photos)}
            return dataclasses.replace(
                by_likeness(drawn), inputs={"z_latent": codes}, other_scores=scores
            )

        return Deployable(
            module=viewer,
            inputs={"z_latent": codes},
            outputs=["rendered_image"],
            metadata={
                "preprocessing": {"kind": "latent", "distribution": "N(0,I)"},
                "image_size": size,
                "packets": network.dec.packets,
            },
            batches=(1, 3, 64) if size <= max(network.size, 256) else (1, 3),
            opencv=True,
            random=random,
            rounding=rounding,
            quality=quality,
        )

    def deployable_part(self, network: Autoencoder, part: str) -> Deployable:
        """Describe the export of the encoder or the sampler, whose `z_latent` the decoder's export takes."""
        if part == "sampler":
            sampler = network.sampler or Sampler(LATENT)
            how = {"kind": "noise", "distribution": "N(0,I)"}
            return Deployable(
                module=sampler,
                inputs={"noise": _normal(64, LATENT + 1)},
                outputs=["z_latent"],
                metadata={"preprocessing": how, "components": len(sampler.means)},
                opencv=True,
            )
        if self.settings.data:
            inputs, preprocessing = self.arrays(self.held_out, 8), self.preprocessing()
        else:
            inputs = {"image": self.samples(network, 8).numpy()}
            preprocessing = image_preprocessing("crop", network.size, "white")
        return Deployable(
            module=Coder(network),
            inputs=inputs,
            outputs=["z_latent"],
            metadata={"preprocessing": preprocessing, "image_size": network.size},
            opencv=True,
        )
