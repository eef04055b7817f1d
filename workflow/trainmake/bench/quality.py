"""The shipped splat decoder and one that starts from plain PCA, beside a plain VAE that trains for as long."""

import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from trainmake import layout
from trainmake.bench import vae
from trainmake.bench.onnx import run_file
from trainmake.bench.timing import Line, Options
from trainmake.config.reading import read_yaml
from trainmake.drawing import sheets
from trainmake.export import runner
from trainmake.export.deployable import Deployable
from trainmake.export.formats.base import Runtime
from trainmake.export.formats.onnx import Onnx
from trainmake.recipes.base import to_pixels, to_unit
from trainmake.recipes.splat import model2, review
from trainmake.recipes.splat.distance import Distance
from trainmake.recipes.splat.network import LATENT, Viewer
from trainmake.recipes.splat.recipe import Splat
from trainmake.stages.model.stage import Model
from trainmake.workspace import SMALL_SPLAT, Workspace

_TIMINGS = 3
_FEATURES = {"data": "photos", "backbone": "facebook/dinov2-small", "resolution": 112, "batch": 32}


def _shipped() -> dict[str, dict[str, Any]]:
    """Return the model of each `init` that is compared, the shipped one last."""
    config = read_yaml(layout.ROOT / "config.yaml")
    return {
        "pca": SMALL_SPLAT | {"init": "pca", "steps": 1000},
        "ppca": config["models"]["splat_decoder"],
    }


def _lines(name: str, summary: Mapping[str, Any], decoder: nn.Module, work: str) -> Iterator[Line]:
    yield Line(f"{name}: held-out PSNR", [summary["val_psnr"]], "dB", work)
    for kind, distance in summary["kernel_distance"].items():
        yield Line(f"{name}: distance of {kind}", [distance], "")
    codes = np.zeros((1, LATENT), np.float32)
    deployable = Deployable(module=decoder.cpu(), inputs={"z": codes}, outputs=["image"])
    shape = list(decoder(torch.from_numpy(codes)).shape[1:])
    path = Path("decoder.onnx")
    Onnx().write(deployable, path, {"output": "image", "output_shape": shape})
    yield Line(f"{name}: its decoder's ONNX", [path.stat().st_size / 1e6], "MB")
    np.savez("in-0.npz", z=codes)
    times = [run_file(Runtime(runner.onnxruntime), path.stem)[0] for _ in range(_TIMINGS)]
    yield Line(f"{name}: one picture in ONNX Runtime", times, "ms")


def _plain(data: Splat, seconds: float, options: Options) -> Iterator[Line]:
    model, steps = vae.trained(data, seconds)
    samples = vae.samples(model, data, review.SAMPLES)
    sheets.save(options.out / "samples-plain-vae.png", sheets.grid(to_pixels(samples[:64]), 8))
    with torch.no_grad():
        psnr = data.held_out_psnr(lambda batch: model.draw(model.enc(to_unit(batch["images"]))[0]))
        pictures = {"samples": samples, **review.from_codes(data, model)}
    distance = Distance.of(data)
    assert distance is not None
    summary = {"val_psnr": psnr, "kernel_distance": {k: distance(v) for k, v in pictures.items()}}
    yield from _lines("a plain VAE", summary, model.dec, f"{steps} steps in {seconds:.0f} s")


def measure(options: Options) -> Iterator[Line]:
    # The first optimiser triggers seconds of imports, which must not count against the first run.
    torch.optim.Adam([torch.zeros(1)])
    for init, settings in _shipped().items():
        space = Workspace(
            precision=options.precision,
            datasets={"photos": {"kind": "images", "path": options.images and str(options.images)}},
            features={"looks": _FEATURES},
            models={"splat": settings | {"distance_features": "looks"}},
        )
        training, start = space.training("splat"), time.perf_counter()
        training.run(space.worker)
        seconds = time.perf_counter() - start
        stage = space.graph.job(Model, "splat")
        result = space.build(stage)
        recipe = cast(Splat, stage.spec.open(space.worker, stage, space.worker.hardware(stage)))
        options.out.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(result.file("samples.png"), options.out / f"samples-{init}.png")
        viewer = Viewer(recipe.network(model2.read(result.file("model2.pt"))))
        work = f"{settings['steps']} steps in {seconds:.0f} s"
        yield from _lines(f"init {init}", result.meta.summary, viewer, work)
    yield from _plain(recipe, seconds, options)
    (pca,) = result.meta.summary["rivals"]
    yield Line(f"{pca['name']}: held-out PSNR", [pca["val_psnr"]], "dB")
