"""Files that are in none of the formats, and yet seem to hold labels. Beside those, folders may be only batches."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any

from fuzzydist.errors import ErrorKind, FuzzydistError, StorageError
from fuzzydist.sources.annotations.class_folders import are_one_to_one, first_folder, has_split_folders, top_of
from fuzzydist.sources.annotations.files import FILE_BYTES, Files, is_image
from fuzzydist.sources.annotations.folder_names import (
    holds_labels,
    label_twins,
    name_of,
    place_of,
    split_kind,
    twins,
    without_suffix,
)
from fuzzydist.sources.annotations.formats.registry import Formats
from fuzzydist.sources.annotations.formats.tables import OUR_COLUMNS
from fuzzydist.sources.annotations.matching import loose_stem
from fuzzydist.sources.annotations.sampling import folders_tried
from fuzzydist.sources.sheets import fold, sheet_in, text
from fuzzydist.sources.tabular.column_names import names_labels, names_no_labels
from fuzzydist.storage.location import parent

_USUAL_NAME = re.compile(r"(labels|metadata|_?annotations)\..*|_?classes\.txt", re.IGNORECASE)
_TABLES = (".csv", ".tsv", ".json", ".jsonl")
_OF_IMAGES = re.compile("id|im(a?g)|file|name|photo", re.IGNORECASE)
_ORIENTED = "labelTxt"  # the folder of oriented boxes
_FILES_TRIED, _ROWS_TRIED, _LEVELS = 5, 50_000, 8
Row = dict[str, str]


def unread_labels(location: str, files: Files, formats: Formats) -> list[str]:
    """Return the files that put in doubt whether the folders are classes. Only a few folders are looked at."""
    folders = [folder for folder in folders_tried(location, files) if f"{folder}/".startswith(f"{location}/")]
    found = [file for folder in folders for file in _candidates(folder, files) if not formats.of(file)]
    if not found or has_split_folders(top := top_of(location, files), files):
        return []
    images = [f"{folder}/{name}" for folder in folders for name in files.entries(folder) if is_image(name)]
    known = FolderLabels(top, images, files)
    if len(known.folders) < 2 and not any(map(split_kind, known.folders)):
        return []
    return [file for file in found if name_of(parent(file)) == _ORIENTED or known.are_doubted_by(file)]


def unread_namesakes(images: Collection[str], files: Files, formats: Formats) -> list[str]:
    """Return the files that have the name of one of the images, and lie where its YOLO file would, or near there."""
    stems = defaultdict[str, set[str]](set)
    for image in images:
        stems[parent(image)].add(loose_stem(image))
    found = []
    for folder, wanted in stems.items():
        beside = [f"{folder}/{name}" for name in files.entries(folder) if not is_image(name)]
        found += [file for file in _named(beside, wanted, files) if _is_label_file(file, formats)]
        for top in {_labels_top(twin) for twin in label_twins(folder)}:
            for other in _folders_below(top, files):
                # A folder with images of its own belongs to another split.
                is_own = place_of(other) == place_of(folder)
                if is_own or not any(map(files.entries, twins(other, holds_labels, ("images", "Images")))):
                    found += _named((f"{other}/{name}" for name in files.entries(other)), wanted, files)
        for other in twins(folder, "images".__eq__, [_ORIENTED]):
            found += _named((f"{other}/{name}" for name in files.entries(other)), wanted, files)
    return sorted(set(found))


def _is_label_file(file: str, formats: Formats) -> bool:
    return bool(formats.of(file) if "." in name_of(file) else formats.yolo.recognises(file))


def _named(uris: Iterable[str], stems: set[str], files: Files) -> list[str]:
    return [
        uri
        for uri in uris
        if not stems.isdisjoint((loose_stem(uri), loose_stem(without_suffix(name_of(uri)))))
        and not is_image(uri)
        and files.entries(parent(uri))[name_of(uri)]
    ]


def _labels_top(folder: str) -> str:
    return re.sub(r"(.*/[Ll]abels)/.*", r"\1", folder)


def _folders_below(top: str, files: Files, levels: int = 3) -> Iterator[str]:
    yield top
    for name, size in files.entries(top).items() if levels else ():
        if size is None:
            yield from _folders_below(f"{top}/{name}", files, levels - 1)


def _candidates(folder: str, files: Files) -> list[str]:
    entries = files.entries(folder)
    suffixes = (".txt",) if name_of(folder) == _ORIENTED else _TABLES
    names = [
        name
        for name, size in entries.items()
        if size and not is_image(name) and (_USUAL_NAME.fullmatch(name) or name.lower().endswith(suffixes))
    ]
    stems = {loose_stem(name) for name in entries if is_image(name)} if names else set()
    names = [name for name in names if loose_stem(without_suffix(name)) not in stems]  # that is one image's sidecar
    names.sort(key=lambda name: (not _USUAL_NAME.fullmatch(name), name))
    return [f"{folder}/{name}" for name in names[:_FILES_TRIED]]


class FolderLabels:
    """The labels that some images get from their folders."""

    def __init__(self, top: str, images: Iterable[str], files: Files) -> None:
        self._top, self._files = top, files
        self._by_stem = defaultdict[str, set[str]](set)
        for image in images:
            if folder := first_folder(top, image):
                self._by_stem[loose_stem(image)].add(folder)
        self.folders = set[str]().union(*self._by_stem.values())

    def are_doubted_by(self, file: str, *, if_unknown: bool | None = None) -> bool:
        """`if_unknown` is the answer for a file that names none of the images. By default its name decides."""
        try:
            rows = list(islice(_rows(file, self._files), _ROWS_TRIED))
        except (FuzzydistError, ValueError, RecursionError) as error:
            if isinstance(error, StorageError) and error.kind == ErrorKind.UNAVAILABLE:
                raise
            return bool(if_unknown or _USUAL_NAME.fullmatch(name_of(file)))
        columns = list(dict.fromkeys(name for row in rows[:100] for name in row))[:200]
        if not OUR_COLUMNS.isdisjoint(map(fold, columns)):
            return bool(if_unknown)
        by_column = {name: self._named_in(name, rows, file) for name in columns}
        paths = max(by_column, key=lambda name: len(by_column[name]), default="")
        if len(named := by_column.get(paths, [])) < 2:
            return self._lists_other_classes(file, rows, columns) if if_unknown is None else if_unknown
        pairs = {name: [(folder, row[name]) for folder, row in named if row.get(name)] for name in columns}
        del pairs[paths]
        if labels := [name for name in pairs if names_labels(name) and not _is_no_class(pairs[name])]:
            return not any(_agree(pairs[name]) for name in labels)
        others = [each for name, each in pairs.items() if not (names_no_labels(name) or _is_no_class(each))]
        return not any(map(_agree, others)) and any(map(_may_be_classes, others))

    def _named_in(self, column: str, rows: list[Row], file: str) -> list[tuple[str, Row]]:
        """Return each row whose cell names an image, with that image's folder."""
        takes_numbers = bool(_OF_IMAGES.search(column)) and not names_labels(column)
        found, own = [], first_folder(self._top, file)
        for row in rows:
            if not (cell := row.get(column)) or (cell.isdecimal() and not takes_numbers):
                continue
            folders = self._by_stem.get(loose_stem(cell), set())
            stated = re.split(r"[/\\]", cell)[:-1]
            if len(folders) > 1:
                folders = folders & {own, *stated}
            elif stated and not folders & set(stated) and self._files.entries(f"{self._top}/{stated[-1]}"):
                continue  # it is a namesake in a folder that has not been looked at
            if len(folders) == 1:
                found.append((min(folders), row))
        return found

    def _lists_other_classes(self, file: str, rows: list[Row], columns: list[str]) -> bool:
        """Whether a file with a usual name has several classes, and the folders are not among them."""
        name = name_of(file).lower()
        if not _USUAL_NAME.fullmatch(name) or (name.startswith("metadata") and not any(map(names_labels, columns))):
            return False
        content = self._files.text(file) if (self._files.size(file) or 0) <= FILE_BYTES else self._files.start(file)
        if name.endswith(".txt") and len(rows) < 2:
            return False
        words = _spaced(content)
        return not all(folder.isdecimal() or _spaced(folder) in words for folder in self.folders)


