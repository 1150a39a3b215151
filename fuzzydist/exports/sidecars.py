"""Tags as keywords, in an XMP sidecar beside each image. Nothing is stored elsewhere, so every export looks at all."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from fuzzydist.errors import ErrorKind, StorageError
from fuzzydist.execution.progress import progress
from fuzzydist.exports.keywords import update_keywords
from fuzzydist.exports.outcome import Outcome
from fuzzydist.exports.videos import file_rows
from fuzzydist.sources.keywords.embedded import embedded_keywords
from fuzzydist.sources.keywords.fields import Keywords, merged
from fuzzydist.sources.keywords.packet import NotXmpError, Packet
from fuzzydist.sources.keywords.sidecars import FolderFiles, read_sidecar
from fuzzydist.sources.listing import STRINGS
from fuzzydist.storage.base import File
from fuzzydist.storage.location import parent, storage
from fuzzydist.storage.scratch import scratch
from fuzzydist.storage.threads import map_ahead
from fuzzydist.tables.table import Table

COUNTS = ("written", "deleted", "unchanged", "left_alone", "no_file")
_THREADS = 8
_TAGS = pa.schema({"uri": pa.string(), "labels": STRINGS})
_BY_FOLDER = "SELECT uri, labels FROM tags ORDER BY regexp_replace(uri, '[^/]*$', ''), uri"


@dataclass(frozen=True)
class _Sidecar:
    uri: str
    file: File | None  # None if it does not exist
    tags: list[str]
    images: dict[str, File]  # those that it serves


def write_sidecars(results: Table, classes: Collection[str], *, short_names: bool) -> Outcome:
    """With `classes`, only their keywords are added and taken back. With `short_names`, a new sidecar is NAME.xmp."""
    outcome = Outcome()
    with scratch() as space, progress("sidecars", "files") as show:
        scored = (rows.filter(rows["error"].is_null()) for rows in file_rows(results, [*_TAGS.names, "error"]))
        space.put("tags", _TAGS, (rows.select(_TAGS.names) for rows in scored))
        space.derive("sorted", _BY_FOLDER)
        images = space.count("tags")
        rows = (
            (row["uri"], [tag for tag in row["labels"] if not classes or tag in classes])
            for part in space.read("sorted")
            for row in part.to_pylist()
        )
        sidecars = (
            sidecar
            for folder, own in itertools.groupby(rows, lambda row: parent(row[0]))
            for sidecar in _sidecars_in(folder, dict(own), outcome, short_names=short_names)
        )
        for done, (what, problem, is_refused) in enumerate(map_ahead(partial(_update, classes), sidecars, _THREADS), 1):
            if what:
                outcome.note(what, problem)
            if is_refused:
                outcome.failure = outcome.failure or f"Not every sidecar could be written. {problem}"
            show(done, None)
    if images and outcome.counts["no_file"] == images:
        outcome.failure = (
            f"No image of {results.location} is a file within reach, so none can have a sidecar. "
            "Check that their storage is mounted. Images inside an archive must be unpacked."
        )
    return outcome


def _sidecars_in(folder: str, tags: dict[str, list[str]], outcome: Outcome, *, short_names: bool) -> Iterator[_Sidecar]:
    """Yield the sidecars that a folder's images have, under either name, and those that they need."""
    listed = FolderFiles(folder, tags)
    files, existing, by_stem = listed.files, listed.sidecars, defaultdict(list)
    for image in tags:
        if image in files:
            by_stem[listed.stem(image)].append(image)
        else:
            outcome.note("no_file")

    def sidecar(name: str, images: list[str]) -> _Sidecar:
        uri = existing.get(name, f"{name}.xmp")
        common = [tag for tag in tags[images[0]] if all(tag in tags[image] for image in images)]
        return _Sidecar(uri, files.get(uri), common, {image: files[image] for image in images})

    for stem, images in by_stem.items():
        shared = sidecar(stem, images) if stem not in files and (short_names or stem in existing) else None
        if shared:
            yield shared
        for image in images:
            # Beside a NAME.xmp, a new NAME.EXT.xmp would hide the rating and the caption that are in it.
            if image in existing or (tags[image] and not shared):
                yield sidecar(image, [image])
            elif shared and len(shared.tags) < len(tags[image]):
                problem = f"{shared.uri} serves {len(images)} images, and gets only the tags that they all have."
                outcome.note("left_alone", f"{problem} For the others, copy it to {image}.xmp.")


def _update(classes: Collection[str], sidecar: _Sidecar) -> tuple[str | None, str | None, bool]:
    """Return which of the `COUNTS` it adds to, any problem, and whether the storage has refused it."""
    store = storage(uri := sidecar.uri)
    try:
        packet, etag = read_sidecar(uri, sidecar.file) if sidecar.file else (Packet(), None)
        is_newer = any(sidecar.file and each.modified > sidecar.file.modified for each in sidecar.images.values())
        if not update_keywords(packet, sidecar.tags, classes, partial(_inside, sidecar), image_is_newer=is_newer):
            return "unchanged" if etag else None, None, False
        if packet.is_blank:
            store.delete(uri)
            return "deleted", None, False
        if store.update(uri, packet.to_bytes(), etag):
            return "written", None, False
        cause = "another program is changing it"
    except NotXmpError as error:
        cause = str(error)
    except StorageError as error:
        if error.kind == ErrorKind.UNAVAILABLE:  # the disk is full, or every further request would time out too
            raise
        return "left_alone", str(error), error.kind == ErrorKind.DENIED
    return "left_alone", f"{uri} is left alone: {cause}.", False


def _inside(sidecar: _Sidecar) -> Keywords:
    return merged(map(embedded_keywords, sidecar.images))
