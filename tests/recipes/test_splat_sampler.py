"""The sampler: its fit, its file, and the commands that use it."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from support.work import run_export
from trainmake.recipes.splat import sampler
from trainmake.recipes.splat.sampler import Sampler


def noise(count, width=129, seed=0):
    return np.random.default_rng(seed).standard_normal((count, width), np.float32)


def test_it_draws_each_cluster_in_its_share_and_nothing_between():
    codes = noise(2000, 8, seed=1)
    codes[:, 0] = 0.1 * codes[:, 0] + 4 * (np.arange(2000) < 500)
    drawn = Sampler.fit(codes)(torch.from_numpy(noise(4000, 9))).numpy()
    is_high, is_between = drawn[:, 0] > 1.2, (drawn[:, 0] > 0) & (drawn[:, 0] < 1.2)
    assert is_high.mean() == pytest.approx(0.25, abs=0.03)
    assert is_between.mean() < 0.01
    np.testing.assert_allclose(np.cov(drawn.T), np.eye(8), atol=0.12)


def test_too_few_photos_for_a_mixture_give_the_plain_prior():
    given = torch.from_numpy(noise(5))
    assert torch.equal(Sampler.fit(noise(400, 128))(given), given[:, 1:])


@pytest.fixture
def sampled(work, monkeypatch):
    monkeypatch.setattr(sampler, "_CODES_A_COMPONENT", 8)
    work.photos().splat(export=["onnx", "sampler.onnx"]).build("splat.onnx", "splat.sampler.onnx")
    return work


def test_the_models_samples_and_predicts_come_through_the_samplers_file(sampled, command):
    assert sampled.meta("splat.sampler.onnx")["summary"]["metadata"]["components"] > 1
    codes = run_export("splat.sampler.onnx", noise=noise(64))
    assert not np.allclose(codes, noise(64)[:, 1:], atol=0.1)
    first = 255 * run_export("splat.onnx", z_latent=codes)[0].transpose(1, 2, 0)
    sheet = np.asarray(Image.open("results/models/splat/samples.png"))
    np.testing.assert_allclose(sheet[2:18, 2:18], first, atol=1)

    wide = np.random.default_rng(0).standard_normal((64, 129)).astype(np.float32)
    codes = run_export("splat.sampler.onnx", noise=wide)
    first = 255 * run_export("splat.onnx", z_latent=codes)[0].transpose(1, 2, 0)
    for file in ("splat", "splat.sampler"):
        command("predict", f"results/{file}.onnx", "--out", file)
        (path,) = Path(file).glob("*samples.png")
        np.testing.assert_allclose(np.asarray(Image.open(path))[2:18, 2:18], first, atol=1)


def test_a_bundle_takes_the_sampler_and_model2_does_not(sampled, command):
    command("bundle", "results/splat.onnx", "app")
    about = json.loads(Path("app/model.json").read_text())
    assert about["sampler"] == {"file": "splat.sampler.onnx", "noise": 129}
    assert "splat.sampler.onnx" in about["bundle"]
    assert "Draw 129 numbers" in Path("app/README.md").read_text()
    keys = torch.load("results/models/splat/model2.pt")["sd"]
    assert {key.partition(".")[0] for key in keys} == {"enc", "dec", "ren"}
