"""A toy dataset kind: a folder of photos, and a spots.json with a point in some of them."""

import json

from trainmake.datasets.photos.settings import Photos


class Spotted(Photos):
    def index(self, files, wanted):
        contents, spots = super().index(files, wanted), json.loads(files.read("spots.json"))
        contents.layout["has_spots"] = True
        for item in (item for item in contents.items if item["id"] in spots):
            item["spot"] = spots[item["id"]]
        return contents
