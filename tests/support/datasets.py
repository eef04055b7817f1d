"""Small datasets from lists of names, and their indexes."""

import json
import shutil
import zlib
from pathlib import Path

import av
import numpy as np
from PIL import Image


def noise(name, content=None):
    """A picture inside data/ whose pixels follow from its name, or from `content`."""
    (path := Path("data", name)).parent.mkdir(parents=True, exist_ok=True)
    seed = zlib.crc32(str(name if content is None else content).encode())
    pixels = np.random.default_rng(seed).integers(0, 256, (12, 12, 3), np.uint8)
    Image.fromarray(pixels).save(path, "PNG")
    return path


def afresh(*names):
    shutil.rmtree("data", ignore_errors=True)
    for name in names:
        noise(name)


def clip(path, frames, codec="mpeg4", prepare=lambda stream: None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25)
        stream.height, stream.width, _ = frames[0].shape
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        prepare(stream)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return Path(path)


class Indexed:
    """The index of data/, as it is for a model of the `recipe`, or for none."""

    def __init__(self, work, kind="images", recipe=None, **settings):
        dataset = {"kind": kind, "path": "data", **settings}
        models = {"m": {"recipe": recipe, "data": "d"}} if recipe else {}
        meta = work.configure(datasets={"d": dataset}, models=models).build("index/d")
        self.summary = meta["summary"]
        self.warnings = "\n".join(self.summary["warnings"])
        self.doubt = self.summary["no_classifier"]
        self.items = work.lines("index/d/items.jsonl")
        self.layout = json.loads(work.read("index/d/layout.json"))
        self.classes = [each["name"] for each in self.layout.get("classes", ())]
        self.labels = {item["id"]: item.get("label") for item in self.items}
        self.splits = {item["id"]: item["split"] for item in self.items}
        self.counts = tuple(self.summary[f"n_{split}"] for split in ("train", "val", "test"))
