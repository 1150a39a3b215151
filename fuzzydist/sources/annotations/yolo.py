"""YOLO: a text file for each image, with a line for each object that starts with the number of its class."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

from fuzzydist.errors import ErrorKind, FuzzydistError, StorageError
from fuzzydist.sources.annotations.base import (
    Annotations,
    Entries,
    Objects,
    is_folder,
    name_of,
    read_text,
    without_suffix,
)
from fuzzydist.storage.location import first_entries, parent, resolve, storage

log = logging.getLogger(__name__)

YAML_BYTES = 1 << 20
_OBJECT = re.compile(r"(\d{1,9})(?:\.0*)?(?:[\s,]+[-+.\de]+){4,}", re.IGNORECASE | re.ASCII)
_YAML_SUFFIXES = (".yaml", ".yml")
_USUAL_YAML = ("data.yaml", "dataset.yaml", "data.yml", "dataset.yml")
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_LEVELS_UP = 2  # the names may lie this far above a folder, as for dataset/images/train


class Yolo(Annotations):
    """Its location is a `data.yaml`, or a folder that holds images, their label files or both."""

    @classmethod
    def find(cls, location: str, entries: Entries | None) -> Self | None:
        if entries is None:
            return cls(location) if location.lower().endswith(_YAML_SUFFIXES) else None
        labels = [f"{location}/labels"] if {"images", "labels"} <= entries.keys() else []
        labels += [f"{location}/train/labels"] if "train" in entries else []
        if apart := _swapped(f"{location}/", "images", "labels"):
            labels.append(apart[:-1])
        if "/labels/" in f"{location}/" or any(name.endswith(".txt") for name in entries):
            labels.append(location)
        return cls(location) if any(map(_holds_label_files, labels)) else None

    def images(self) -> Iterator[tuple[str, Objects]]:
        if self.location.lower().endswith(_YAML_SUFFIXES):
            settings = _settings(self.location)
            names, images = settings["names"], self._images_of_splits(settings)
        else:
            names, images = self._names_nearby(), self.files_below(self.location)
            if not images and (apart := _swapped(f"{self.location}/", "labels", "images")):
                images = self.files_below(apart[:-1])
        files = _label_files(images)
        found = list(self.read_each(lambda file: _classes(file, names), files))
        # An image without a file has no objects. But a folder without any, such as a test split, is not annotated.
        annotated = {parent(file) for file, classes in zip(files, found, strict=True) if isinstance(classes, set)}
        without_file = 0
        for image, file, classes in zip(images, files, found, strict=True):
            if isinstance(classes, StorageError):
                classes = set() if parent(file) in annotated else None
                without_file += classes is not None
            yield image, classes
        if without_file > len(images) / 2:
            log.warning(
                '%d of the %d images in %s have no label file. As in YOLO, they count as "none of these".',
                *(without_file, len(images), self.location),
            )

    def _images_of_splits(self, settings: dict[str, Any]) -> list[str]:
        here, images = parent(self.location), []
        # `path` often names a folder on another machine, and Roboflow writes a needless ../ before each split.
        roots = [resolve(here, settings["path"]), here] if isinstance(settings.get("path"), str) else [here]
        for split in ("train", "val", "valid", "test"):
            stated = settings.get(split) or []
            for part in stated if isinstance(stated, list) else [stated]:
                if not isinstance(part, str) or part in ("null", "~"):
                    continue
                places = (resolve(root, form) for form in (part, part.removeprefix("../")) for root in roots)
                if found := next(filter(None, map(self._images_at, places)), None):
                    images += found
                else:
                    self.complete = False
                    log.warning("%s names %s as its %s images, but there are none.", self.location, part, split)
        return images

    def _images_at(self, place: str) -> list[str]:
        """A split is a folder, or a text file that lists images."""
        if place.endswith(".txt") and storage(place).stat(place):
            return [resolve(parent(place), line.strip()) for line in read_text(place).splitlines() if line.strip()]
        return self.files_below(place)

    def _names_nearby(self) -> dict[int, str] | None:
        folders = [self.location]
        while len(folders) <= _LEVELS_UP and parent(folders[-1]) != "s3:/":
            folders.append(parent(folders[-1]))
        labels = (_swapped(f"{self.location}/", "images", "labels") or f"{self.location}/labels/")[:-1]
        for folder in (self.location, labels, *folders[1:]):
            with suppress(StorageError):  # the folders above may be closed to the user
                if names := _names_in_folder(folder):
                    return names
        log.warning("No data.yaml or classes.txt names the classes of %s, so they are numbers.", self.location)
        return None


def _swapped(path: str, old: str, new: str) -> str | None:
    """Return a path with its last folder of one name replaced by another, or None if it has no such folder."""
    before, found, after = path.rpartition(f"/{old}/")
    return f"{before}/{new}/{after}" if found else None


def _label_files(images: list[str]) -> list[str]:
    """An image's file lies in `labels` where the image lies in `images`, or else beside the image."""
    apart = {folder: _swapped(f"{folder}/", "images", "labels") for folder in set(map(parent, images))}
    homes = {folder: other if other and is_folder(other[:-1]) else f"{folder}/" for folder, other in apart.items()}
    return [f"{homes[parent(image)]}{without_suffix(name_of(image))}.txt" for image in images]


