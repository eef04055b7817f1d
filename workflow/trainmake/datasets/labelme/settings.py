from trainmake.datasets.boxes.settings import AnnotatedPhotos
from trainmake.datasets.files import DatasetFiles
from trainmake.tables.index import Contents


class LabelMe(AnnotatedPhotos):
    def index(self, files: DatasetFiles) -> Contents:
        from trainmake.datasets.labelme import reader

        return reader.index(files, self)
