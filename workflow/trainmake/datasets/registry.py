"""The dataset kinds by name."""

from trainmake.datasets.arrays.settings import Arrays
from trainmake.datasets.base import Dataset
from trainmake.datasets.dloc.settings import DLocMaps
from trainmake.datasets.frames.settings import Frames
from trainmake.datasets.photos.settings import KINDS, Coco, Photos

DATASETS: dict[str, type[Dataset]] = {
    **dict.fromkeys(KINDS, Photos),
    "coco": Coco,
    "arrays": Arrays,
    "dloc": DLocMaps,
    "frames": Frames,
}
