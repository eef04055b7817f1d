import numpy as np
import pytest
import torch

from support.work import PHOTOS, SPLAT
from trainmake.datasets.photos.demo import landscape
from trainmake.recipes.base import to_unit
from trainmake.recipes.splat import recipe
from trainmake.recipes.splat.components import Components
from trainmake.recipes.splat.loss import detail, moved
from trainmake.recipes.splat.network import Autoencoder
from trainmake.recipes.splat.prior import fit_prior
from trainmake.recipes.splat.settings import ConstantQ
from trainmake.recipes.splat.start import start_from_components, start_from_probabilistic_pca


def photos(count, size, seed=0):
    random = np.random.default_rng(seed)
    drawn = (landscape(random, ("day", "night", "sunset")[n % 3], 64, 64) for n in range(count))
    return torch.from_numpy(np.stack([np.asarray(each.resize((size, size))) for each in drawn]))


def psnr(found, wanted):
    return float(-10 * (found - wanted).square().mean().log10())


def test_the_components_reconstruct_as_well_as_an_exact_pca():
    from sklearn.decomposition import PCA

    train, held_out = photos(400, 48), to_unit(photos(50, 48, seed=1))
    exact = PCA(128, svd_solver="full").fit(to_unit(train).flatten(1))
    wanted = exact.inverse_transform(exact.transform(held_out.flatten(1)))
    wanted = psnr(torch.from_numpy(wanted).reshape(held_out.shape), held_out)
    assert psnr(Components.fit(train).reconstruct(held_out), held_out) == pytest.approx(
        wanted, abs=0.1
    )


@pytest.mark.parametrize(
    ("count", "size", "packets", "constant_q", "gain"),
    [
        (200, 32, 64, None, 7),
        (200, 32, 128, ConstantQ(gist_frac=0.1), 7),
        (30, 8, 64, None, 5),
        (30, 63, 50, None, 5),
        (12, 150, 600, None, 5),
        (2, 16, 64, None, 2),
    ],
)
@pytest.mark.parametrize(
    ("start", "width"), [(start_from_components, 32), (start_from_probabilistic_pca, 16)]
)
@torch.no_grad()
def test_before_any_step_it_is_far_ahead_of_the_mean_image(
    start, width, count, size, packets, constant_q, gain
):
    torch.manual_seed(0)
    model, images = (
        Autoencoder(size, packets, constant_q, width),
        to_unit(pixels := photos(count, size)),
    )
    start(model, pixels)
    assert psnr(model.eval()(images)[0], images) > psnr(images.mean(0), images) + gain


@torch.no_grad()
def test_the_probabilistic_start_has_noisy_codes_of_unit_variance():
    torch.manual_seed(0)
    model, pixels = Autoencoder(32, 160, width=16), photos(600, 32)
    start_from_probabilistic_pca(model, pixels)
    mu, logvar = model.enc.eval()(to_unit(pixels))
    variances = mu.var(0) + logvar.exp().mean(0)
    # Ridge regression shrinks the weak axes.
    assert 0.9 < variances[:20].min() <= variances.max() < 1.05
    assert variances.min() > 0.5
    assert logvar[0, 0].exp() < 0.01 < 0.4 < logvar[0, -1].exp()


@pytest.mark.parametrize("start", [start_from_components, start_from_probabilistic_pca])
@pytest.mark.parametrize("count", [1, 5])
@torch.no_grad()
def test_photos_that_are_all_alike_give_finite_weights(count, start):
    model, pixels = Autoencoder(16, 9), torch.full((count, 16, 16, 3), 128, dtype=torch.uint8)
    start(model, pixels)
    assert all(value.isfinite().all() for value in model.state_dict().values())
    assert psnr(model.eval()(to_unit(pixels))[0], to_unit(pixels)) > 30


@torch.no_grad()
def test_after_a_start_from_few_photos_new_photos_have_codes_of_a_usual_size():
    torch.manual_seed(0)
    start_from_probabilistic_pca(model := Autoencoder(32, 64, None, 16), pixels := photos(26, 32))
    fit_prior(model.eval(), [to_unit(pixels)])
    assert model.enc(to_unit(photos(8, 32, seed=1)))[0].norm(dim=1).max() < 60


def test_only_a_bounded_sample_is_read_and_the_summary_has_pca(work, monkeypatch):
    sizes, fit = [], Components.fit
    monkeypatch.setattr(recipe, "_SAMPLE_PHOTOS", 10)
    monkeypatch.setattr(Components, "fit", lambda pixels: sizes.append(len(pixels)) or fit(pixels))
    work.photos(60).configure(datasets=PHOTOS, models={"m": SPLAT | {"packets": 64}})
    summary = work.build("models/m")["summary"]
    assert max(sizes) == 20
    (pca,) = summary["rivals"]
    assert pca["name"] == "PCA with 20 components"
    assert min(summary["val_psnr"], pca["val_psnr"]) > summary["baseline"]["val_psnr"] + 3


def test_views_are_turns_and_mirror_padded_shifts_of_the_photo():
    torch.manual_seed(0)
    photo = torch.arange(8 * 8 * 3, dtype=torch.uint8).reshape(8, 8, 3)

    def views(shift=0, rotations=False):
        return {
            view.numpy().tobytes()
            for view in moved(photo.expand(400, -1, -1, -1), shift, rotations=rotations)
        }

    padded = np.pad(photo, ((2, 2), (2, 2), (0, 0)), "reflect")
    assert views() == {photo.numpy().tobytes()}
    assert views(rotations=True) == {np.rot90(photo, turns).tobytes() for turns in range(4)}
    assert views(shift=0.25) == {
        padded[y : y + 8, x : x + 8].tobytes() for y in range(5) for x in range(5)
    }


def test_detail_is_each_pixels_share_of_the_steepest_gradient():
    image = torch.tensor([0, 0, 0.8, 0.8, 1.0]).expand(1, 3, 5, 5)
    torch.testing.assert_close(detail(image), torch.tensor([0, 1, 0, 0.25, 0]).expand(1, 1, 5, 5))
    assert not detail(torch.ones(1, 3, 4, 4)).any()
