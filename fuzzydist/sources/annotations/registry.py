"""Telling whether a location has annotations."""

from fuzzydist.errors import ErrorKind, StorageError
from fuzzydist.options import SourceOptions
from fuzzydist.sources.annotations import scopes
from fuzzydist.sources.annotations.files import Files, files_at, is_image
from fuzzydist.sources.annotations.folder_names import name_of
from fuzzydist.sources.annotations.formats.registry import SUFFIXES, Formats
from fuzzydist.sources.annotations.formats.tables import ROBOFLOW_BOXES, ROBOFLOW_FLAGS, Table
from fuzzydist.sources.annotations.formats.yolo_names import YAML_SUFFIXES
from fuzzydist.sources.annotations.reader import Annotations
from fuzzydist.sources.annotations.sampling import folders_tried
from fuzzydist.sources.annotations.unread import unread_labels

_FILES_TRIED = 5


def find_annotations(location: str, is_file: bool, options: SourceOptions) -> Annotations | None:
    name = name_of(location).lower()
    is_roboflow_table = name in (ROBOFLOW_FLAGS, ROBOFLOW_BOXES) and not options.label_columns
    scope: scopes.FindScope | None = None
    if not is_file or name.endswith(".zip"):
        files = readable_files(location, is_file, options)
        scope = scopes.of_folder if files and _has_annotations(location, files) else None
    elif name.endswith(YAML_SUFFIXES):
        scope = scopes.of_settings
    elif "/ImageSets/" in location and name.endswith(".txt"):
        scope = scopes.of_image_set
    elif name.endswith((".json", ".jsonl", ".xml")) or is_roboflow_table:
        scope = scopes.of_file
    return Annotations(location, is_file, options, scope) if scope else None


def readable_files(location: str, is_file: bool, options: SourceOptions) -> Files | None:
    """Return None for a zip that cannot be opened. Listing it as a container gives the cause."""
    try:
        return files_at(location, is_file, options.encoding)
    except StorageError as error:
        if error.kind == ErrorKind.UNAVAILABLE:
            raise
        return None


def _has_annotations(location: str, files: Files) -> bool:
    """Look at a few files in a few folders. Labels that cannot be read count too, so that the account has them."""
    formats = Formats(files)
    for folder in folders_tried(location, files):
        entries = files.entries(folder)
        may_have_images = any(size is None or is_image(name) for name, size in entries.items())
        for suffix in SUFFIXES:
            names = sorted(name for name, size in entries.items() if size and name.lower().endswith(suffix))
            step = max(len(names) // _FILES_TRIED, 1)
            found = (formats.of(f"{folder}/{name}") for name in names[::step][: 2 * _FILES_TRIED])
            # A table with no images beside or below it is a manifest, which must be named.
            if any(kind and (may_have_images or not isinstance(kind, Table)) for kind in found):
                return True
    return bool(unread_labels(location, files, formats))
