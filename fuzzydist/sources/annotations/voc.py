"""Pascal VOC: an XML file for each image. As in VOC's own evaluation, a `difficult` object does not count."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Self
from xml.etree import ElementTree

from fuzzydist.errors import ErrorKind, FuzzydistError, StorageError
from fuzzydist.sources.annotations.base import (
    FILE_BYTES,
    Annotations,
    Entries,
    Objects,
    annotation_files,
    has_class_folders,
    name_of,
    read_text,
    with_parents,
    without_suffix,
)
from fuzzydist.sources.source import IMAGE_SUFFIXES
from fuzzydist.storage.location import accent_spellings, parent, storage

_XML_FOLDERS = ("Annotations", "annotations", "labels", "xml", "xmls")
_IMAGE_FOLDERS = ("JPEGImages", "images", "Images", "data", "img")
_LEVELS_UP = 2  # as from annotations/train to images/train


class Voc(Annotations):
    """Its location is a folder of XML files, the folder above that, one such file, or a list in `ImageSets`."""

    masks = ("SegmentationClass", "SegmentationObject", "SegmentationClassAug")

    def __init__(self, location: str, folder: str | None = None) -> None:
        """`folder` holds the XML files, unless the location is a file."""
        super().__init__(location)
        self._folder = folder

    @classmethod
    def find(cls, location: str, entries: Entries | None) -> Self | None:
        if entries is None:
            is_list = "/ImageSets/" in location and location.endswith(".txt")
            return cls(location) if is_list or location.lower().endswith(".xml") else None
        has_images = any(name in _IMAGE_FOLDERS or name.lower().endswith(IMAGE_SUFFIXES) for name in entries)
        inner = [f"{location}/{name}" for name in _XML_FOLDERS if name in entries and has_images]
        is_candidate = name_of(location) in _XML_FOLDERS or any(name.lower().endswith(".xml") for name in entries)
        folder = next(filter(_holds_annotations, [*inner, location] if is_candidate else inner), None)
        # Beside a folder of annotations, one such as JPEGImages is no class.
        is_layout = folder in inner and not entries.keys().isdisjoint(_IMAGE_FOLDERS)
        return cls(location, folder) if folder and (is_layout or not has_class_folders(location, entries)) else None

    def images(self) -> Iterator[tuple[str, Objects]]:
        if self._folder:
            files = self.files_below(self._folder, (".xml",))
        elif self.location.endswith(".txt"):
            root, lines = self.location.rpartition("/ImageSets/")[0], read_text(self.location).splitlines()
            names = (re.sub(r"\s+(-1|0|1)$", "", line.strip()) for line in lines)  # a class's list adds a flag
            files = [f"{root}/Annotations/{name}.xml" for name in names if name]
        else:
            files = [self.location]
        images_in = cache(_images_by_stem)

        def image_named(stem: str, file: str) -> str | None:
            places = itertools.product(_image_folders(parent(file)), accent_spellings(stem))
            return next(filter(None, (images_in(folder).get(spelling) for folder, spelling in places)), None)

        # A file's own name counts first, because the name inside it is often that of an image since renamed.
        own_images = [image_named(without_suffix(name_of(file)), file) for file in files]
        taken = {None, *own_images}
        for file, image, found in zip(files, own_images, self.read_each(_read, files), strict=True):
            stated_name, classes = found or ("", None)
            stated = None if image else image_named(without_suffix(stated_name) or stated_name, file)
            if image or stated not in taken:
                yield image or str(stated), classes
            elif found:  # it gets a row that says that it is missing
                yield f"{without_suffix(file)}.jpg", classes


@lru_cache(maxsize=256)
def _image_folders(folder: str) -> list[str]:
    """Return where the images of a folder of XML files may be: in it, in a twin such as `images`, or above it."""
    above = with_parents(folder, _LEVELS_UP)
    twins = [
        f"{top}/{name}{inner}"
        for below, top in itertools.pairwise(above)
        for inner in (folder[len(below) :], "")
        for name in _IMAGE_FOLDERS
    ]
    return list(dict.fromkeys([folder, *twins, *above[1:2]]))


def _holds_annotations(folder: str) -> bool:
    for file in annotation_files(folder, ".xml"):
        with suppress(FuzzydistError):
            return bool(_read(file))
    return False


def _images_by_stem(folder: str) -> dict[str, str]:
    try:
        entries = list(storage(folder).children(folder))
    except StorageError as error:
        if error.kind != ErrorKind.DENIED:  # a folder that is only a guess may be closed to the user
            raise
        return {}
    names = sorted((name for name, file in entries if file and name.lower().endswith(IMAGE_SUFFIXES)), reverse=True)
    return {without_suffix(name): f"{folder}/{name}" for name in names}  # of a .jpg and a .png, the .jpg is kept


def _read(file: str) -> tuple[str, Objects]:
    """Return the name of the image's file, and its classes. They are None if all its objects are difficult."""
    try:
        root = ElementTree.fromstring(storage(file).read(file, limit=FILE_BYTES).strip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise FuzzydistError(f"{file} is not valid XML ({error}). Correct it.") from error
    objects = root.findall("object")
    if root.tag != "annotation" or not all(each.findtext("name", "").strip() for each in objects):
        raise FuzzydistError(f"{file} is no <annotation> in which each <object> has a <name>. Correct it.")
    counted = [each for each in objects if each.findtext("difficult", "").strip().lower() not in ("1", "true")]
    image_name = name_of(root.findtext("filename", "").strip().replace("\\", "/"))
    if objects and not counted:
        return image_name, None
    return image_name, {each.findtext("name", "") for each in counted}
