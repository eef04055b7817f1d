"""The shipped splat decoder under each edition: its PSNR against seconds, and its samples."""

import math
import time
from collections.abc import Iterator

import torch

from trainmake import layout
from trainmake.bench.distance import SampleJudge
from trainmake.bench.timing import Line, Options
from trainmake.bench.workspace import Workspace, wait_for
from trainmake.config.editions import EDITIONS
from trainmake.config.reading import read_yaml
from trainmake.drawing import sheets
from trainmake.drawing.plots import plot
from trainmake.recipes.base import to_pixels, to_unit
from trainmake.recipes.splat.network import Autoencoder
from trainmake.recipes.splat.recipe import Splat, diversity
from trainmake.stages.model.training import Training
from trainmake.stages.source import source
from trainmake.userfiles.recorded import origin

_POINTS = 16
_SAMPLES = 512


class Curve:
    """One edition's PSNR against time. The time includes set-up and steps, but not validation."""

    def __init__(self, edition: int, options: Options) -> None:
        self.name = f"edition {edition}"
        self.space = Workspace(
            edition=edition,
            precision=options.precision,
            datasets={"photos": {"kind": "images", "path": options.images and str(options.images)}},
            models={"splat": read_yaml(layout.ROOT / "config.yaml")["models"]["splat_decoder"]},
        )
        self.space.build_inputs(self.space.graph.job(Training, "splat", 0))
        start = time.perf_counter()
        self.trainer = self.space.trainer("splat")
        self.seconds = [time.perf_counter() - start]
        assert isinstance(self.trainer.recipe, Splat)
        assert isinstance(self.trainer.network, Autoencoder)
        self.recipe: Splat = self.trainer.recipe
        self.network: Autoencoder = self.trainer.network
        self.psnr: list[float] = [self._validate()]

    @torch.no_grad()
    def _validate(self) -> float:
        psnr = self.recipe.validate(self.network.eval(), None)["psnr"]
        self.network.train()
        return psnr

    def train_until(self, share: float) -> None:
        trainer, start = self.trainer, time.perf_counter()
        stop = math.ceil(share * trainer.assignment.phase.steps)
        for number in range(trainer.state.step, stop):
            trainer.stepper(number, trainer.batches[number])
        wait_for(next(self.network.parameters()))
        trainer.state.step = stop
        self.seconds.append(self.seconds[-1] + time.perf_counter() - start)
        self.psnr.append(self._validate())

    @torch.no_grad()
    def samples(self) -> torch.Tensor:
        self.recipe.finalise(self.network.eval())
        return self.recipe.samples(self.network, _SAMPLES)


def _plot(curves: list[Curve], pca: float, options: Options) -> None:
    with plot(options.out / "quality.png", 6.4, 3.6) as axes:
        for curve in curves:
            axes.plot(curve.seconds, curve.psnr, marker=".", label=curve.name)
        axes.axhline(pca, color="k", linestyle=":", linewidth=1, label="PCA")
        axes.set(xlabel="seconds of training", ylabel="held-out PSNR (dB)")
        axes.set_title("The shipped splat decoder" + ("" if options.images else ", on demo data"))
        axes.legend(loc="lower right")


def measure(options: Options) -> Iterator[Line]:
    # The first optimiser triggers seconds of imports, which must not count against the first run.
    torch.optim.Adam([torch.zeros(1)])
    first, newest = curves = [Curve(edition, options) for edition in (1, max(EDITIONS))]
    for point in range(1, _POINTS + 1):
        for curve in curves:
            curve.train_until((point / _POINTS) ** 2)
    (pca,) = newest.recipe.linear_models()["rivals"]
    _plot(curves, pca["val_psnr"], options)
    yield Line(f"held-out PSNR of {pca['name']}", [pca["val_psnr"]], "dB")
    reached = (
        s for s, psnr in zip(newest.seconds, newest.psnr, strict=True) if psnr >= first.psnr[-1]
    )
    if (seconds := next(reached, None)) is not None:
        what = f"{newest.name}'s time to reach {first.name}'s PSNR, against that one's"
        yield Line(what, [seconds / first.seconds[-1]], detail=f"{seconds:.1f} s")
    backbone = source(newest.space.graph, "the judge", "hub", "facebook/dinov2-small")
    backbone.run(newest.space.worker)
    photos = to_unit(newest.recipe.sample(newest.recipe.held_out, _SAMPLES)["images"])
    judge, real = (
        SampleJudge(origin(newest.space.worker.result(backbone).meta), photos),
        diversity(photos),
    )
    for curve in curves:
        samples = curve.samples()
        sheet = sheets.grid(to_pixels(samples[:64]), 8)
        sheets.save(options.out / f"samples-{curve.name.replace(' ', '-')}.png", sheet)
        name, distance = curve.name, judge.distance(samples)
        yield Line(
            f"{name}: held-out PSNR", curve.psnr[-1:], "dB", f"after {curve.seconds[-1]:.0f} s"
        )
        yield Line(f"{name}: its samples' kernel distance from the held-out photos", [distance], "")
        yield Line(f"{name}: their diversity", [diversity(samples)], "", f"the photos': {real:.3g}")
