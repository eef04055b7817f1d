"""A toy dataset kind: a folder of photos, and a spots.json with a point in some of them."""

import json

from trainmake.datasets.folders.settings import ImageFolder


class Spotted(ImageFolder):
    def index(self, files):
        contents, spots = super().index(files), json.loads(files.read("spots.json"))
        contents.layout["has_spots"] = True
        for item in (item for item in contents.items if item["id"] in spots):
            item["spot"] = spots[item["id"]]
        return contents
