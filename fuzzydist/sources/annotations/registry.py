"""Telling which format of annotations a location has."""

from fuzzydist.sources.annotations.base import Annotations
from fuzzydist.sources.annotations.coco import Coco
from fuzzydist.sources.annotations.voc import Voc
from fuzzydist.sources.annotations.yolo import Yolo
from fuzzydist.storage.location import first_entries


def find_annotations(location: str, is_file: bool) -> Annotations | None:
    entries = None if is_file else first_entries(location)
    return next(filter(None, (kind.find(location, entries) for kind in (Coco, Voc, Yolo))), None)
