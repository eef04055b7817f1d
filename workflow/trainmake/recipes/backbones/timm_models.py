"""timm's networks as backbones."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import timm
from timm.utils.model import reparameterize_model
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from trainmake.errors import UserError, examples
from trainmake.recipes.backbones.backbone import IMAGENET, Backbone, Tokens, size_error


def load(folder: Path, size: int, stages: int | None, pyramid: range | None) -> Backbone:
    def create(**options: Any) -> Any:
        # timm's own search of a folder uses `torch.load`, which reads no safetensors in torch 2.11.
        file = folder / "model.safetensors"
        if file.exists():
            options["pretrained_cfg_overlay"] = {"source": "", "file": str(file)}
        return timm.create_model(f"local-dir:{folder}", num_classes=0, **options)

    # Only a network with a fixed input size accepts `img_size`, and resamples its position embeddings.
    blank = create(pretrained=False)
    about = blank.pretrained_cfg
    fixed, published = bool(about.get("fixed_input_size")), about["input_size"][-1]
    options: dict[str, Any] = {"img_size": size} if fixed else {}
    if pyramid and not hasattr(blank, "prune_intermediate_layers"):
        options["features_only"] = True
    try:
        with _missing_tensors() as missing:
            model = create(pretrained=True, **options)
    except (RuntimeError, AssertionError, ValueError) as fault:
        if not fixed or size == published:
            raise
        raise size_error(size, published, fault) from fault
    sides = getattr(getattr(model, "patch_embed", None), "patch_size", None)
    backbone = Backbone(
        model,
        _pyramid(model, stages, pyramid)
        if pyramid
        else _whole
        if stages is None
        else _cut(model, stages),
        (about.get("mean") or IMAGENET[0], about.get("std") or IMAGENET[1]),
        sides[0] if isinstance(sides, tuple) else None,
        fixed_size=fixed,
        published_size=published,
        fuse=partial(reparameterize_model, inplace=True),
    ).eval()
    kept = {k: v for k, v in model.state_dict(keep_vars=True).items() if k in missing}
    if kept:
        run = backbone.trace(size)
        lacking = [name for name, tensor in kept.items() if run.reads(tensor)]
        if lacking:
            raise UserError(f"the backbone in {folder} lacks weights: {examples(lacking)}.")
    return backbone


@contextmanager
def _missing_tensors() -> Iterator[set[str]]:
    """Collect the names that `load_state_dict` finds no tensor for, in the modules that the block makes.

    Without its classifier, timm loads a network leniently, and leaves such tensors random.
    """
    missing: set[str] = set()
    with ExitStack() as hooks:

        def note(module: nn.Module, keys: Any) -> None:
            missing.update(keys.missing_keys)

        def watch(parent: nn.Module, name: str, child: nn.Module) -> None:
            hooks.enter_context(parent.register_load_state_dict_post_hook(note))

        hooks.enter_context(register_module_module_registration_hook(watch))
        yield missing


def _cut(model: Any, stages: int) -> Callable[[Any, Tensor], Tokens]:
    """Remove all but the model's first stages, and return the function that gives their tokens."""
    if not hasattr(model, "prune_intermediate_layers"):
        kind = model.pretrained_cfg["architecture"]
        raise UserError(f"timm cannot cut a {kind} short. Leave `stages` out.")
    place = _last_feature([each["reduction"] for each in model.feature_info], stages)
    model.prune_intermediate_layers([place], prune_norm=True)

    def tokens(module: Any, images: Tensor) -> Tokens:
        options = {"stop_early": True, "intermediates_only": True}
        return Tokens(module.forward_intermediates(images, [place], **options)[0])

    return tokens


def _pyramid(model: Any, stages: int | None, wanted: range) -> Callable[[Any, Tensor], Tokens]:
    """Return the function that gives the model's last maps at each of the `wanted` strides, or at the nearest one."""
    is_prunable = hasattr(model, "prune_intermediate_layers")
    features = model.feature_info if is_prunable else model.feature_info.get_dicts()
    strides = [each["reduction"] for each in features]
    strides = strides if stages is None else strides[: _last_feature(strides, stages) + 1]
    finest, coarsest = min(wanted[0], max(strides)), max(wanted[-1], min(strides))
    places = list({s: place for place, s in enumerate(strides) if finest <= s <= coarsest}.values())
    if is_prunable:
        model.prune_intermediate_layers(places, prune_norm=True)

    def tokens(module: Any, images: Tensor) -> Tokens:
        if is_prunable:
            options = {"stop_early": True, "intermediates_only": True}
            *earlier, last = module.forward_intermediates(images, places, **options)
        else:
            *earlier, last = map(module(images).__getitem__, places)
        return Tokens(last, earlier=tuple(earlier))

    return tokens


def _whole(model: Any, images: Tensor) -> Tokens:
    found = model.forward_features(images)
    if found.ndim == 3:
        first = getattr(model, "num_prefix_tokens", 0)
        has_cls = getattr(model, "cls_token", None) is not None
        return Tokens(found[:, first:], found[:, 0] if has_cls else None)
    channels_last = getattr(model, "output_fmt", None) == "NHWC"
    return Tokens(found.permute(0, 3, 1, 2) if channels_last else found)


def _last_feature(strides: list[int], stages: int) -> int:
    """Return the index of the last feature map in the first `stages` stages, not counting the stem.

    A stage ends where the maps are about to shrink. In a plain transformer, each block is a stage.
    """
    ends = list(range(len(strides)))
    if len(set(strides)) > 1:
        ends = list({stride: place for place, stride in enumerate(strides) if stride > 2}.values())
    if stages > len(ends):
        raise UserError(f"`stages` is {stages}, and the network has {len(ends)}.")
    return ends[stages - 1]
