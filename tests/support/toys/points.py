"""A toy dataset kind: points.csv, with one point a line."""

import io

from trainmake.artifact.digest import bytes_hash
from trainmake.datasets.base import ArrayDataset
from trainmake.datasets.splitting import Shares
from trainmake.tables.index import Contents, Item


class Points(ArrayDataset):
    val_fraction: float = 0.25
    """The share that is held out."""

    def scanned(self, root):
        return ["points.csv"]

    def index(self, files, wanted):
        lines = files.read("points.csv").splitlines()
        items = [
            Item(
                id=row,
                split=Shares(self.val_fraction, 0).split_at(int(bytes_hash(line)[:4], 16) / 16**4),
                sha256=files.hashed["points.csv"],
                file="points.csv",
                row=row,
            )
            for row, line in enumerate(lines)
        ]
        return Contents(items, {"arrays": {"point": {"shape": [2], "dtype": "float32"}}})

    def array_names(self):
        return ("point",)

    def rows(self, root, items, layout, scratch, threads):
        import numpy as np

        from trainmake.tables.rows import Outcome

        points = np.loadtxt(io.BytesIO((root / "points.csv").read_bytes()), delimiter=",")
        return (Outcome({"point": points[item["row"]]}) for item in items)

    def draw_demo(self, root):
        lines = (f"{n},{2 * n}\n" for n in range(self.demo_items or 40))
        (root / "points.csv").write_text("".join(lines))