def _spaced(name: str) -> str:
    return re.sub(r"[\W_]+", " ", f" {fold(name)} ")


def _is_no_class(pairs: list[tuple[str, str]]) -> bool:
    values = {value for _, value in pairs}
    return len(values) < 2 or all(map(split_kind, values))


def _agree(pairs: list[tuple[str, str]]) -> bool:
    return are_one_to_one(pairs) and (len(set(pairs)) < len(pairs) or all(fold(a) == fold(b) for a, b in pairs))


def _may_be_classes(pairs: list[tuple[str, str]]) -> bool:
    """Whether the values repeat as classes do, are no measurements, and divide a folder."""
    values = {value for _, value in pairs}
    are_fractions = any(re.fullmatch(r"-?\d*\.\d*[1-9]\d*", value) for value in values)
    return len(values) <= len(pairs) / 2 and not are_fractions and len(set(pairs)) > len(dict(pairs))


def _rows(file: str, files: Files) -> Iterator[Row]:
    name = file.lower()
    if name.endswith((".csv", ".tsv", ".parquet")):
        with files.open(file) as raw, sheet_in(file, raw, lambda cells: len(cells) > 1, files.encoding) as sheet:
            for _, cells in sheet.rows if sheet else ():
                assert sheet
                yield dict(zip(sheet.header, map(text, cells), strict=False))
    elif name.endswith(".json"):
        yield from map(_flat, _items(json.loads(files.text(file, 4 * FILE_BYTES))))
    elif name.endswith(".jsonl"):
        lines = files.text(file, 4 * FILE_BYTES).split("\n")
        yield from (_flat(json.loads(line)) for line in lines if line.strip())
    elif name.endswith(".txt"):
        for line in filter(str.strip, files.text(file).splitlines()):
            yield dict(zip(("image", "label"), re.split(r"[\s,;]+", line.strip(), maxsplit=1), strict=False))
    else:
        files.text(file)  # a spreadsheet fails here, and counts as a file that cannot be read


def _items(document: Any) -> Iterator[Any]:
    """A document is a list of rows, or has such lists, or maps images to labels, or labels to images."""
    for key, value in document.items() if isinstance(document, dict) else [("", document)]:
        if isinstance(value, list) and not is_image(key):
            for item in value:
                yield item if isinstance(item, dict) else {"image": item, "label" if is_image(text(item)) else "": key}
        else:
            yield {"image": key} | (
                value if isinstance(value, dict) else {"label" if is_image(key) else "value": value}
            )


def _flat(item: Any) -> Row:
    cells = defaultdict[str, set[str]](set)

    def add(name: str, value: Any, levels: int) -> None:
        if not isinstance(value, dict | list):
            cells[name].add(text(value))
        elif levels:
            for key, each in value.items() if isinstance(value, dict) else (("", each) for each in value):
                add(f"{name}.{key}".strip("."), each, levels - 1)

    add("", item, _LEVELS)
    return {name: " ".join(sorted(values)) for name, values in cells.items()}
