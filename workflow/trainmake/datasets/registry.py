"""The dataset kinds by name."""

from trainmake.datasets.arrays.settings import Arrays
from trainmake.datasets.base import Dataset
from trainmake.datasets.coco.settings import Coco
from trainmake.datasets.dloc.settings import DLocMaps
from trainmake.datasets.folders.settings import ImageFolder
from trainmake.datasets.frames.settings import Frames
from trainmake.datasets.labelme.settings import LabelMe
from trainmake.datasets.voc.settings import Voc
from trainmake.datasets.yolo.settings import Yolo

DATASETS: dict[str, type[Dataset]] = {
    "images": ImageFolder,
    "coco": Coco,
    "voc": Voc,
    "yolo": Yolo,
    "labelme": LabelMe,
    "arrays": Arrays,
    "dloc": DLocMaps,
    "frames": Frames,
}
