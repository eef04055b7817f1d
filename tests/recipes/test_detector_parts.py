"""The detector's geometry, loss and suppression, without any training."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torchvision.ops import batched_nms, generalized_box_iou_loss

from support.networks import save_timm
from trainmake.decoders import imagefile
from trainmake.decoders.picture import Picture
from trainmake.export.front import Pad
from trainmake.recipes.backbones import loading
from trainmake.recipes.base.views import draw
from trainmake.recipes.dense.settings import DensePhase
from trainmake.recipes.dense.views import NUMBERS, choose
from trainmake.recipes.detector import loss, suppression, views
from trainmake.recipes.detector.network import DetectionHead
from trainmake.recipes.detector.settings import DetectorSettings
from trainmake.recipes.finetuning.folding import Folded
from trainmake.train import recompute

SEEDS = st.integers(0, 2**32)


def around(bright):
    down, across = np.nonzero(np.asarray(bright))
    return [across.min(), down.min(), across.max() + 1, down.max() + 1]


@given(SEEDS)
def test_a_box_stays_on_its_object_in_every_view(seed):
    torch.manual_seed(seed)
    left, top, width, height = (torch.randint(8, 40, (4,)) - torch.tensor([8, 8, 0, 0])).tolist()
    image = torch.zeros(1, 3, 96, 96)
    image[..., top : top + height, left : left + width] = 1
    box = torch.tensor([[[0, left, top, left + width, top + height, 0]]]) / 96
    phase, extent = DensePhase(zoom=2, colour_jitter=0), torch.tensor([[1, 0.75]])
    view = choose(torch.rand(1, NUMBERS), *views.targets(box, torch.ones(1)), extent, 0.5, phase)
    shown, (moved,) = draw(image, view, 48, outside="zeros")[0, 0] > 0.5, views.moved(box, view)[0]
    if shown.any():
        assert moved[0] == 0
        assert (moved[1:5] * 48).tolist() == pytest.approx(around(shown), abs=1.01)
    else:
        assert moved[0] < 0 or (moved[3:5] - moved[1:3]).min() * 48 < 1.5


@pytest.mark.parametrize(
    ("corners", "counts"),
    [((0.1, 0.1, 0.51, 0.2), True), ((0.4, 0.1, 0.6, 0.2), False), ((0.1, 0.1, 1, 1), True)],
    ids=["nearly whole", "cut in half", "larger than the view"],
)
def test_a_box_that_a_view_cuts_counts_only_if_no_view_could_hold_it(corners, counts):
    top_left_quarter = torch.tensor([[0.5, 0, -0.5, 0, 0.5, -0.5, 1, 1, 1]])
    moved = views.moved(torch.tensor([[[0, *corners, 0]]]), top_left_quarter)
    assert (moved[0, 0, 5] == 0) == counts


def test_views_lie_on_a_rare_class_more_often():
    torch.manual_seed(0)
    boxes = torch.tensor(
        [[0, 0.1, 0.1, 0.2, 0.2, 0], [1, 0.8, 0.8, 0.9, 0.9, 0], [-1, 0, 0, 1, 1, 0]]
    ).expand(400, 3, 6)
    uniform, weights = torch.rand(400, NUMBERS), torch.tensor([1.0, 4.0])
    chosen = choose(uniform, *views.targets(boxes, weights), torch.ones(400, 2), 0.25, DensePhase())
    common, rare, _ = (views.moved(boxes, chosen)[..., 0] >= 0).sum(0)
    assert rare > 2.5 * common > 100


@given(st.integers(20, 300), st.integers(20, 300), SEEDS)
def test_the_cache_and_the_file_pad_a_photo_alike_and_keep_its_shape(width, height, seed):
    pixels = np.random.default_rng(seed).integers(100, 256, (height, width, 3), np.uint8)
    how = imagefile.Preprocessing(fit="pad", size=64)
    cached, _ = imagefile.square(Picture(pixels, width, height), how)
    image, size = Pad(64)(torch.from_numpy(pixels)[None])
    assert np.abs(image[0].permute(1, 2, 0).numpy() * 255 - cached).max() < 0.51
    assert size.tolist() == [[width, height]]
    assert around(cached.any(2)) == pytest.approx(
        np.array([0, 0, width, height]) * 64 / max(width, height), abs=1
    )


@settings(max_examples=20)
@given(SEEDS)
def test_suppression_keeps_the_boxes_that_torchvision_keeps(seed):
    torch.manual_seed(seed)
    start = torch.rand(80, 2) * 0.5
    corners, chances = torch.cat([start, start + 0.3], 1), torch.rand(80, 2) * 0.9 + 0.05
    kept = batched_nms(
        corners.repeat_interleave(2, 0), chances.flatten(), torch.arange(160) % 2, 0.6
    )
    boxes, scores, labels = (
        each[0] for each in suppression.suppressed(corners[None], chances[None], 1000, 200, 0.6)
    )
    assert scores.tolist() == chances.flatten()[kept].tolist() + [0] * (200 - len(kept))
    assert labels[: len(kept)].tolist() == (kept % 2).tolist()
    assert (boxes[: len(kept)] - corners[kept // 2]).abs().max() < 0.075
    assert not boxes[len(kept) :].any()


def cells():
    torch.manual_seed(0)
    return DetectionHead(4, 2)([torch.rand(1, 4, side, side) for side in (4, 8)])


def test_a_box_is_taught_to_cells_inside_it_and_a_tiny_one_to_the_nearest():
    found = cells()
    boxes = torch.tensor(
        [[[1, 0.5, 0.5, 1, 1, 0], [-1, 0, 0, 1, 1, 0], [0, 0.01, 0.01, 0.03, 0.03, 0]]]
    )
    wanted = loss.assigned(found, boxes)
    tiny, large = (
        found.centres[((wanted.weights > 0) & (wanted.labels == label))[0]] for label in (0, 1)
    )
    assert tiny.tolist() == [[1 / 16, 1 / 16]]
    assert len(large) == 10
    assert (large > 0.5).all()


def test_the_box_loss_is_torchvisions():
    found, wanted = cells().corners, torch.rand(1, 80, 2, 2).sort(2).values.flatten(2)
    torch.testing.assert_close(
        loss._misfit(found, wanted), generalized_box_iou_loss(found, wanted), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("standing", [1, 2])
def test_nothing_is_learnt_inside_a_crowd_or_a_difficult_box(standing):
    found = cells()
    terms = loss.terms(found, torch.tensor([[[1, 0, 0, 0.5, 1, standing]]]), torch.ones(2))
    (gradient,) = torch.autograd.grad(terms["loss"], found.presence)
    assert ((gradient[0] != 0) == (found.centres[:, 0] > 0.5)).all()
    assert terms["fit"] == terms["classes"] == 0


@pytest.mark.parametrize(
    ("name", "strides", "folds"),
    [
        ("test_efficientnet", [8, 16, 32], True),
        ("test_resnet", [8, 16, 32], True),
        ("test_convnext", [8, 16, 32], False),
        ("test_vit", [16], False),
        ("dla46x_c", [8, 16, 32], True),
    ],
)
def test_a_pyramid_has_the_last_map_of_each_stride_and_folding_changes_no_gradient(
    tmp_path, name, strides, folds
):
    save_timm(name, tmp_path)
    body, images = loading.from_folder(tmp_path, 64, pyramid=range(8, 33)), torch.rand(2, 3, 64, 64)
    norms = [each for each in body.modules() if isinstance(each, nn.BatchNorm2d)]
    for norm in norms:
        for values in (norm.weight.data, norm.bias.data, norm.running_mean, norm.running_var):
            values.uniform_(0.5, 1.5)

    def gradients():
        maps = [*(tokens := body(images)).earlier, tokens.patches]
        assert [64 // each.shape[3] for each in maps] == strides
        found = torch.autograd.grad(
            sum(m.sum() for m in maps), list(body.parameters()), allow_unused=True
        )
        return torch.cat([each.flatten() for each in found if each is not None])

    wanted, folded = gradients(), Folded(body, norms, images[:1])
    with folded, torch.profiler.profile() as profile:
        found = gradients()
    assert (found - wanted).norm() < 1e-3 * wanted.norm()
    assert (
        sum(event.name == "aten::batch_norm" for event in profile.events()) < len(norms)
    ) == folds


def test_many_tiny_boxes_get_a_warning_with_the_size_that_would_do():
    records = [{"size": [1000, 500], "boxes": [[0, 0, 0, 10, 30, 0], [0, 0, 0, 99, 99, 0]]}]
    (advice,) = DetectorSettings(recipe="detector", data="d").data_advice(records)
    assert "1 of its 2 boxes are under 8 px" in advice
    assert "Raise it to 800" in advice
    assert not DetectorSettings(recipe="detector", data="d", image_size=800).data_advice(records)


def test_many_boxes_that_no_view_can_hold_get_a_warning():
    records = [{"size": [416, 300], "boxes": [[0, 0, 0, 300, 30, 0], [0, 0, 0, 99, 99, 0]]}]
    (advice,) = DetectorSettings(recipe="detector", data="d").data_advice(records)
    assert "raise `train_size` to 320" in advice
    assert not DetectorSettings(recipe="detector", data="d", train_size=320).data_advice(records)


def test_folded_norms_give_the_same_gradients_with_activation_checkpointing(tmp_path):
    save_timm("test_resnet", tmp_path)
    images, found = torch.rand(2, 3, 64, 64), []
    for recomputes in (False, True):
        body = loading.from_folder(tmp_path, 64, pyramid=range(8, 33))
        if recomputes:
            recompute.enable(body)
        with Folded(body, [n for n in body.modules() if isinstance(n, nn.BatchNorm2d)], images):
            total = body(images).patches.sum()
        total.backward()
        found.append(body.module.conv1[0].weight.grad)
    assert torch.equal(*found)
