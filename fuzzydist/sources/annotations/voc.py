"""Pascal VOC: an XML file for each image. As in VOC's own evaluation, a `difficult` object does not count."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Self
from xml.etree import ElementTree

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.annotations.base import (
    FILE_BYTES,
    Annotations,
    Entries,
    Objects,
    name_of,
    read_text,
    without_suffix,
)
from fuzzydist.sources.source import IMAGE_SUFFIXES
from fuzzydist.storage.location import accent_spellings, first_entries, parent, storage

_XML_FOLDERS = ("Annotations", "annotations", "labels", "xml", "xmls")
_IMAGE_FOLDERS = ("JPEGImages", "images", "Images", "data", "img")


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
        inner = (f"{location}/{name}" for name in _XML_FOLDERS if name in entries)
        folder = location if _holds_xml(location, entries) else next(filter(_holds_xml, inner), None)
        return cls(location, folder) if folder else None

    def images(self) -> Iterator[tuple[str, Objects]]:
        if self._folder:
            files = self.files_below(self._folder, (".xml",))
        elif self.location.endswith(".txt"):
            root = self.location.rpartition("/ImageSets/")[0]
            names = [line.split()[0] for line in read_text(self.location).splitlines() if line.strip()]
            files = [f"{root}/Annotations/{name}.xml" for name in names]
        else:
            files = [self.location]
        images_in = cache(_images_by_stem)

        def image_of(file: str, stated_name: str) -> str | None:
            """A file's own name counts first, because the name inside it is often that of an image since renamed."""
            stems = accent_spellings(without_suffix(name_of(file))), [stated_name.rpartition(".")[0] or stated_name]
            places = ((folder, stem) for each in stems for folder in self._image_folders(file) for stem in each)
            return next(filter(None, (images_in(folder).get(stem) for folder, stem in places)), None)

        for file, found in zip(files, self.read_each(_read, files), strict=True):
            stated_name, classes = found or ("", None)
            if image := image_of(file, stated_name):
                yield image, classes
            elif found:  # it gets a row that says that it is missing
                yield f"{parent(file)}/{stated_name or without_suffix(name_of(file)) + '.jpg'}", classes

    def _image_folders(self, file: str) -> Iterator[str]:
        here = parent(file)
        yield here
        top = self._folder or here
        for name in _IMAGE_FOLDERS if parent(top) != "s3:/" else ():
            yield f"{parent(top)}/{name}{here[len(top) :]}"
        if parent(here) != "s3:/":
            yield parent(here)


def _holds_xml(folder: str, entries: Entries | None = None) -> bool:
    names = [name for name in entries or first_entries(folder) if name.lower().endswith(".xml") and name[0] != "."]
    return any(map(partial(_is_annotation, folder), names[:3]))


def _is_annotation(folder: str, name: str) -> bool:
    with suppress(FuzzydistError):
        return bool(_read(f"{folder}/{name}"))
    return False


def _images_by_stem(folder: str) -> dict[str, str]:
    entries = storage(folder).children(folder)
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
    classes = {each.findtext("name", "") for each in counted}
    return name_of(
        root.findtext("filename", "").strip().replace("\\", "/")
    ), classes if counted or not objects else None