def _holds_label_files(folder: str, levels: int = 1) -> bool:
    """Captions and transcriptions are text files too, so a few are read."""
    with suppress(FuzzydistError):
        entries = first_entries(folder)
        texts = [name for name, file in entries.items() if file and file.size and name.endswith(".txt")]
        for name in [name for name in texts if name not in _NAME_LISTS and name[0] != "."][:3]:
            head = storage(folder).read_range(f"{folder}/{name}", 0, 1 << 16).decode("utf-8-sig", "replace")
            if _OBJECT.fullmatch(head.strip().partition("\n")[0].strip()):
                return True
        inner = [name for name, file in entries.items() if file is None][:4] if levels and not texts else []
        return any(_holds_label_files(f"{folder}/{name}", levels - 1) for name in inner)
    return False


def _classes(file: str, names: dict[int, str] | None) -> set[str] | StorageError:
    """Return the classes in a label file, or the error that says that there is no such file."""
    try:
        lines = read_text(file).splitlines()
    except StorageError as error:
        if error.kind == ErrorKind.MISSING:
            return error
        raise
    classes = set()
    for line, content in enumerate(map(str.strip, lines), 1):
        if not content:
            continue
        if not (found := _OBJECT.fullmatch(content)):
            raise FuzzydistError(f"{file}, line {line}: expected the number of a class and a box. Correct it.")
        if names is not None and not names.get(int(found[1]), "").strip():
            raise FuzzydistError(f"{file}, line {line}: the class {found[1]} has no name. Add it to the names.")
        classes.add(found[1] if names is None else names[int(found[1])])
    return classes


def _names_in_folder(folder: str) -> dict[int, str] | None:
    others = sorted(name for name in first_entries(folder) if name.endswith(_YAML_SUFFIXES))[:8]
    for name in dict.fromkeys([*_USUAL_YAML, *_NAME_LISTS, *others]):
        if not storage(folder).stat(file := f"{folder}/{name}"):
            continue
        if name in _NAME_LISTS:
            return {number: line for number, line in enumerate(read_text(file).splitlines()) if line.strip()}
        try:
            return dict(_settings(file)["names"])
        except FuzzydistError:
            if name in _USUAL_YAML:  # any other may be a file of another kind
                raise
    return None


def _settings(file: str) -> dict[str, Any]:
    """Return the keys of a `data.yaml`, with its `names` by number."""
    import yaml

    try:  # with this loader every value is text, as `no` and `007` may be the names of classes
        settings = yaml.load(storage(file).read(file, limit=YAML_BYTES), yaml.BaseLoader)
    except RecursionError:
        raise FuzzydistError(f"{file} is nested too deeply. Name another file.") from None
    except yaml.YAMLError as error:
        raise FuzzydistError(f"{file} is not valid YAML ({' '.join(str(error).split())[:200]}). Correct it.") from error
    names = settings.get("names") if isinstance(settings, dict) else None
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not (isinstance(names, dict) and all(key.isdecimal() and isinstance(name, str) for key, name in names.items())):
        raise FuzzydistError(f"{file} is not YOLO's data.yaml, as it has no list of `names`. Name another file.")
    return {**settings, "names": {int(number): name for number, name in names.items()}}
