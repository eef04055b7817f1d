"""A detector whose `network` is one of transformers' detectors."""

import pytest
import torch

from support import published
from support.tasks import configure_detector, scene
from trainmake.datasets.photos.things_demo import write_voc
from trainmake.recipes.detector.query_network import QueryNetwork


@pytest.mark.parametrize("kind", ["detr", "d_fine"])
def test_a_known_class_keeps_its_published_weights_and_a_new_one_gets_their_mean(tmp_path, kind):
    published.save_detector(kind, tmp_path)
    whole, own = (
        QueryNetwork(tmp_path, names, (96, 96)) for names in (published.NAMES, ["new", "Person"])
    )
    assert own.class_rows
    for key in own.class_rows:
        before, after = whole.state_dict()[key], own.state_dict()[key]
        torch.testing.assert_close(
            after, torch.cat([before[:4].mean(0)[None], before[1:2], before[4:]])
        )


def configure(work, kind, **settings):
    (work.folder / "data").mkdir()
    write_voc(work.folder / "data", map(scene, range(64)))
    published.save_detector(kind, "./published")
    return configure_detector(work, m={"network": "./published", **settings})


def test_detr_takes_steps_and_passes_the_gate(work):
    summary = configure(work, "detr", steps=3, image_size=[96, 64]).build("m.onnx")["summary"]
    assert summary["metadata"]["output_shapes"]["boxes"] == [100, 4]


@pytest.mark.long
def test_d_fine_learns_drawn_boxes_by_its_own_loss_and_is_exported(work):
    configure(work, "d_fine", steps=300, lr=0.01, head_lr_scale=0.3, zoom=1.1)
    work.build("m.onnx", "m.int8.onnx")
    for file in ("m.onnx", "m.int8.onnx"):
        assert work.meta(file)["summary"]["scores"]["val_box_map50"] > 0.6
