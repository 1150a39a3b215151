"""Image files as a source: a folder or S3 prefix with the containers in it, or a single image."""

import logging
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.sources.container_registry import container_kinds
from fuzzydist.sources.listing import LISTING, first_folders, table_of
from fuzzydist.sources.member_cache import ContainerFile
from fuzzydist.sources.source import IMAGE_SUFFIXES, Source
from fuzzydist.storage.base import WalkBatch
from fuzzydist.storage.location import storage

log = logging.getLogger(__name__)

_CONTAINERS_AT_ONCE = 64


class Folder(Source):
    description = "a folder"
    when_empty = "holds no images. Check the path: JPEG, PNG, WebP, TIFF, BMP, GIF, AVIF and HEIC files are read"

    @classmethod
    def accepts(cls, location: str, is_file: bool) -> bool:
        return not is_file

    def batches(self) -> Iterator[pa.Table]:
        self.start_listing()
        kinds = container_kinds()
        waiting: dict[str, list[ContainerFile]] = {suffix: [] for suffix in kinds}
        unreadable: list[str] = []
        for found in storage(self.location).walk(self.location, (*IMAGE_SUFFIXES, *kinds)):
            self.passed_over += found.passed_over
            unreadable += found.unreadable_folders
            for link in found.broken_links:
                self.note_gap(f"{link}/")
            if not found.uris:
                continue
            batch = self._files(found)
            for suffix, files in waiting.items():
                batch = self._take_containers(batch, suffix, files)
            yield batch
            for suffix, files in waiting.items():
                while len(files) >= _CONTAINERS_AT_ONCE:
                    yield from kinds[suffix].member_batches(self, self.location, files[:_CONTAINERS_AT_ONCE])
                    del files[:_CONTAINERS_AT_ONCE]
        for suffix, files in waiting.items():
            yield from kinds[suffix].member_batches(self, self.location, files)
        if unreadable:
            self.complete = False
            log.warning("%d folders cannot be listed, such as %r.", len(unreadable), unreadable[0])
        if self.gaps:
            log.warning(
                "Some links or files cannot be read, such as %r. Their images keep their rows.", self.gaps[0][:-1]
            )

    def _files(self, found: WalkBatch) -> pa.Table:
        rows = len(found.uris)
        uris = pa.array(found.uris, pa.string())
        columns = {
            "uri": uris,
            "source": pa.repeat(self.location, rows),
            "version": found.versions,
            "source_labels": first_folders(uris, self.location),
            "size": found.sizes,
        }
        if found.problems:
            kinds, causes = zip(*(found.problems.get(row, (None, None)) for row in range(rows)), strict=True)
            columns |= {"error_kind": kinds, "error": causes}
        return table_of(LISTING, rows, columns)

    def _take_containers(self, batch: pa.Table, suffix: str, files: list[ContainerFile]) -> pa.Table:
        """Move the readable containers from a batch to `files`. An unreadable one stays, as an error row."""
        matches = pc.ends_with(batch["uri"], suffix, ignore_case=True)
        if not pc.any(matches).as_py():
            return batch
        for row in batch.filter(matches).to_pylist():
            if row["error"]:
                self.note_gap(f"{row['uri']}#")
            else:
                files.append(ContainerFile(row["uri"], row["version"], row["size"]))
        return batch.filter(pc.invert(pc.and_(matches, pc.is_null(batch["error"]))))


class OneImage(Source):
    description, suffixes = "an image", IMAGE_SUFFIXES

    def batches(self) -> Iterator[pa.Table]:
        if file := storage(self.location).stat(self.location):
            yield self.batch([{"uri": self.location, "version": file.version, "size": file.size, "source_labels": []}])
