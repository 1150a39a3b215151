"""A library's keywords as labels. Each is a yes for its class, and says nothing of any other class or image."""

import io
import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from fuzzydist.errors import ErrorKind, FuzzydistError, StorageError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.progress import progress
from fuzzydist.labels.log import KEYWORDS, Entry, LabelLog
from fuzzydist.models.model import Model
from fuzzydist.option_kinds import split_names
from fuzzydist.options import TrainingOptions
from fuzzydist.sources.keywords.packet import NotXmpError, Packet
from fuzzydist.sources.keywords.sidecars import FolderFiles, personal_paths, read_sidecar
from fuzzydist.sources.sheets import fold
from fuzzydist.storage.base import File
from fuzzydist.storage.location import parent, storage
from fuzzydist.storage.threads import map_ahead
from fuzzydist.summary import abridged
from fuzzydist.tables.table import EXTRA_FILES
from fuzzydist.training.examples import Index, scan_described

log = logging.getLogger(__name__)

FREQUENT = 10  # images
MOST_SHARE = 0.9  # a keyword that more of the images have, such as their photographer, tells none apart
_PROGRAMS = ("darktable",)  # the hierarchies that photo managers keep for themselves
_IMAGES_PER_TASK, _MOST_READ_HERE = 512, 2000
_CACHE = pa.schema({"uri": pa.string(), "state": pa.string(), "paths": pa.list_(pa.list_(pa.string()))})

Paths = list[list[str]]  # an image's keywords, each from the top of its hierarchy down


class _File(NamedTuple):
    uri: str
    state: str  # its version and its sidecar's
    sidecar: tuple[str, File] | None


class LibraryKeywords(NamedTuple):
    images: int  # those that can have keywords, unlike a frame or a member of an archive
    by_digest: dict[str, tuple[str, Paths]]  # with one of the picture's paths
    unknown: set[str]  # the pictures whose keywords cannot be read now


def read_keywords(index: Index, cluster: Cluster | None = None) -> LibraryKeywords:
    """Only what has changed is read again. Without a `cluster`, as in a dry run, nothing is written."""
    digests: dict[str, dict[str, str]] = defaultdict(dict)  # by folder, and by `uri`
    for _, rows in scan_described(index, ["digest", "uri", "gone_at"]):
        for row in rows.filter(rows["gone_at"].is_null()).select(["digest", "uri"]).drop_null().to_pylist():
            digests[parent(row["uri"])][row["uri"]] = row["digest"]
    cache = f"{index.location}/{EXTRA_FILES}/keywords.parquet"
    files, before = [file for each in map_ahead(_files_of, digests.items(), 8) for file in each], _cached(cache)
    known = {file.uri: before[file.uri] for file in files if before.get(file.uri, [None])[0] == file.state}
    new, problems = [file for file in files if file.uri not in known], []
    tasks = [new[start : start + _IMAGES_PER_TASK] for start in range(0, len(new), _IMAGES_PER_TASK)]
    with progress("keywords") as show:
        done = (
            cluster.map(_read, tasks)
            if cluster and len(new) > _MOST_READ_HERE
            else zip(tasks, map(_read, tasks), strict=True)
        )
        for task, found in done:
            problems += [each for each in found if isinstance(each, str)]
            known |= {
                file.uri: (file.state, each)
                for file, each in zip(task, found, strict=True)
                if not isinstance(each, str)
            }
            show(len(known), len(files))
    if problems:
        log.warning("The keywords of %d images cannot be read, and stay as they were. %s", len(problems), min(problems))
    if cluster and known != before:
        columns = [list(known), *zip(*known.values(), strict=True)] if known else [[]] * 3
        pq.write_table(pa.table(columns, schema=_CACHE), data := io.BytesIO(), compression="zstd")
        storage(cache).write(cache, data.getvalue())
    pictures = sorted(each for images in digests.values() for each in images.items())
    by_digest: dict[str, tuple[str, Paths]] = {}
    for uri, key in pictures:
        if uri in known and (paths := known[uri][1]):
            first, earlier = by_digest.get(key, (uri, []))
            by_digest[key] = first, earlier + paths
    readable = {key for uri, key in pictures if uri in known}
    return LibraryKeywords(len(readable), by_digest, {key for uri, key in pictures if uri not in known})


