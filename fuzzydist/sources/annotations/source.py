"""Data sets as sources: annotated images, and splits of class folders. Either may be in a zip."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

import pyarrow as pa

from fuzzydist.options import SourceOptions
from fuzzydist.sources.accounts.account import USED, Account
from fuzzydist.sources.accounts.members import CLASS_FOLDERS
from fuzzydist.sources.annotations.class_folders import has_split_folders, top_of
from fuzzydist.sources.annotations.files import files_at, subfolders
from fuzzydist.sources.annotations.folder_names import split_kind, with_parents
from fuzzydist.sources.annotations.formats.base import Objects
from fuzzydist.sources.annotations.formats.registry import SUFFIXES
from fuzzydist.sources.annotations.formats.tables import UNLABELED
from fuzzydist.sources.annotations.formats.voc import MASK_FOLDERS
from fuzzydist.sources.annotations.registry import find_annotations, readable_files
from fuzzydist.sources.container import current_file
from fuzzydist.sources.container_registry import container_kinds
from fuzzydist.sources.listing import LISTING, Record, columns_of, table_of
from fuzzydist.sources.member_cache import MemberCache
from fuzzydist.sources.named_files import looked_up
from fuzzydist.sources.passed_over import EXCLUDED
from fuzzydist.sources.patterns import PathFilter
from fuzzydist.sources.source import Source
from fuzzydist.sources.walking import list_folder
from fuzzydist.storage.location import is_a_file, parent


class AnnotatedImages(Source):
    """An image's labels are its objects' classes. A folder also lists its other images, which have no labels."""

    description = "COCO, YOLO or Pascal VOC annotations"
    when_empty = "names no images. Check that they are in the usual folders"

    def __init__(self, location: str, options: SourceOptions, cache: MemberCache | None = None) -> None:
        is_file = is_a_file(location)
        self.is_zip = _is_zip(location, is_file)
        self.is_file = is_file and not self.is_zip
        annotations = find_annotations(location, is_file, options)
        assert annotations
        self.annotations = annotations
        exclude = [*(options.exclude or ()), *(f"/{folder}" for folder in MASK_FOLDERS)]
        super().__init__(location, replace(options, exclude=exclude), cache)

    @classmethod
    def recognises(cls, location: str, is_file: bool, options: SourceOptions, cache: MemberCache) -> bool:
        """With a --label-depth, a folder's subfolders give the labels, whatever else it holds."""
        is_zip = _is_zip(location, is_file)
        if options.label_depth and (is_zip or not is_file):
            return False
        known = cache.known(location, options.encoding) if is_zip else None
        if known and set(SUFFIXES).isdisjoint(known.passed_over):
            return False
        return find_annotations(location, is_file, options) is not None

    def batches(self) -> Iterator[pa.Table]:
        self.start_listing()
        objects = self.annotations.read(account := Account(), may_take_folders=True)
        for batch in () if self.is_file else _listing(self, self.is_zip):
            yield batch if objects is None else _labelled(batch, objects)
        # Garbled names of folders do no harm where those are no classes.
        account.extend(line for line in self.account.lines() if objects is None or line["what"] != CLASS_FOLDERS)
        self.account = account
        self.passed_over -= self.annotations.kinds_read or Counter()
        if objects is None or self.is_zip:
            return
        paths = PathFilter.of(self.options, self._root(objects))
        taken = {uri: found for uri, found in objects.items() if paths.takes(uri)}
        if self.is_file and len(taken) < len(objects):  # a folder's listing has counted them
            self.passed_over[EXCLUDED] += len(objects) - len(taken)
        self.prunes_below, self.complete = "", self.complete and self.annotations.complete
        images = ({"uri": uri} | _label_cells(found) for uri, found in taken.items())
        yield from self.batched(looked_up(images, self.location, refuse_all=self.is_file))

    def _root(self, images: Collection[str]) -> str:
        """Return the nearest folder that holds both the annotations and their images. Patterns start there."""
        folders = with_parents(parent(self.location) if self.is_file else self.location, 3)
        return next((top for top in folders if all(uri.startswith(f"{top}/") for uri in images)), folders[0])


class SplitFolders(Source):
    """The classes are the folders inside `train`, `valid` and `test`."""

    description = "a data set's splits"

    def __init__(self, location: str, options: SourceOptions, cache: MemberCache | None = None) -> None:
        super().__init__(location, replace(options, label_depth=2), cache)

    @classmethod
    def recognises(cls, location: str, is_file: bool, options: SourceOptions, cache: MemberCache) -> bool:
        is_zip = _is_zip(location, is_file)
        if options.label_depth or (is_file and not is_zip):
            return False
        if known := cache.known(location, options.encoding) if is_zip else None:
            first_folders = {
                tuple(key[len(location) + 1 :].split("/")[:-1][:2]) for key in known.listing["uri"].to_pylist()
            }
            if not any(split_kind(name) for names in first_folders for name in names):
                return False
        files = readable_files(location, is_file, options)
        return bool(files and has_split_folders(top_of(location, files), files))

    def batches(self) -> Iterator[pa.Table]:
        self.start_listing()
        is_file, unlabelled = is_a_file(self.location), 0
        for batch in _listing(self, is_file):
            labels = batch["source_labels"].to_pylist()
            labels = [[] if each == [UNLABELED] else each for each in labels]
            unlabelled += labels.count([])
            yield table_of(LISTING, len(batch), columns_of(batch) | {"source_labels": labels})
        files = files_at(self.location, is_file, self.options.encoding)
        self.account.name("splits", USED, subfolders(files.entries(top_of(self.location, files))))
        self.account.count("images", "in no class folder", unlabelled)


def _is_zip(location: str, is_file: bool) -> bool:
    return is_file and location.lower().endswith(".zip")


def _listing(source: Source, is_zip: bool) -> Iterator[pa.Table]:
    if is_zip:
        zips = container_kinds()[".zip"]
        return zips.member_batches(source, parent(source.location), [current_file(source.location)])
    return list_folder(source)


def _labelled(batch: pa.Table, objects: dict[str, Objects]) -> pa.Table:
    """Give listed images their annotations, which are removed from `objects`."""
    cells = [_label_cells(objects.pop(uri, None)) for uri in batch["uri"].to_pylist()]
    labels = {name: [row[name] for row in cells] for name in _label_cells(None)}
    return table_of(LISTING, len(batch), columns_of(batch) | labels)


def _label_cells(objects: Objects) -> Record:
    return {"source_labels": sorted(objects or ()), "none_of_these": objects == set() or None}
