"""The annotation files and images of a folder, a `data.yaml`, a list in `ImageSets` or a single file."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from fuzzydist.sources.accounts.account import USED, Account
from fuzzydist.sources.annotations.files import Files, is_image
from fuzzydist.sources.annotations.folder_names import (
    holds_labels,
    label_twins,
    name_of,
    split_kind,
    twins,
    with_parents,
    without_suffix,
)
from fuzzydist.sources.annotations.formats.base import Format
from fuzzydist.sources.annotations.formats.coco import Coco
from fuzzydist.sources.annotations.formats.registry import SUFFIXES, Formats
from fuzzydist.sources.annotations.formats.tables import Table
from fuzzydist.sources.annotations.formats.voc import MASK_FOLDERS, Voc
from fuzzydist.sources.annotations.formats.yolo_names import read_settings
from fuzzydist.sources.annotations.matching import loose_name
from fuzzydist.storage.location import parent

_IMAGE_FOLDERS = ("JPEGImages", "images", "Images", "data", "img")
_NO_SPLITS = (
    "names",
    "classes",
    "nc",
    "path",
    "download",
    "roboflow",
    "kpt_shape",
    "kpt_names",
    "flip_idx",
    "channels",
)
_PATHS_IN_PART = 20
_ELSEWHERE = re.compile(r"[/\\~]|[A-Za-z]:")  # starts a path that may be another machine's


@dataclass
class Scope:
    annotation_files: list[str]
    images: list[str]  # those that the files may be named after
    format: Format | None = None  # that of all the files, if it is known
    listed: dict[str, None] | None = None  # the images that belong to the source, if it lists them
    is_folder: bool = False
    has_own_images: bool = False  # of a folder; if not, they are beside it
    empty_splits: list[str] = field(default_factory=list)


FindScope = Callable[[str, Files, Formats, Account], Scope]


def of_folder(folder: str, files: Files, formats: Formats, account: Account) -> Scope:
    found = files.below(folder, SUFFIXES) + [
        uri for twin in label_twins(folder) for uri in files.below(twin, (".txt",))
    ]
    own = [uri for uri in files.below(folder) if uri[len(folder) + 1 :].partition("/")[0] not in MASK_FOLDERS]
    return Scope(found, own or _images_beside(folder, files), is_folder=True, has_own_images=bool(own))


def of_file(file: str, files: Files, formats: Formats, account: Account) -> Scope:
    kinds: dict[str, type[Format]] = {"json": Coco, "xml": Voc}
    found = formats.of(file) or formats.every[kinds.get(file.lower().rpartition(".")[2], Table)]
    folder = parent(file)
    images = _images_in(folder, files) or _images_beside(folder, files) if found.is_per_image else []
    return Scope([file], images, found)


def of_image_set(file: str, files: Files, formats: Formats, account: Account) -> Scope:
    root, lines = file.rpartition("/ImageSets/")[0], files.text(file).splitlines()
    names = [re.sub(r"\s+(-1|0|1)$", "", line.strip()) for line in lines]  # a class's list adds a flag
    stems = dict.fromkeys(without_suffix(name) if is_image(name) else name for name in names if name)
    found = [files.resolve(f"{root}/Annotations", f"{stem}.xml") for stem in stems]
    spelled = [uri if uri.isascii() else files.spelling(uri) or uri for uri in found]
    images = files.below(f"{root}/Annotations") or _images_beside(f"{root}/Annotations", files)
    return Scope(spelled, images, formats.every[Voc])


def of_settings(file: str, files: Files, formats: Formats, account: Account) -> Scope:
    """Every key of a `data.yaml` that names images is a split."""
    settings, formats.yolo.names.given = read_settings(files, file)
    here, listed, empty = parent(file), dict[str, None](), []
    # `path` often names another copy, and Roboflow writes a needless ../ before each split. So they come last.
    roots = [here, files.resolve(here, settings["path"])] if isinstance(settings.get("path"), str) else [here]
    for key, stated in settings.items():
        for part in () if key in _NO_SPLITS else _parts(stated):
            forms = [re.sub(r"^\.\.[/\\]", "", part), part, *(_tails(part) if _ELSEWHERE.match(part) else ())]
            is_split = split_kind(key) or (_ELSEWHERE.match(part) and "images" in map(str.lower, _names(part)))
            places = (files.resolve(root, form) for form in forms for root in roots)
            is_path = is_split or (re.fullmatch(r"[^\n:]{1,300}", part[2:]) and not part.startswith("/"))
            if is_path and (found := next(filter(None, (_images_at(place, files) for place in places)), None)):
                listed.update(dict.fromkeys(found))
                account.name("splits", USED, [key])
            elif is_split:
                empty.append(f"{key}: {part}")
            else:
                account.name("other keys", "that name no images", [key])
    folders = sorted(set(map(parent, listed)))
    images = {image for folder in folders for image in _images_in(folder, files)}
    by_folder = [_texts_in([folder, *label_twins(folder)], files) for folder in folders]
    texts = {text for each in by_folder for text in each}
    if empty or not all(by_folder):  # the label files may be elsewhere, and the account says so
        texts.update(files.below(here, (".txt",)))
        images.update(files.below(here))
    return Scope(sorted(texts), sorted(images), formats.yolo, listed, empty_splits=empty)


def _parts(stated: Any) -> list[str]:
    """A split is a path, or a list or mapping of paths, such as `{path: images/valid}`."""

    def inside(value: Any) -> list[Any]:
        return list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else [value]

    parts = [part for each in inside(stated) for part in inside(each)[:_PATHS_IN_PART]]
    return [part for part in parts if isinstance(part, str) and part not in ("", "null", "~")]


def _names(path: str) -> list[str]:
    return list(filter(None, re.split(r"[/\\]", path)))


def _tails(path: str) -> list[str]:
    """Return a path without its first name, without its first two, and so on."""
    names = _names(path)
    return ["/".join(names[at:]) for at in range(1, len(names))]


def _images_at(place: str, files: Files) -> list[str]:
    """A split is a folder, or a text file that lists images. Its paths may start with folders that are not here."""
    if not (place.lower().endswith(".txt") and files.size(place) is not None):
        return files.below(place)

    @cache
    def by_name(folder: str) -> dict[str, str]:
        images = _images_in(folder, files)
        return {loose_name(image): image for image in images} | {name_of(image): image for image in images}

    def found(uri: str) -> str | None:
        images = by_name(parent(uri))
        return (
            images.get(name_of(uri)) or images.get(loose_name(uri)) or (None if uri.isascii() else files.spelling(uri))
        )

    def image(path: str) -> str:
        uris = (files.resolve(parent(place), form) for form in (path, *_tails(path)))
        return next(filter(None, map(found, uris)), None) or files.resolve(parent(place), path)

    return [image(line.strip()) for line in files.text(place).splitlines() if is_image(line.strip())]


def _images_in(folder: str, files: Files) -> list[str]:
    return [f"{folder}/{name}" for name in files.names(folder) if is_image(name)]


def _texts_in(folders: list[str], files: Files) -> list[str]:
    return [f"{folder}/{name}" for folder in folders for name in files.names(folder) if name.lower().endswith(".txt")]


def _images_beside(folder: str, files: Files) -> list[str]:
    """Return the images of a folder that has only annotations: in a twin such as `images`, or in the folder above."""
    above = with_parents(folder, 2)[1:]
    places = [
        *twins(folder, holds_labels, _IMAGE_FOLDERS),
        *(f"{top}/{name}" for top in above for name in _IMAGE_FOLDERS),
    ]
    return next(filter(None, map(files.below, places)), None) or _images_in(parent(folder), files)
