from trainmake.datasets.boxes.settings import AnnotatedPhotos
from trainmake.datasets.files import DatasetFiles
from trainmake.tables.index import Contents


class Yolo(AnnotatedPhotos):
    list_suffixes = (".yaml", ".yml", "test.txt")

    def index(self, files: DatasetFiles) -> Contents:
        from trainmake.datasets.yolo import reader

        return reader.index(files, self)
