"""Which picture a result row was scored from. An answer about any other says nothing of that row."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.reading import read_image
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import storage
from fuzzydist.storage.threads import map_ahead
from fuzzydist.tables.features import find_batches
from fuzzydist.tables.origin import read_origin
from fuzzydist.tables.table import Table


@dataclass(frozen=True)
class Picture:
    version: str
    digest: str | None  # known only from an index that has this version

    def differs_from(self, other: "Picture") -> bool:
        return self.digest != other.digest if self.digest and other.digest else self.version != other.version


def scored_pictures(results: Table, uris: Collection[str]) -> dict[str, Picture]:
    versions = {row["uri"]: row["version"] for row in _rows(results, uris, "version")}
    digests: dict[str, str] = {}
    with suppress(FuzzydistError):  # results can be audited without their index
        if index := read_origin(results.location).index():
            rows = _rows(index, versions, "version", "digest")
            digests = {row["uri"]: row["digest"] for row in rows if row["version"] == versions[row["uri"]]}
    return {uri: Picture(version, digests.get(uri)) for uri, version in versions.items()}


def replaced_images(results: Table, pictures: dict[str, Picture]) -> set[str]:
    """Return those of the scored images whose paths hold other pictures now."""
    sources = {row["uri"]: row["source"] for row in _rows(results, pictures, "source")}
    # A source that is a file, such as a manifest, may give versions of its own, which the storage knows nothing of.
    folders = {source for source in set(sources.values()) if source and not storage(source).stat(source)}

    def is_replaced(uri: str) -> bool:
        with suppress(FuzzydistError):  # an image that cannot be read cannot be answered either
            scored, file = pictures[uri], storage(uri).stat(uri)
            if file and file.version == scored.version:
                return False
            return digest(read_image(uri)) != scored.digest if scored.digest else bool(file) and sources[uri] in folders
        return False

    return {uri for uri, replaced in zip(pictures, map_ahead(is_replaced, pictures, 8), strict=True) if replaced}


def _rows(table: Table, uris: Collection[str], *columns: str) -> list[dict[str, str]]:
    return [row for rows in find_batches(table, "uri", uris, ["uri", *columns]) for row in rows.to_pylist()]
