from trainmake.datasets.boxes.settings import AnnotatedPhotos
from trainmake.datasets.files import DatasetFiles
from trainmake.tables.index import Contents


class Voc(AnnotatedPhotos):
    list_suffixes = (".txt",)

    def index(self, files: DatasetFiles) -> Contents:
        from trainmake.datasets.voc import reader

        return reader.index(files, self)
