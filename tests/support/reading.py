"""Reading data/ as a newcomer does: from an example's config, by `trainmake use` or by an entry of their own."""

import json
import re
from argparse import Namespace
from pathlib import Path

import yaml

from support.work import ROOT
from trainmake.cli import use
from trainmake.decoders import masks
from trainmake.errors import UserError

LOCAL = Path("config.local.yaml")
_NOUNS = ("classifier", "regressor", "detector", "segmenter")


class Stop(Exception):
    def lines(self, pattern=r"`(\w+: [^`]+)`"):
        """The lines of config in the message that the pattern's groups capture."""
        found = (m for match in re.finditer(pattern, str(self)) for m in match.groups() if m)
        return [yaml.safe_load(line) for line in found]


def start(example, entry=None):
    """Make the work folder that of an example, with `entry` in place of what `use` would write."""
    config = yaml.safe_load((ROOT / f"examples/{example}.yaml").read_text())
    Path("config.yaml").write_text(yaml.safe_dump(config))
    LOCAL.unlink(missing_ok=True)
    if entry:
        add_lines({"path": "data", **entry})


def add_lines(*lines):
    local = yaml.safe_load(LOCAL.read_text()) if LOCAL.exists() else {"datasets": {"photos": {}}}
    for line in lines:
        local["datasets"]["photos"] |= line
    LOCAL.write_text(yaml.safe_dump(local))


class Reading:
    """The index of the dataset `photos`. It raises `Stop` where the example's model would not be trained."""

    def __init__(self, work, *, by_use=False, path="data"):
        try:
            if by_use:
                use.run(Namespace(images=path, kind=None, minutes=None))
            self.summary = work.build("index/photos")["summary"]
        except UserError as fault:
            raise Stop(str(fault)) from None
        models = yaml.safe_load(Path("config.yaml").read_text())["models"]
        self.noun = next((noun for noun in _NOUNS if noun in models), None)
        if self.noun and self.summary[f"no_{self.noun}"]:
            raise Stop(self.summary[f"no_{self.noun}"])
        self._root = Path(path)
        self.items = work.lines("index/photos/items.jsonl")
        self.layout = json.loads(work.read("index/photos/layout.json"))
        self.warnings = "\n".join(self.summary["warnings"])
        self.counts = tuple(self.summary[f"n_{split}"] for split in ("train", "val", "test"))

    @property
    def classes(self):
        """Those that the example's model learns."""
        if self.noun == "segmenter":
            return self.layout["mask_classes"]
        labels = [each["name"] for each in self.layout["classes"]]
        return self.layout.get("box_classes", labels) if self.noun == "detector" else labels

    def masks(self):
        return [masks.read(self._root, item) for item in self.items if "mask" in item]

    def boxes(self):
        """Each photo's boxes with their classes' names, by its file's name."""
        names = self.layout.get("box_classes") or [each["name"] for each in self.layout["classes"]]
        return {
            Path(str(item.get("file", item["id"]))).name: sorted(
                (names[n], *rest) for n, *rest in item["boxes"]
            )
            for item in self.items
            if "boxes" in item
        }
