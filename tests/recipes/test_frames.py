import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage
import torch

from support.work import ROOT, errors, trained
from trainmake.config.reading import read_yaml
from trainmake.recipes.frames.network import FrameNet
from trainmake.recipes.frames.recipe import bicubic, edges
from trainmake.train import run, weights

SCREENS = {"screens": {"kind": "frames", "demo_items": 30}}


def test_edges_are_zero_padded_sobel_magnitudes():
    image = torch.rand(1, 3, 7, 9)
    gx, gy = (
        scipy.ndimage.sobel(image[0].mean(0).numpy(), axis, mode="constant") for axis in (1, 0)
    )
    np.testing.assert_allclose(edges(image)[0], np.sqrt(gx**2 + gy**2 + 1e-6), atol=1e-5)


def test_the_network_starts_as_bicubic_enlargement():
    hint, state = torch.rand(2, 3, 9, 6), torch.rand(2, 4)
    torch.testing.assert_close(FrameNet(state, 4, 1)(hint, state), bicubic(hint, state))


def test_the_model_is_its_last_phases_best_checkpoint(work):
    # The second phase's rate climbs until it does harm, so its best is not its last.
    phases = [{"steps": 6}, {"steps": 12, "lr": 0.3, "lr_end": 0.3, "warmup": 1}]
    model = {
        "recipe": "frames",
        "data": "screens",
        "width": 4,
        "blocks": 1,
        "val_steps": 2,
        "phases": phases,
    }
    meta = work.configure(datasets=SCREENS, models={"m": model}).build("models/m")
    assert [phase["downscale"] for phase in meta["settings"]["phases"]] == [2, 1]
    history = run.read_metrics(work.results / "models/m/metrics.csv")
    for number, phase in enumerate(meta["summary"]["phases"]):
        best = max(
            (row for row in history if row["phase"] == number), key=lambda row: row["val_psnr"]
        )
        assert phase["best_step"] == best["step"]
    assert best["step"] != 18
    assert meta["summary"]["val_psnr"] == pytest.approx(best["val_psnr"], abs=1e-4)


def test_todays_checkpoints_load_into_a_users_network(work):
    shutil.copytree(ROOT / "examples/custom", "examples/custom")
    config = read_yaml(ROOT / "examples/custom.yaml")
    config["models"]["painter"]["steps"] = 2
    work.configure(**config).build("models/painter")
    state = weights.read(work.results / "models/painter/model.safetensors")[0]
    torch.save({"m": state, "step": 2}, "today.pt")
    config["models"]["given"] = config["models"]["painter"] | {"weights": "today.pt"}
    work.configure(**config).build("given.onnx")
    assert work.read("models/given/model.safetensors") == work.read(
        "models/painter/model.safetensors"
    )


@pytest.mark.long
def test_the_examples_of_users_code_run_and_an_edit_retrains_that_model_alone(work):
    shutil.copytree(ROOT / "examples/custom", "examples/custom")
    work.configure(**read_yaml(ROOT / "examples/custom.yaml"))
    targets = ("results/painter.onnx", "results/denoiser.onnx")
    work.snakemake(*targets)
    assert work.meta("models/denoiser")["summary"]["val_psnr"] > 20  # the noise itself
    path, before = Path("examples/custom/network.py"), work.read("painter.onnx")
    path.write_text(path.read_text().replace("torch.relu", "torch.tanh"))
    output = work.snakemake(*targets)
    assert trained(output)
    assert "denoiser" not in output.partition("Building DAG")[2]
    assert work.read("painter.onnx") != before
    path.write_text(text := path.read_text().replace("torch.tanh", "torch.tahn"))
    line = text[: text.index("tahn")].count("\n") + 1
    (message,) = errors(work.snakemake(*targets, ok=False))
    assert message.startswith(f"{path}, line {line}: AttributeError")