def import_keywords(label_log: LabelLog, found: LibraryKeywords, asked: TrainingOptions, model: Model | None) -> None:
    """Make the log say what the keywords say now. A keyword that is a class stays one, however rare it becomes."""
    before = label_log.rows.get(KEYWORDS, {})
    names = _chosen(
        found, asked, {*(model.classes if model else ()), *label_log.renamed}, {key[1] or "" for key in before}
    )
    now = [
        Entry("label", "file", key, frozenset([name]), name, file=KEYWORDS, paths=(uri,))
        for key, (uri, paths) in found.by_digest.items()
        for name in sorted({names[fold(part)] for path in paths for part in path if fold(part) in names})
    ]
    if not (now or before or model):
        raise FuzzydistError(
            f"No keyword is on at least {FREQUENT} of the {found.images:,} images, apart from any that nearly all have "
            "or that an export wrote. Have your photo manager write its keywords to the files, "
            "or name some with --classes."
        )
    kept = {entry.key for entry in now}
    gone = [entry for key, entry in before.items() if key not in kept and entry.digest not in found.unknown]
    label_log.add(
        [*(replace(entry, action="remove") for entry in gone), *(each for each in now if each.key not in before)]
    )


def _chosen(found: LibraryKeywords, asked: TrainingOptions, classes: set[str], logged: set[str]) -> dict[str, str]:
    """Return the name of each keyword to learn, by its folded form. That is its commonest spelling."""
    leaves = [{path[-1] for path in paths if path[0] not in _PROGRAMS} for _, paths in found.by_digest.values()]
    spellings = {
        fold(name): name
        for name, _ in reversed(Counter(name for each in leaves for name in sorted(each)).most_common())
    }
    counts = Counter(key for each in leaves for key in set(map(fold, each)))
    named = split_names(asked.classes, list(spellings.values()))
    frequent = [spellings[key] for key, count in counts.items() if FREQUENT <= count <= MOST_SHARE * found.images]
    names = {fold(name): name for name in (*(() if named else frequent), *sorted(classes | logged), *named)}
    if not (named or logged) and (others := [spellings[key] for key, _ in counts.most_common() if key not in names]):
        text = "%d keywords are too rare or too common to be classes, unless --classes names them: %s"
        log.info(text, len(others), abridged(others, 10))
    return names


def _files_of(folder: tuple[str, Mapping[str, str]]) -> list[_File]:
    listed, found = FolderFiles(*folder), []
    for uri in folder[1].keys() & listed.files.keys():
        name = listed.sidecar_of(uri)
        sidecar = (name, listed.files[name]) if name else None
        found.append(_File(uri, f"{listed.files[uri].version} {sidecar[1].version if sidecar else ''}", sidecar))
    return sorted(found)


def _cached(uri: str) -> dict[str, tuple[str, Paths]]:
    with suppress(StorageError, pa.ArrowInvalid, OSError):  # the keywords are simply read again
        rows = pq.ParquetFile(pa.BufferReader(storage(uri).read(uri))).read().to_pylist()
        return {row["uri"]: (row["state"], row["paths"]) for row in rows}
    return {}


def _read(files: list[_File]) -> list[Paths | str]:
    """Return each image's keywords, or why they cannot be read."""

    def of_image(file: _File) -> Paths | str:
        try:
            return personal_paths(file.uri, read_sidecar(*file.sidecar)[0] if file.sidecar else Packet())
        except NotXmpError as error:
            return f"{file.sidecar and file.sidecar[0]} is no sidecar: {error}."
        except StorageError as error:
            if error.kind == ErrorKind.UNAVAILABLE:
                raise
            return str(error)

    return list(map_ahead(of_image, files, 8))
