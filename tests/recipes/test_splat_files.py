"""Constant-Q checkpoints, the encoder's file, other render sizes, and `predict` on photos."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from support.work import PHOTOS, ROOT, run_export, unavailable
from trainmake.errors import UserError
from trainmake.recipes.base import to_unit
from trainmake.recipes.splat import model2
from trainmake.recipes.splat.blocked import render_blocked
from trainmake.recipes.splat.network import CONSTANT_Q, Autoencoder, from_buffer
from trainmake.recipes.splat.render import render, render_dense
from trainmake.recipes.splat.settings import ConstantQ

GIST = {"gist_frac": 0.25, "q": 0.8, "q_slack": 0.5, "octaves": 3, "f_max": 12}
GIST |= {"sig_lo": 0.02, "sig_hi": 0.5, "gist_sig_hi": 0.2}


def trained_network(name="splat", **shape):
    model = Autoencoder(16, 9, **shape).eval()
    model.load_state_dict(model2.read(Path(f"results/models/{name}/model2.pt")))
    return model.requires_grad_(False)


@pytest.mark.parametrize("renderer", [render_dense, render, render_blocked])
@pytest.mark.parametrize("case", ["striped", "interleave", "permute", "gist"])
def test_each_renderer_gives_the_golden_constant_q_pictures(shared, renderer, case):
    values = np.load(shared / "golden/splat-q/values.npz")
    settings = ConstantQ(**GIST) if case == "gist" else ConstantQ(band_mode=case)
    ren = Autoencoder(40, 37, settings).ren
    found = renderer(ren.packets(torch.from_numpy(values["raw"])), ren.line)
    np.testing.assert_allclose(found, values[case], atol=1e-5, rtol=0)


def test_a_constant_q_checkpoint_exports_to_three_runtimes_and_comes_back_unchanged(work, shared):
    if not (python := ROOT / ".venv-opencv4/bin/python").exists():
        unavailable("no environment with OpenCV 4; `make test` makes one")
    given, values = (
        shared / "golden/splat-q/model5.pt",
        np.load(shared / "golden/splat-q/values.npz"),
    )
    model = {"recipe": "splat", "weights": str(given), "export": {"opencv_python": str(python)}}
    for ending in ("onnx", "encoder.onnx"):
        parity = work.configure(models={"old": model}).build(f"old.{ending}")["summary"]["parity"]
        assert [name.partition(".")[0] for name in parity] == [
            "onnxruntime 1",
            "opencv 5",
            "opencv 4",
        ]
    found = run_export("old.onnx", z_latent=values["z"])
    np.testing.assert_allclose(found, values["image"], atol=1e-5, rtol=0)
    ours, theirs = torch.load("results/models/old/model2.pt"), torch.load(given)
    torch.testing.assert_close(ours.pop("sd"), theirs.pop("sd"), atol=0, rtol=0)
    assert ours == {key: value for key, value in theirs.items() if key not in ("trainer", "step")}


def test_a_checkpoint_that_names_no_band_mode_is_striped(tmp_path):
    torch.save({"sd": Autoencoder(16, 9).state_dict(), "qmode": True}, tmp_path / "q.pt")
    found = from_buffer(model2.read(tmp_path / "q.pt")[CONSTANT_Q])
    assert found == ConstantQ(band_mode="striped", f_max=4)
    torch.save(
        {"sd": Autoencoder(16, 9).state_dict(), "qmode": True, "band_mode": "new"},
        tmp_path / "q.pt",
    )
    with pytest.raises(UserError, match=r"q\.pt: its band_mode cannot be used"):
        model2.read(tmp_path / "q.pt")


def test_constant_q_trains_without_the_floater_and_continues_only_with_the_same_packets(work):
    meta = (
        work.photos().splat(constant_q=GIST, detail_weight=2, chunk_steps=5).build("models/splat")
    )
    assert meta["settings"]["phases"][0]["floater"] == 0
    shutil.copy("results/models/splat/model2.pt", "q.pt")
    assert torch.load("q.pt").items() >= (GIST | {"qmode": True, "band_mode": "permute"}).items()
    for other in (False, True):
        with pytest.raises(UserError, match="trained for other packets") as refusal:
            work.splat(init_from="q.pt", constant_q=other).build("models/splat")
    advised = json.loads(str(refusal.value).partition("`constant_q: ")[2].rstrip("`."))
    work.splat(init_from="q.pt", constant_q=advised, steps=1, lr=1e-9).build("models/splat")
    (step,) = csv.DictReader(work.read("models/splat/metrics.csv").decode().splitlines())
    assert float(step["val_psnr"]) == pytest.approx(meta["summary"]["val_psnr"], abs=0.2)


@pytest.mark.parametrize("constant_q", [None, ConstantQ()])
def test_the_two_files_reconstruct_as_the_network_does_and_draw_at_any_size(work, constant_q):
    work.photos().splat(init="pca", constant_q=bool(constant_q)).build(
        "splat.encoder.onnx", "splat.onnx"
    )
    model = trained_network(constant_q=constant_q)
    images = to_unit(torch.from_numpy(work.array("images/photos/crop16/images.npy"))).contiguous()
    codes = run_export("splat.encoder.onnx", image=images.numpy())
    np.testing.assert_allclose(
        run_export("splat.onnx", z_latent=codes), model(images)[0], atol=1e-3, rtol=0
    )
    Path("config.local.yaml").write_text("models: {splat: {export: {render_size: 64}}}")
    assert work.stale() == ["splat.onnx"]
    work.build("splat.onnx")
    dense = render_dense(
        model.ren.packets(model.dec(torch.from_numpy(codes))), torch.linspace(0, 1, 64)
    )
    np.testing.assert_allclose(run_export("splat.onnx", z_latent=codes), dense, atol=1e-4, rtol=0)


def test_predict_gives_the_codes_and_reconstructions_of_photos_and_a_walk(splats, command):
    photos = ["photos/day/0000.jpg", "photos/day/0002.jpg", "photos/day/0004.jpg"]
    assert "snakemake results/splat.encoder.onnx" in command(
        "predict", "results/splat.onnx", *photos, ok=False
    )
    splats.build("splat.encoder.onnx")
    Path("broken.jpg").touch()
    assert "broken.jpg is skipped" in command(
        "predict", "results/splat.onnx", "broken.jpg", *photos
    )
    ids = [row["id"] for row in splats.lines("images/photos/crop16/rows.jsonl")]
    out, cached = (
        Path("results/predictions"),
        splats.array("images/photos/crop16/images.npy")[
            [ids.index(f"day/000{n}.jpg") for n in (0, 2, 4)]
        ],
    )
    drawn, _, codes, _ = trained_network()(to_unit(torch.from_numpy(cached)))
    np.testing.assert_allclose(np.load(out / "splat-codes.npy"), codes, atol=1e-3)
    assert (out / "splat-photos.txt").read_text().split() == photos
    sheet = np.asarray(Image.open(out / "splat-reconstructions.png"))
    assert (sheet[2:18, 20:36] == cached[1]).all()
    np.testing.assert_allclose(sheet[20:36, 20:36], 255 * drawn[1].permute(1, 2, 0), atol=1)
    walk = np.asarray(Image.open(out / "splat-walk.png"))
    assert walk.shape == (2 * 18 + 2, 8 * 18 + 2, 3)
    np.testing.assert_allclose(walk[2:18, -18:-2], sheet[20:36, 20:36], atol=1)
    assert Image.open(out / "splat-walk.gif").n_frames > 12

    command("predict", "results/splat.encoder.onnx", photos[0], "--out", "one")
    assert sorted(path.suffix for path in Path("one").iterdir()) == [".npy", ".png", ".txt"]
    command("predict", "results/splat.onnx", out / "splat-codes.npy", "--out", "coded")
    assert Image.open("coded/splat-splat-codes.png").size == (3 * 18 + 2, 20)
    splats.splat(lr=0.003).build("splat.onnx")
    assert "come from different weights" in command(
        "predict", "results/splat.onnx", *photos, ok=False
    )


def test_only_a_splat_has_an_encoder(work):
    own = {"recipe": "own.py:Own", "data": "photos"}
    with pytest.raises(UserError, match=r"m has no format 'encoder\.onnx'"):
        work.configure(datasets=PHOTOS, models={"m": own}).build("m.encoder.onnx")
    with pytest.raises(UserError, match=r"models\.m\.export: this model has no format"):
        work.configure(datasets=PHOTOS, models={"m": own | {"export": "encoder.onnx"}}).graph()


def test_a_decoder_is_not_refused_for_what_float32_cannot_compute(work):
    torch.manual_seed(0)
    model = Autoencoder(16, 64)
    with torch.no_grad():  # large angles, as a trained model has for codes of a large norm
        model.dec.net[-1].weight[3::11] *= 3000
    save_file(model.state_dict(), "steep.safetensors")
    work.configure(models={"m": {"recipe": "splat", "weights": "steep.safetensors"}})
    parity = work.build("m.onnx")["summary"]["parity"]
    assert max(each["max_difference"] for each in parity.values()) > 1e-4
