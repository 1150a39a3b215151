"""Annotated images as a source. An image's labels are its objects' classes, and one without any is "none of these"."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import pyarrow as pa

from fuzzydist.options import SourceOptions
from fuzzydist.sources.annotations.base import Objects, with_parents
from fuzzydist.sources.annotations.registry import find_annotations
from fuzzydist.sources.listing import LISTING, Record, columns_of, table_of
from fuzzydist.sources.member_cache import MemberCache
from fuzzydist.sources.named_files import looked_up, with_real_spellings
from fuzzydist.sources.passed_over import EXCLUDED
from fuzzydist.sources.patterns import PathFilter
from fuzzydist.sources.source import Source
from fuzzydist.sources.walking import list_folder
from fuzzydist.storage.location import is_a_file, parent


class AnnotatedImages(Source):
    """A folder with annotations also lists its other images, which have no labels."""

    description = "COCO, YOLO or Pascal VOC annotations"
    when_empty = "names no images. Check that they are in the usual folders"

    def __init__(self, location: str, options: SourceOptions, cache: MemberCache | None = None) -> None:
        self.is_file = is_a_file(location)
        annotations = find_annotations(location, self.is_file)
        assert annotations
        self.annotations = annotations
        exclude = [*(options.exclude or ()), *(f"/{folder}" for folder in annotations.masks)]
        super().__init__(location, replace(options, exclude=exclude), cache)

    @classmethod
    def recognises(cls, location: str, is_file: bool, options: SourceOptions, cache: MemberCache) -> bool:
        """With a --label-depth, a folder's subfolders give the labels, whatever else it holds."""
        return (is_file or not options.label_depth) and find_annotations(location, is_file) is not None

    def batches(self) -> Iterator[pa.Table]:
        self.start_listing()
        named = with_real_spellings({"uri": uri, "objects": found} for uri, found in self.annotations.read().items())
        objects: dict[str, Objects] = {image["uri"]: image["objects"] for image in named}
        for batch in () if self.is_file else list_folder(self):
            cells = [_label_cells(objects.pop(uri, None)) for uri in batch["uri"].to_pylist()]
            labels = {name: [row[name] for row in cells] for name in _label_cells(None)}
            yield table_of(LISTING, len(batch), columns_of(batch) | labels)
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


def _label_cells(objects: Objects) -> Record:
    return {"source_labels": sorted(objects or ()), "none_of_these": objects == set() or None}
