"""The formats of annotations, and telling which of them a file has."""

from fuzzydist.errors import ErrorKind, StorageError
from fuzzydist.sources.annotations.files import Files
from fuzzydist.sources.annotations.formats.base import Format
from fuzzydist.sources.annotations.formats.coco import Coco
from fuzzydist.sources.annotations.formats.createml import CreateMl
from fuzzydist.sources.annotations.formats.cvat import Cvat
from fuzzydist.sources.annotations.formats.labelme import LabelMe
from fuzzydist.sources.annotations.formats.tables import Table
from fuzzydist.sources.annotations.formats.voc import Voc
from fuzzydist.sources.annotations.formats.yolo import Yolo

# Where an image is annotated in several formats, the first counts.
FORMATS: list[type[Format]] = [Voc, Coco, Cvat, CreateMl, LabelMe, Yolo, Table]
SUFFIXES = tuple({suffix.lstrip("/") for kind in FORMATS for suffix in kind.suffixes})


class Formats:
    def __init__(self, files: Files) -> None:
        self.yolo = Yolo(files)
        self.every = {kind: self.yolo if kind is Yolo else kind(files) for kind in FORMATS}

    def of(self, file: str) -> Format | None:
        try:
            found = (each for each in self.every.values() if file.lower().endswith(each.suffixes))
            return next((each for each in found if each.recognises(file)), None)
        except StorageError as error:
            if error.kind == ErrorKind.UNAVAILABLE:
                raise
            return None
