from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from support.networks import TRANSFORMERS, save_timm, save_transformers
from support.work import PHOTOS
from trainmake.errors import UserError
from trainmake.recipes.backbones import loading
from trainmake.recipes.backbones.backbone import for_inference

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


def test_a_timm_folder_is_refused_only_for_missing_tensors_that_run(tmp_path):
    save_timm("mobilenetv3_small_050", tmp_path)
    state = load_file(file := tmp_path / "model.safetensors")
    save_file(
        {k: v.clone() for k, v in state.items() if not k.startswith("conv_head")}, tmp_path / "new"
    )
    (tmp_path / "new").replace(file)
    loading.from_folder(tmp_path, 64)
    del state["bn1.running_var"], state["blocks.4.0.conv_pw.weight"]
    save_file(state, tmp_path / "new")
    (tmp_path / "new").replace(file)
    with pytest.raises(
        UserError, match=r"lacks weights: bn1.running_var, blocks.4.0.conv_pw.weight"
    ):
        loading.from_folder(tmp_path, 64)


@pytest.mark.parametrize("name", ["levit_128s", "efficientformer_l1"])
def test_a_network_of_one_size_says_which(tmp_path, name):
    save_timm(name, tmp_path)
    with pytest.raises(UserError, match=r"176 px. It was made for 224 px, so set `image_size`"):
        loading.trial_tokens(loading.from_folder(tmp_path, 176), 176)


@pytest.mark.parametrize(
    ("name", "attends"),
    [
        ("efficientvit_b0", True),
        ("edgenext_xx_small", True),
        ("test_vit", True),
        ("test_convnext", False),
    ],
)
def test_attention_is_known_by_what_it_does(tmp_path, name, attends):
    save_timm(name, tmp_path)
    assert loading.from_folder(tmp_path, 64).trace(64).attends is attends


@pytest.mark.parametrize(("name", "share"), [("mobileone_s0", 0.3), ("mobilenetv3_small_050", 0.5)])
@torch.no_grad()
def test_a_file_holds_no_training_branch_and_no_layer_that_never_runs(tmp_path, name, share):
    save_timm(name, tmp_path)
    trained = loading.from_folder(tmp_path, 64)
    shipped = for_inference(trained, 64)
    before, after = (sum(each.numel() for each in n.parameters()) for n in (trained, shipped))
    assert after < share * before
    wanted = trained(IMAGES).patches
    torch.testing.assert_close(
        shipped(IMAGES).patches, wanted, rtol=0, atol=1e-4 * wanted.abs().max()
    )


def features(work, **settings):
    entry = {"data": "photos", "backbone": "model", "resolution": 32} | settings
    work.configure(datasets=PHOTOS, features={"f": entry}).build("features/f/train")
    return work.array("features/f/train/pooled.npy")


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
