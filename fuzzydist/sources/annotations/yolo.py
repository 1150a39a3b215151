"""YOLO: a text file for each image, with a line for each object that starts with the number of its class."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self
from unicodedata import normalize

from fuzzydist.errors import FuzzydistError, StorageError
from fuzzydist.sources.annotations.base import (
    Annotations,
    Entries,
    Objects,
    annotation_files,
    has_class_folders,
    is_folder,
    name_of,
    read_text,
    with_parents,
    without_suffix,
)
from fuzzydist.sources.source import IMAGE_SUFFIXES
from fuzzydist.storage.location import first_entries, is_s3, parent, resolve, spelling_that_exists, storage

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
        # The top of a data set has labels/ or train/labels/.
        inner = [f"{location}/{name}" for name in ("labels", "Labels", "train/labels") if name.split("/")[0] in entries]
        if any(map(_holds_label_files, inner)) and not entries.keys().isdisjoint(("images", "Images", "train")):
            return cls(location)
        # Any other folder has its text files in a twin below labels/, or has them itself.
        has_texts = _swapped(location, "labels", "images") or any(name.endswith(".txt") for name in entries)
        folders = filter(None, [_swapped(location, "images", "labels"), location if has_texts else None])
        is_annotated = any(map(_holds_label_files, folders)) and not has_class_folders(location, entries)
        return cls(location) if is_annotated else None

    def images(self) -> Iterator[tuple[str, Objects]]:
        if self.location.lower().endswith(_YAML_SUFFIXES):
            settings = _settings(self.location)
            names, images = settings["names"], self._images_of_splits(settings)
        else:
            names, images = self._names_nearby(), self.files_below(self.location)
            if not images and (twin := _swapped(self.location, "labels", "images")):
                images = self.files_below(twin)
        files = self._label_files(images)
        present = list(filter(None, files))
        classes = dict(zip(present, self.read_each(lambda file: _classes(file, names), present), strict=True))
        # An image without a file has no objects. But a folder without any, such as a test split, is not annotated.
        annotated = {parent(image) for image, file in zip(images, files, strict=True) if file}
        without_file = 0
        for image, file in zip(images, files, strict=True):
            without_file += file is None and parent(image) in annotated
            yield image, classes[file] if file else set() if parent(image) in annotated else None
        if without_file > len(images) / 2:
            log.warning(
                '%d of the %d images in %s have no label file. As in YOLO, they count as "none of these".',
                *(without_file, len(images), self.location),
            )

    def _label_files(self, images: list[str]) -> list[str | None]:
        """An image's file lies in `labels` where the image lies in `images`, or else beside the image."""
        by_image: dict[str, str] = {}  # by the image's path without its suffix, with composed accents
        for folder in set(map(parent, images)):
            twin = _swapped(folder, "images", "labels")
            home = twin if twin and is_folder(twin) else folder
            for name, file in storage(home).children(home):
                if file and name.lower().endswith(".txt"):
                    by_image[normalize("NFC", f"{folder}/{without_suffix(name)}")] = f"{home}/{name}"
        return [by_image.get(normalize("NFC", without_suffix(image))) for image in images]

    def _images_of_splits(self, settings: dict[str, Any]) -> list[str]:
        here, images = parent(self.location), []
        # `path` often names another copy, and Roboflow writes a needless ../ before each split. So they come last.
        roots = [here, resolve(here, settings["path"])] if isinstance(settings.get("path"), str) else [here]
        for split in ("train", "val", "valid", "test"):
            stated = settings.get(split) or []
            for part in stated if isinstance(stated, list) else [stated]:
                if not isinstance(part, str) or part in ("null", "~"):
                    continue
                places = [resolve(root, form) for form in (part.removeprefix("../"), part) for root in roots]
                if is_s3(here) and not is_s3(part):  # ../ must not lead into another bucket
                    places = [place for place in places if place.split("/")[:3] == here.split("/")[:3]]
                if found := next(filter(None, map(self._images_at, places)), None):
                    images += found
                else:
                    self.complete = False
                    log.warning("%s names %s as its %s images, but there are none.", self.location, part, split)
        return images

    def _images_at(self, place: str) -> list[str]:
        """A split is a folder, or a text file that lists images. CVAT's lists have a needless data/ before each."""
        if not (place.endswith(".txt") and storage(place).stat(place)):
            return self.files_below(place)
        paths = [line.strip() for line in read_text(place).splitlines() if line.strip()]
        if not is_folder(f"{parent(place)}/data"):
            paths = [path.removeprefix("data/") for path in paths]
        return [resolve(parent(place), path) for path in paths]

    def _names_nearby(self) -> dict[int, str] | None:
        labels = _swapped(self.location, "images", "labels") or f"{self.location}/labels"
        for folder in (self.location, labels, *with_parents(self.location, _LEVELS_UP)[1:]):
            with suppress(StorageError):  # the folders above may be closed to the user
                if names := _names_in_folder(folder):
                    return names
        log.warning("No data.yaml or classes.txt names the classes of %s, so they are numbers.", self.location)
        return None


def _swapped(folder: str, old: str, new: str) -> str | None:
    """Return a folder's path with the last name `old` in it replaced by `new`, or None if it has no such name."""
    names, replacements = folder.split("/"), {old: new, old.title(): new.title()}
    first = 3 if is_s3(folder) else 0  # a bucket is no folder
    at = next((at for at in reversed(range(first, len(names))) if names[at] in replacements), None)
    return None if at is None else "/".join([*names[:at], replacements[names[at]], *names[at + 1 :]])


def _holds_label_files(folder: str) -> bool:
    """Captions and logs are text files too. A label file starts with an object, and is named after an image."""
    return any(_starts_with_object(file) and _has_image(file) for file in annotation_files(folder, ".txt"))


def _starts_with_object(file: str) -> bool:
    with suppress(StorageError):
        head = storage(file).read_range(file, 0, 1 << 16).decode("utf-8-sig", "replace")
        return bool(_OBJECT.fullmatch(head.strip().partition("\n")[0].strip()))
    return False


def _has_image(file: str) -> bool:
    folders = filter(None, (_swapped(parent(file), "labels", "images"), parent(file)))
    stems = [f"{folder}/{without_suffix(name_of(file))}" for folder in folders]
    suffixes = [*IMAGE_SUFFIXES, *map(str.upper, IMAGE_SUFFIXES)]
    return any(spelling_that_exists(stem + suffix) for suffix in suffixes for stem in stems)


def _classes(file: str, names: dict[int, str] | None) -> set[str]:
    classes = set()
    for line, content in enumerate(map(str.strip, read_text(file).splitlines()), 1):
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
