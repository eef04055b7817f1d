"""The dataset kinds by name."""

from trainmake.datasets.arrays.settings import Arrays
from trainmake.datasets.base import Dataset
from trainmake.datasets.coco.settings import Coco
from trainmake.datasets.dloc.settings import DLocMaps
from trainmake.datasets.folders.settings import ImageFolder
from trainmake.datasets.frames.settings import Frames

DATASETS: dict[str, type[Dataset]] = {
    "images": ImageFolder,
    "coco": Coco,
    "arrays": Arrays,
    "dloc": DLocMaps,
    "frames": Frames,
}
