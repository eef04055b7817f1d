"""The feature stage with dinov2-small at 224 px, against a plain loop and the backbone alone."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset

from trainmake.bench.photos import draw_photos
from trainmake.bench.running import SPARE_ENTRY, fill_afresh, filled_array, memory_growth
from trainmake.bench.timing import Line, Options, Rates
from trainmake.recipes.backbones.backbone import IMAGENET
from trainmake.stages.features.stage import Features
from trainmake.userfiles.recorded import origin
from trainmake.workspace import Workspace

_IMAGES, _BATCH, _SIDE = 96, 8, 224


class PhotoDataset(Dataset[torch.Tensor]):
    def __init__(self, folder: Path) -> None:
        self.paths = sorted(folder.iterdir())

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, number: int) -> torch.Tensor:
        image = Image.open(self.paths[number]).convert("RGB")
        pixels = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)) / 255
        return torch.from_numpy((pixels - IMAGENET[0]) / IMAGENET[1]).permute(2, 0, 1).float()


def measure(options: Options) -> Iterator[Line]:
    sizes = {"few": _IMAGES, "many": 10 * _IMAGES}
    for name, count in sizes.items():
        draw_photos(Path(name), count, 640, 480)
    space = Workspace(
        precision=options.precision,
        datasets={name: {"kind": "images", "path": name, "val_fraction": 0} for name in sizes},
        features={
            name: {"data": name, "resolution": _SIDE, "batch": _BATCH, "pool": "max"}
            for name in sizes
        },
    )
    stage = space.graph.job(Features, "few", "train")
    space.build_inputs(stage)
    spec, hardware = stage.rows(space.worker, SPARE_ENTRY), space.worker.hardware(stage)
    folder = origin(space.worker.inputs(stage)["backbone"].meta)
    model = transformers.AutoModel.from_pretrained(folder).to(hardware.device).eval()
    ready = torch.randn(_BATCH, 3, _SIDE, _SIDE, device=hardware.device)

    def bare() -> float:
        with torch.inference_mode(), hardware.autocast():
            for _ in range(_IMAGES // _BATCH):
                tokens = model(pixel_values=ready).last_hidden_state
        tokens[0, 0, 0].item()
        return _IMAGES

    loader = DataLoader(PhotoDataset(Path("few")), _BATCH, num_workers=2, persistent_workers=True)

    def plain() -> float:
        rows = []
        with torch.no_grad(), hardware.autocast():
            for images in loader:
                tokens = model(pixel_values=images.to(hardware.device)).last_hidden_state[:, 1:]
                rows.append(F.layer_norm(tokens.float(), tokens.shape[-1:]).amax(1).half().cpu())
        np.save("plain.npy", torch.cat(rows).numpy())
        return _IMAGES

    sides = {"ours": lambda: fill_afresh(spec), "plain": plain, "bare": bare}
    rates, what = Rates(sides, options.rounds, "images"), f"pooled features ({hardware.precision})"
    yield rates.ratio(f"{what}, against transformers in a DataLoader loop", "plain")
    yield rates.ratio("the same, against the bare backbone on ready tensors", "bare")
    rows = filled_array("pooled"), np.load("plain.npy")
    ours, theirs = (torch.from_numpy(each).float() for each in rows)
    nearness = F.cosine_similarity(ours, theirs)
    yield Line("its largest cosine distance from that loop's rows", [1 - float(nearness.min())], "")
    yield memory_growth(space, "images", stage, space.graph.job(Features, "many", "train"))
