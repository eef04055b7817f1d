"""Tiny published models with random weights, and stand-ins for them that know the drawn scenes."""

import json
import string
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from support.tasks import COLOURS

NAMES = ["N/A", "person", *COLOURS]
_RESNET = {"model_type": "resnet", "embedding_size": 8, "layer_type": "basic"}
_RESNET |= {"hidden_sizes": [8, 16], "depths": [1, 1], "out_features": ["stage2"]}
_HGNET = {
    "model_type": "hgnet_v2",
    "stem_channels": [3, 8, 8],
    "stage_in_channels": [8, 16, 32, 32],
    "stage_mid_channels": [8, 8, 16, 16],
    "stage_out_channels": [16, 32, 32, 32],
    "hidden_sizes": [16, 32, 32, 32],
    "stage_num_blocks": [1, 1, 1, 1],
    "stage_numb_of_layers": [1, 1, 1, 1],
    "use_learnable_affine_block": True,
    "out_indices": [2, 3],
}
_LAYERS = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 20}
_LAYERS |= {f"{part}_ffn_dim": 64 for part in ("encoder", "decoder")}
_LAYERS |= {f"{part}_attention_heads": 2 for part in ("encoder", "decoder")}
_D_FINE = {
    "backbone_config": _HGNET,
    "encoder_in_channels": [32, 32],
    "decoder_in_channels": [32, 32],
    "feat_strides": [8, 16],
    "encode_proj_layers": [1],
    "encoder_hidden_dim": 32,
    "num_feature_levels": 2,
    "decoder_n_points": [3, 3],
    "depth_mult": 0.34,
    "num_denoising": 8,
    "freeze_backbone_batch_norms": False,
}
_TOWER = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def _transformers():
    import transformers

    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    return transformers


def save_detector(kind, folder):
    library = _transformers()
    own = {"detr": {"backbone_config": _RESNET}, "d_fine": _D_FINE}[kind]
    config = library.AutoConfig.for_model(kind, id2label=dict(enumerate(NAMES)), **_LAYERS, **own)
    library.AutoModelForObjectDetection.from_config(config).save_pretrained(folder)
    if kind == "detr":
        processor = library.DetrImageProcessor(size={"shortest_edge": 96, "longest_edge": 160})
    else:
        processor = library.RTDetrImageProcessor(size={"height": 96, "width": 96})
    processor.save_pretrained(folder)


def save_owl(folder):
    library = _transformers()
    words = [*string.ascii_lowercase, *(f"{each}</w>" for each in string.ascii_lowercase)]
    vocabulary = {
        word: n for n, word in enumerate(["!", *words, "<|startoftext|>", "<|endoftext|>"])
    }
    config = library.Owlv2Config(
        text_config=_TOWER
        | {"vocab_size": len(vocabulary), "bos_token_id": 53, "eos_token_id": 54},
        vision_config=_TOWER | {"image_size": 32, "patch_size": 8},
        projection_dim=16,
    )
    library.Owlv2ForObjectDetection(config).save_pretrained(folder)
    tokenizer = library.CLIPTokenizer(vocabulary, [], pad_token="!", model_max_length=16)
    images = library.Owlv2ImageProcessor(size={"height": 32, "width": 32})
    library.Owlv2Processor(images, tokenizer).save_pretrained(folder)


def save_sam(folder):
    library = _transformers()
    sizes = {"image_size": 64, "patch_size": 8}
    vision = {"output_channels": 32, "num_pos_feats": 16, "mlp_dim": 16, "window_size": 4}
    config = library.SamConfig(
        vision_config=_TOWER | sizes | vision | {"global_attn_indexes": [0]},
        prompt_encoder_config=sizes | {"hidden_size": 32},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 32, "iou_head_hidden_dim": 32},
    )
    library.SamModel(config).save_pretrained(folder)
    images = library.SamImageProcessor(
        size={"longest_edge": 64}, pad_size={"height": 64, "width": 64}
    )
    library.SamProcessor(images).save_pretrained(folder)


def know_the_scenes(monkeypatch):
    """Replace the random networks' answers by the right ones. Returns the list of the photos that they are given."""
    from trainmake.recipes.published.detector import MOST_BOXES, PublishedDetector
    from trainmake.recipes.published.outliner import Outliner

    asked = []

    def squares(self, pixels):
        asked.append(pixels.shape)
        rows, found = np.zeros((MOST_BOXES, 6), np.float32), []
        for place, number in enumerate(self._numbers.tolist()):
            is_inside = np.abs(pixels.astype(int) - COLOURS.get(NAMES[number], -999)).max(2) < 60
            for down, across in ndimage.find_objects(
                ndimage.label(ndimage.binary_opening(is_inside))[0]
            ):
                corners = np.array([across.start, down.start, across.stop, down.stop])
                found.append([place, *corners / max(pixels.shape), 0.95])
        rows[: len(found)] = np.reshape(found, (-1, 6))
        return rows

    def filled(self, pixels, corners, shape):
        asked.append(pixels.shape)
        shapes = np.zeros((len(corners), *shape), bool)
        for each, (left, top, right, bottom) in zip(
            shapes, (corners * max(shape)).round().astype(int), strict=True
        ):
            each[top:bottom, left:right] = True
        return shapes

    monkeypatch.setattr(PublishedDetector, "__call__", squares)
    monkeypatch.setattr(Outliner, "_shapes", filled)
    return asked


def submitted(batch, change=lambda result: result):
    """Return Label Studio's export after a person has submitted each of a batch's drafts."""
    tasks = json.loads(Path(batch, "label-studio.json").read_text())
    for task in tasks:
        drafts = task.pop("predictions")
        task["annotations"] = [{"result": change(drafts[0]["result"] if drafts else [])}]
    return tasks
