"""anomalib's PatchCore with its own defaults. A Python that has anomalib runs this file, and needs no trainmake.

Its argument is a JSON file with the `network`, and the photos to `train` on and to `test`. It prints JSON.
"""

import io
import json
import resource
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import timm
import torch
from anomalib.models import Patchcore
from torchvision.io import decode_image

_BATCH = 32


@torch.no_grad()
def measure(network: str, train: list[str], test: list[str]) -> dict[str, Any]:
    blank: Any = timm.create_model(network, features_only=True)
    strides = blank.feature_info.reduction()
    patchcore = Patchcore(backbone=network, layers=[strides.index(8), strides.index(16)])
    model, transform = patchcore.model, patchcore.pre_processor.transform

    def images(paths: list[str]) -> torch.Tensor:
        return torch.stack([transform(decode_image(path, "RGB") / 255) for path in paths])

    torch.manual_seed(0)
    start = time.perf_counter()
    model.train()
    for first in range(0, len(train), _BATCH):
        model(images(train[first : first + _BATCH]))
    model.subsample_embedding(patchcore.coreset_sampling_ratio)
    seconds, scores, latencies = time.perf_counter() - start, [], []
    model.eval()
    for path in test:
        image, start = images([path]), time.perf_counter()
        scores.append(float(model(image).pred_score))
        latencies.append(1000 * (time.perf_counter() - start))
    torch.save(model.state_dict(), saved := io.BytesIO())
    return {
        "scores": scores,
        "seconds": seconds,
        "latency_ms": statistics.median(latencies),
        "memory_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,
        "bytes": saved.tell(),
    }


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(Path(sys.argv[1]).read_text()))))
