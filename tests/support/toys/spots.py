"""A toy kind of target: one point in each photo."""

import numpy as np

from trainmake.targets.base import Findings, Target, TextTable


class SpotTarget(Target):
    """An item's `spot` is its x and y, as fractions of the photo's longer side."""

    key = "spot"
    layout_keys = ("has_spots",)
    drawn_as = "spots"

    def canonical(self, record):
        return record["spot"]

    def columns(self, records):
        return {"spot": np.array([each.get("spot", [np.nan] * 2) for each in records], np.float32)}

    def caption(self, record):
        return "spot at {} {}".format(*record["spot"])

    def inspect(self, contents, root, threads):
        count = sum(map(self.has, contents.items))
        return Findings([TextTable(["photos with a spot"], [[str(count)]])], {"spots": count})

    def draw(self, square, item, root):
        x, y = (round(each * len(square)) for each in item["spot"])
        drawn = square.copy()
        drawn[y : y + 4, x : x + 4] = 255, 0, 255
        return drawn
