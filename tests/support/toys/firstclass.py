"""A toy task: how likely a photo is to be of its dataset's first class, by the Brier score."""

import numpy as np

from trainmake.targets.classes import ClassTarget
from trainmake.tasks import gallery
from trainmake.tasks.base import PhotoTask


class FirstClass(PhotoTask):
    noun = "spotter"
    target = ClassTarget
    metric = "brier"
    outputs = ("chance", "brightness")
    captions = {"worst": "The photos that the spotter got most wrong"}

    @classmethod
    def why_unusable(cls, contents):
        return None if contents.layout.get("classes") else "a spotter needs classes."

    @classmethod
    def metadata(cls, layout, train):
        share = float(np.mean(train().column("label") == 0))
        return {"wanted": layout["classes"][0]["name"], "share": share}

    def errors(self, truth, outputs):
        return (outputs["chance"][:, 0] - (truth == 0)) ** 2

    def score(self, truth, outputs):
        return float(self.errors(truth, outputs).mean())

    def baseline(self, truth):
        return "its share", self.score(truth, {"chance": np.array([[self.about["share"]]])})

    def agree(self, wanted, found):
        return (wanted["chance"][:, 0] > 0.5) == (found["chance"][:, 0] > 0.5)

    def words(self, outputs):
        answer = "is" if outputs["chance"][0] > 0.5 else "is not"
        return [f"{answer} {self.about['wanted']}", f"brightness {outputs['brightness'][0]:.2f}"]

    def review(self, held_out, photos, folder):
        records, truth, outputs = held_out["val"]
        worst = [records[row] for row in np.argsort(-self.errors(truth, outputs))[:2]]
        gallery.show(
            folder / "worst.png", photos, [gallery.Tile(each, ["wrong"]) for each in worst]
        )
        return {}

    def known(self, items, layout):
        return ["label" in item for item in items]

    def matched(self, data, file):
        return data.items, np.array([i["label"] != self.about["wanted"] for i in data.items], int)
