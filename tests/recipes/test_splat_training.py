"""The cheaper step, and the settings that follow the data."""

import copy
from pathlib import Path

import pytest
import torch

from support.work import PHOTOS, SPLAT, Work
from trainmake.errors import UserError
from trainmake.pipeline.validation import validate
from trainmake.recipes.base import to_unit
from trainmake.recipes.splat import model2
from trainmake.recipes.splat.automatic import Automatic
from trainmake.recipes.splat.network import Autoencoder
from trainmake.recipes.splat.prior import fit_prior
from trainmake.recipes.splat.settings import ConstantQ
from trainmake.recipes.splat.subsampling import Subsample

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("size", "stride"), [(16, 1), (16, 2), (17, 2), (20, 3), (11, 4)])
@torch.no_grad()
def test_the_steps_draw_every_pixel_in_turn_as_the_whole_picture_has_it(size, stride):
    ren, raw = Autoencoder(size, 9).ren, torch.randn(2, 9, 11)
    whole, seen = ren(raw)[0], torch.zeros(size, size)
    for step in range((2 * stride) ** 2):
        drawn = Subsample.at(step, size, stride)
        part = ren(raw, drawn.window(ren.line))[0]
        assert part.shape[2:] == (size // stride,) * 2
        torch.testing.assert_close(part, drawn.of(whole))
        seen[drawn.rows, drawn.columns] += 1
    assert seen.all()


@pytest.mark.parametrize(
    ("size", "width", "constant_q"), [(8, 8, None), (40, 24, ConstantQ()), (160, 16, None)]
)
def test_a_narrow_encoder_is_written_at_full_width_and_can_train_on(
    tmp_path, size, width, constant_q
):
    narrow, full = (Autoencoder(size, 9, constant_q, each) for each in (width, 32))
    narrow(images := torch.rand(3, 3, size, size))  # moves BatchNorm's statistics
    model2.write(tmp_path / "model2.pt", narrow)
    full.load_state_dict(model2.read(tmp_path / "model2.pt"))
    torch.testing.assert_close(codes := full.eval().enc(images), narrow.eval().enc(images))
    codes[0].sum().backward()
    assert full.enc.fc_mu.weight.grad[:, -1].all()


def smooth_with_grain(grain):
    """Pictures of one colour each, which PCA explains, under grain, which it cannot."""
    return (
        (torch.randint(64, 192, (600, 1, 1, 3)) + grain * torch.randn(600, 16, 16, 3))
        .clamp(0, 255)
        .byte()
    )


def test_only_photos_that_pca_explains_poorly_count_as_scenes():
    aligned, scenes = (
        Automatic.fit(smooth_with_grain(grain), CPU, flips=True) for grain in (5, 40)
    )
    assert (aligned.misalignment, aligned.shift, scenes.misalignment, scenes.shift) == (
        0,
        0,
        1,
        0.08,
    )


def test_a_few_scenes_are_not_taken_for_aligned_photos():
    assert Automatic.fit(smooth_with_grain(40)[:20], CPU, flips=True).misalignment == 1
    assert (
        Automatic.fit(smooth_with_grain(40)[:1], CPU, flips=True).components.mean.isfinite().all()
    )


def test_a_key_that_every_phase_overrides_changes_no_weight(work, tmp_path):
    def trained(folder, flips):
        model = SPLAT | {"flips": flips, "phases": [{"flips": True}]}
        folder.photos().configure(datasets=PHOTOS, models={"m": model}).build("models/m")
        return folder.read("models/m/model.safetensors")

    assert trained(work, True) == trained(Work(tmp_path / "other"), False)


def test_starting_from_other_packets_names_the_setting(work):
    model2.write(path := Path("old.pt"), Autoencoder(16, 5))
    with pytest.raises(UserError, match="Set `packets: 5`"):
        work.photos().splat(init_from=str(path)).build("models/splat")


def test_fitting_the_reference_neither_reads_nor_moves_the_random_state():
    pixels, before = smooth_with_grain(5), torch.get_rng_state()
    first = Automatic.fit(pixels, CPU, flips=True)
    assert torch.equal(torch.get_rng_state(), before)
    torch.manual_seed(1)
    assert torch.equal(
        Automatic.fit(pixels, CPU, flips=True).components.axes, first.components.axes
    )


def test_beta_follows_pcas_error_and_rises_only_past_the_margin():
    automatic = Automatic.fit(pixels := smooth_with_grain(20), CPU, flips=True)
    images = to_unit(pixels[:32])
    pca = (automatic.components.reconstruct(images) - images).square().mean()

    def beta(lead, margin):
        return float(automatic.beta(images, pca / 10 ** (lead / 10), margin) / pca)

    assert [beta(-5, 0), beta(0, 0), beta(1, 1)] == pytest.approx([3.3e-3] * 3, rel=0.01)
    assert beta(1, 0) == pytest.approx(3.3e-2, rel=0.01)
    assert beta(50, 0) == beta(5, 0)


def half_noise():
    """A model, and pictures whose codes are as much noise as signal."""
    model, images = Autoencoder(16, 9).eval(), torch.rand(400, 3, 16, 16)
    model.enc.fc_lv.weight.zero_()
    model.enc.fc_lv.bias.fill_(-30)
    fit_prior(model, images.split(100))
    model.enc.fc_lv.bias.zero_()
    return model, images


@torch.no_grad()
def test_narrowing_by_signal_keeps_the_reconstructions():
    model, images = half_noise()
    fit_prior(plain := copy.deepcopy(model), images.split(100))
    fit_prior(model, images.split(100), narrowing=1)
    (after, _, mu, _), (before, _, plain_mu, _) = model(images), plain(images)
    torch.testing.assert_close(after, before, atol=1e-4, rtol=0)
    assert float(mu.std() / plain_mu.std()) == pytest.approx(1 / (1.35 * 0.5**2.5), rel=0.03)


@torch.no_grad()
def test_photos_codes_are_stretched_by_their_share_of_signal():
    model, images = half_noise()
    fit_prior(model, images.split(100))
    assert float(model.enc(images)[0].std()) == pytest.approx(0.5**0.5 * 2**0.8, rel=0.03)


@pytest.mark.parametrize("constant_q", [False, True])
def test_a_run_ends_with_the_same_bytes_in_any_chunks(work, tmp_path, constant_q):
    def trained(folder, chunk_steps):
        model = SPLAT | {"chunk_steps": chunk_steps, "constant_q": constant_q, "shift": 0.1}
        folder.photos().configure(datasets=PHOTOS, models={"m": model}).build("models/m")
        return [folder.read(f"models/m/{name}") for name in ("model2.pt", "metrics.csv")]

    assert trained(work, 5) == trained(Work(tmp_path / "whole"), 500)


@pytest.mark.parametrize(
    "setting", [{"beta": -1}, {"beta": True}, {"shift": 0.6}, {"shift": "yes"}, {"prior_axes": 0}]
)
def test_a_bad_value_gets_one_error_that_offers_auto(setting):
    with pytest.raises(UserError, match=rf"models.m.{next(iter(setting))}: needs auto, or"):
        validate({"datasets": PHOTOS, "models": {"m": SPLAT | setting}})


def test_values_from_the_command_line_are_read_as_numbers():
    given = {"beta": "1e-4", "shift": "0.1", "prior_axes": "null"}
    model = validate({"datasets": PHOTOS, "models": {"m": SPLAT | given}}).models["m"]
    assert (model.beta, model.shift, model.prior_axes) == (1e-4, 0.1, None)
