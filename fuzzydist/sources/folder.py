"""A folder or S3 prefix as a source, with the tar shards in it."""

import logging
import unicodedata
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.sources.source import IMAGE_SUFFIXES, Source
from fuzzydist.sources.tar import Tar, TarIndex
from fuzzydist.storage.location import File, Found, parent, storage
from fuzzydist.tables.schema import LISTING, STRINGS, columns_of, table_of

log = logging.getLogger(__name__)

_TARS_AT_ONCE = 64


class Folder(Source):
    nothing = "holds no images. Check the path: JPEG, PNG, WebP, TIFF, BMP, GIF, AVIF, HEIC and tar files are read"

    def __init__(self, location: str, tars: TarIndex, single_tar: File | None = None) -> None:
        super().__init__(location)
        self.tars = tars
        self.single_tar = single_tar
        self.root = (parent(location) if single_tar else location).rstrip("/") + "/"

    def batches(self) -> Iterator[pa.Table]:
        self.passed_over, self.complete, self.gaps = 0, True, []
        if self.single_tar:
            yield from self._members([Tar(self.location, self.single_tar.version, self.single_tar.size)])
            return
        tars: list[Tar] = []
        unreadable: list[str] = []
        for found in storage(self.location).walk(self.location, (*IMAGE_SUFFIXES, ".tar")):
            self.passed_over += found.passed_over
            unreadable += found.unreadable_folders
            for link in found.broken_links:
                self.note_gap(f"{link}/")
            if not found.uris:
                continue
            batch = self._files(found)
            is_tar = pc.ends_with(batch["uri"], ".tar", ignore_case=True)
            if pc.any(is_tar).as_py():
                readable = pc.and_(is_tar, pc.is_null(batch["error"]))
                for uri in batch["uri"].filter(pc.and_not(is_tar, readable)).to_pylist():
                    self.note_gap(f"{uri}#")
                tars += [Tar(row["uri"], row["version"], row["size"]) for row in batch.filter(readable).to_pylist()]
                batch = batch.filter(pc.invert(readable))
            yield batch
            while len(tars) >= _TARS_AT_ONCE:
                yield from self._members(tars[:_TARS_AT_ONCE])
                del tars[:_TARS_AT_ONCE]
        yield from self._members(tars)
        if unreadable:
            self.complete = False
            log.warning("%d folders cannot be listed, such as %r.", len(unreadable), unreadable[0])
        if self.gaps:
            log.warning(
                "Some links or tars cannot be read, such as %r. Their images keep their rows.", self.gaps[0][:-1]
            )

    def _files(self, found: Found) -> pa.Table:
        rows = len(found.uris)
        uris = pa.array(found.uris, pa.string())
        columns = {
            "uri": uris,
            "source": pa.repeat(self.location, rows),
            "version": found.versions,
            "source_labels": self._first_folders(uris),
            "size": found.sizes,
        }
        if found.problems:
            kinds, causes = zip(*(found.problems.get(row, (None, None)) for row in range(rows)), strict=True)
            columns |= {"error_kind": kinds, "error": causes}
        return table_of(LISTING, rows, columns)

    def _first_folders(self, uris: pa.Array) -> pa.Array:
        below = pc.binary_slice(uris.cast(pa.binary()), len(self.root.encode()), 1 << 30).cast(pa.string())
        first = pc.list_element(pc.split_pattern(below, "/", max_splits=1), 0)
        nested = pc.greater(pc.find_substring(below, "/"), 0)
        offsets = np.concatenate([[0], np.cumsum(nested.to_numpy(zero_copy_only=False))]).astype(np.int32)
        coded = first.filter(nested).dictionary_encode()
        # Arrow's own `utf8_normalize` composes nothing in older releases.
        names = pa.array([unicodedata.normalize("NFC", name) for name in coded.dictionary.to_pylist()], pa.string())
        return pa.ListArray.from_arrays(offsets, names.take(coded.indices), STRINGS)

    def _members(self, tars: list[Tar]) -> Iterator[pa.Table]:
        for tar, contents in self.tars.contents(tars):
            self.passed_over += contents.passed_over
            if not contents.complete:
                self.note_gap(f"{tar.uri}#")
            members = columns_of(contents.members)
            # A sidecar's label comes first, then the tar's folder, then the member's own.
            folder = tar.uri[len(self.root) :].rpartition("/")[0]
            paths = [uri.replace(f"{tar.uri}#", self.root, 1) for uri in members["uri"].to_pylist()]
            folders = self._first_folders(pa.array([tar.uri] * len(paths) if folder else paths, pa.string()))
            labels = zip(members["source_labels"].to_pylist(), folders.to_pylist(), strict=True)
            members["source_labels"] = [own or inherited for own, inherited in labels]
            members["source"] = pa.repeat(self.location, len(paths))
            yield table_of(LISTING, len(paths), members)
