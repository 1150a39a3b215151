"""Telling what kind of source a location is."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.sources import sheets
from fuzzydist.sources.folder import Folder
from fuzzydist.sources.manifest import Manifest
from fuzzydist.sources.source import IMAGE_SUFFIXES, Source
from fuzzydist.sources.tar import Contents, Tar, TarIndex
from fuzzydist.sources.vectors import Vectors
from fuzzydist.storage.location import File, storage
from fuzzydist.tables.schema import KEYS, LISTING, columns_of, table_of
from fuzzydist.tables.table import OWN_FILES, Table

# Marks an index from which rows have been pruned, so that `classify` removes their results too.
PRUNED = f"{OWN_FILES}/pruned"


class IndexRows(Source):
    """An index, as the input of `classify`."""

    nothing = "has no rows yet. Run `fuzzydist index` first"

    def __init__(self, table: Table) -> None:
        super().__init__(table.location)
        self.table = table

    def batches(self) -> Iterator[pa.Table]:
        for shard, keys in self.table.scan(KEYS.names):
            place = {
                "origin": pa.repeat(shard.uri, len(keys)),
                "offset": np.arange(len(keys)),
                "size": pa.repeat(shard.size, len(keys)),
            }
            yield table_of(LISTING, len(keys), columns_of(keys) | place)

    def was_pruned(self) -> bool:
        return storage(self.location).stat(f"{self.location}/{PRUNED}") is not None


class OneImage(Source):
    def __init__(self, location: str, file: File) -> None:
        super().__init__(location)
        self.record = {"uri": location, "version": file.version, "size": file.size, "source_labels": []}

    def batches(self) -> Iterator[pa.Table]:
        yield self.batch([self.record])


def open_source(location: str, tars: TarIndex, *, vectors: bool = False, label_columns: Sequence[str] = ()) -> Source:
    """Return the source at a location. With `vectors`, that is a table of vectors and not of paths."""
    if label_columns and not vectors:
        raise UsageError("--label-columns is for tables of vectors. Add --descriptor vectors.")
    store = storage(location)
    name = location.lower()
    # On S3 a prefix and an object may share a name, so the ending decides whether to look for a file.
    file = store.stat(location) if "." in name.rpartition("/")[2] or location.startswith("/") else None
    if file and name.endswith(sheets.SUFFIXES):
        return Vectors(location, label_columns) if vectors else Manifest(location)
    if not file and next(store.children(location), None) is None:
        raise FuzzydistError(f"{location} does not exist, or holds no images. Check the path.")
    if vectors:
        raise FuzzydistError(f"{location} is not a table of vectors. Name a .csv or .parquet file.")
    if not file or name.endswith(".tar"):
        return Folder(location, tars, file)
    if name.endswith(IMAGE_SUFFIXES):
        return OneImage(location, file)
    raise FuzzydistError(
        f"{location} is not a source. Name a folder, an image, an uncompressed .tar, or a .csv or .parquet manifest."
    )


def survey(source: Source, *, whole: bool) -> set[str] | None:
    """Refuse a source with no images, and return its labels: all of them, or only the first few.

    Nothing is written and no tar is read, so the answer is None for a source with tars.
    """
    tars: list[Tar] = []

    def note(found: list[Tar]) -> list[tuple[Tar, Contents]]:
        tars.extend(found)
        return []

    if isinstance(source, Folder):
        source = Folder(source.location, TarIndex(scan=note), source.single_tar)
    labels: set[str] = set()
    seen = 0
    for batch in source.batches():
        seen += len(batch)
        labels.update(pc.unique(pc.list_flatten(batch["source_labels"])).to_pylist())
        if tars or (seen and not whole):
            break
    if not (seen or tars):
        raise FuzzydistError(f"{source.location} {source.nothing}.")
    return None if tars else labels
