"""The interface of an annotation format. Only the classes of an image's objects are read, and not their boxes."""

import logging
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Self, TypeVar

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.annotations.folder_names import split_kind
from fuzzydist.sources.source import IMAGE_SUFFIXES
from fuzzydist.storage.base import File, is_hidden
from fuzzydist.storage.location import first_entries, is_s3, parent, storage
from fuzzydist.storage.threads import map_ahead

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger(__name__)

FILE_BYTES = 16 << 20  # the limit for one image's annotations, and for a list of class names
Entries = Mapping[str, File | None]  # some entries of a folder by name, with None for a subfolder
Objects = set[str] | None  # the classes of an image's objects; None if it has not been annotated


class Annotations(ABC):
    masks: tuple[str, ...] = ()  # the folders beside the images that hold their masks

    def __init__(self, location: str) -> None:
        self.location = location
        self.complete = True  # False if some of the images could not be listed
        self._problems: list[str] = []

    @classmethod
    @abstractmethod
    def find(cls, location: str, entries: Entries | None) -> Self | None:
        """Return the annotations at a file, or at a folder with these `entries`, if they are of this format."""

    @abstractmethod
    def images(self) -> Iterator[tuple[str, Objects]]:
        """Yield the location of each image, with its objects' classes."""

    def read(self) -> dict[str, Objects]:
        found: dict[str, Objects] = {}
        self._problems, self.complete = [], True
        for uri, objects in self.images():
            classes = None if objects is None else {unicodedata.normalize("NFC", name.strip()) for name in objects}
            earlier = found.get(uri)
            found[uri] = classes if earlier is None else earlier | (classes or set())
        if self._problems:
            log.warning(
                "%d annotation files in %s cannot be used, and give no labels. The first is %s",
                *(len(self._problems), self.location, min(self._problems)),
            )
        return found

    def read_each(self, read: Callable[[T], R], items: Iterable[T]) -> Iterator[R | None]:
        """Call `read` for each of many small files. One that fails gives None, and is reported in the end."""

        def attempt(item: T) -> R | None:
            try:
                return read(item)
            except FuzzydistError as error:
                self._problems.append(str(error))
                return None

        return map_ahead(attempt, items, 32) if is_s3(self.location) else map(attempt, items)

    def files_below(self, folder: str, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[str]:
        batches = list(storage(folder).walk(folder, suffixes)) if is_folder(folder) else []
        self.complete &= not any(batch.unreadable_folders or batch.broken_links for batch in batches)
        return sorted(uri for batch in batches for uri in batch.uris)


def is_folder(uri: str) -> bool:
    """An empty folder counts as none, as on S3."""
    return next(storage(uri).children(uri), None) is not None


def with_parents(folder: str, levels: int) -> list[str]:
    """Return a folder and up to `levels` above it, but none above a bucket."""
    folders = [folder]
    while len(folders) <= levels and parent(folders[-1]) not in ("s3:/", folders[-1]):
        folders.append(parent(folders[-1]))
    return folders


def subfolders(entries: Entries) -> list[str]:
    return sorted(name for name, file in entries.items() if file is None and not is_hidden(name))


def has_class_folders(folder: str, entries: Entries) -> bool:
    """Whether images lie in subfolders that are not splits. Those give the labels, whatever lies beside them."""

    def holds_images(name: str) -> bool:
        with suppress(FuzzydistError):
            return any(found.uris for found in storage(folder).walk(f"{folder}/{name}", IMAGE_SUFFIXES))
        return False

    return any(map(holds_images, [name for name in subfolders(entries) if not split_kind(name)][:8]))


def annotation_files(folder: str, suffix: str, levels: int = 1) -> Iterator[str]:
    """Yield a few files that have this suffix and are not empty, from a folder and from its first subfolders."""
    with suppress(FuzzydistError):
        entries = first_entries(folder)
        names = (name for name, file in entries.items() if file and file.size and not is_hidden(name))
        yield from [f"{folder}/{name}" for name in sorted(names) if name.lower().endswith(suffix)][:5]
        for name in subfolders(entries)[:4] if levels else ():
            yield from annotation_files(f"{folder}/{name}", suffix, levels - 1)


def read_text(uri: str) -> str:
    try:
        return storage(uri).read(uri, limit=FILE_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FuzzydistError(f"{uri} is not UTF-8 text. Save it as UTF-8.") from error


def name_of(uri: str) -> str:
    return uri.rpartition("/")[2]


def without_suffix(uri: str) -> str:
    return uri.rpartition(".")[0]
