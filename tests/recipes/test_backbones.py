from pathlib import Path

import numpy as np
import pytest
import torch

from support.networks import TRANSFORMERS, save_timm, save_transformers
from support.work import PHOTOS
from trainmake.errors import UserError
from trainmake.recipes.backbones import loading

pytestmark = pytest.mark.slow
IMAGES = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def test_every_family_that_is_accepted_is_tested():
    from trainmake.recipes.backbones.transformers_models import FAMILIES

    assert FAMILIES.keys() == TRANSFORMERS.keys() - {"vit_mae"}


@pytest.mark.parametrize("kind", sorted(TRANSFORMERS.keys() - {"vit_mae"}))
@torch.no_grad()
def test_a_transformers_family_gives_its_own_tokens_and_runs_at_another_size(tmp_path, kind):
    model = save_transformers(kind, tmp_path)
    backbone, images = loading.from_folder(tmp_path, 32), IMAGES[..., :32, :32]
    tower = model.vision_model if kind in ("clip", "siglip") else model
    wanted = tower(pixel_values=(images - backbone.mean) / backbone.deviation).last_hidden_state
    found = backbone(images)
    torch.testing.assert_close(found.patches, wanted[:, -16:] if backbone.patch else wanted)
    assert (found.cls is None) == (found.patches.shape == wanted.shape)
    if backbone.patch:
        assert backbone(IMAGES).patches.shape == (2, 64, 32)
    if kind != "mobilenet_v2":
        cut = loading.from_folder(tmp_path, 64, stages=1)
        assert cut(IMAGES).pooled("mean").isfinite().all()
        assert len(cut.state_dict()) < len(backbone.state_dict())


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("test_resnet", (2, 48, 8, 8)),
        ("mobilenetv3_small_050", (2, 16, 8, 8)),
        ("test_convnext", (2, 32, 8, 8)),
        ("test_vit", (2, 64, 4, 4)),
    ],
)
@torch.no_grad()
def test_a_timm_network_is_taken_whole_or_cut_short(tmp_path, name, shape):
    model = save_timm(name, tmp_path)
    size = model.pretrained_cfg["input_size"][1]
    whole, images = loading.from_folder(tmp_path, size), torch.rand(1, 3, size, size)
    wanted = model.forward_features((images - whole.mean) / whole.deviation)
    torch.testing.assert_close(whole(images).patches, wanted[:, 1:] if "vit" in name else wanted)
    cut = loading.from_folder(tmp_path, 64, stages=2)
    assert cut(IMAGES).patches.shape == shape
    assert len(cut.state_dict()) < len(whole.state_dict())
    with pytest.raises(UserError, match="`stages` is 99, and the network has"):
        loading.from_folder(tmp_path, 64, stages=99)


def features(work, **settings):
    entry = {"data": "photos", "backbone": "model", "resolution": 32} | settings
    work.configure(datasets=PHOTOS, features={"f": entry}).build("features/f/train")
    return np.load("results/features/f/train/pooled.npy")


def test_the_pools_fit_together_and_pixels_outside_the_patches_get_a_warning(work, capfd):
    save_transformers("dinov2")
    cls, mean, both = (features(work.photos(4), pool=pool) for pool in ("cls", "mean", "cls+mean"))
    assert np.array_equal(both, np.hstack([cls, mean]))
    assert not np.allclose(cls, mean, atol=0.1)
    assert "warning" not in capfd.readouterr().err
    features(work, resolution=36)
    assert (
        "nothing of the last 4 rows and columns. Set `resolution` to 32 or 40"
        in capfd.readouterr().err
    )


def test_what_would_give_wrong_features_is_refused(work):
    save_transformers("vit_mae")
    with pytest.raises(UserError, match="vit_mae model, which is not known to work here"):
        features(work.photos(4))
    save_transformers("resnet")
    assert np.array_equal(features(work, pool="cls"), features(work, pool="mean"))
    Path("model/model.safetensors").write_bytes(b"cut")
    with pytest.raises(UserError, match="cannot be loaded"):
        features(work)
