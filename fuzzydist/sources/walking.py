"""Listing the images below a folder or S3 prefix, with those in its containers."""

import logging
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.sources.container_registry import container_kinds
from fuzzydist.sources.listing import LISTING, folder_labels, table_of
from fuzzydist.sources.member_cache import ContainerFile
from fuzzydist.sources.passed_over import EXCLUDED, VIDEO_SUFFIXES, count_url_lists
from fuzzydist.sources.patterns import PathFilter
from fuzzydist.sources.source import Source
from fuzzydist.storage.base import IMAGE_SUFFIXES, RAW_SUFFIXES, TEXT_FILES_NOTED, WalkBatch
from fuzzydist.storage.location import storage

log = logging.getLogger(__name__)

_CONTAINERS_AT_ONCE = 64
# Parquet that is not worth a look: Spark's unfinished parts, and the files of an output that lies inside the input.
_NO_IMAGES = re.compile(
    r"/(_temporary/.*|_delta_log/.*|_fuzzydist/.*"
    r"|label-log/\d+|(shard-|background/|words/|labels/)[0-9a-f]{32})\.parquet$"
)


def list_folder(source: Source) -> Iterator[pa.Table]:
    """Yield the listing of the folder at the source's location."""
    source.start_listing()
    source.prunes_below = f"{source.location.rstrip('/')}/"
    listed = 0
    for batch in _batches(source):
        listed += len(batch)
        yield batch
    if listed:
        source.cache.save_empty()


def _batches(source: Source) -> Iterator[pa.Table]:
    root = source.location
    kinds = {key: kind for key, kind in container_kinds().items() if source.options.videos or key not in VIDEO_SUFFIXES}
    paths = PathFilter.of(source.options, root)
    waiting: dict[str, list[ContainerFile]] = {suffix: [] for suffix in kinds}
    unreadable: list[str] = []
    text_files: list[str] = []
    for found in storage(root).walk(root, (*IMAGE_SUFFIXES, *RAW_SUFFIXES, *kinds)):
        source.passed_over += found.passed_over
        text_files = sorted([*text_files, *found.text_files])[:TEXT_FILES_NOTED]
        unreadable += [folder for folder in found.unreadable_folders if not paths.excludes(folder)]
        for link in found.broken_links:
            source.note_gap(f"{link}/")
        if not found.uris:
            continue
        batch = _files(source, found)
        for suffix, files in waiting.items():
            batch = _take_containers(source, batch, suffix, files, paths)
        yield source.filtered(batch, paths)
        for suffix, files in waiting.items():
            while len(files) >= _CONTAINERS_AT_ONCE:
                yield from kinds[suffix].member_batches(source, root, files[:_CONTAINERS_AT_ONCE])
                del files[:_CONTAINERS_AT_ONCE]
    for suffix, files in waiting.items():
        yield from kinds[suffix].member_batches(source, root, files)
    count_url_lists(source.passed_over, text_files)
    if unreadable:
        source.complete = False
        log.warning("%d folders cannot be listed, such as %r.", len(unreadable), unreadable[0])
    if source.gaps:
        log.warning(
            "Some links or files cannot be read, such as %r. Their images keep their rows.", source.gaps[0][:-1]
        )


def _files(source: Source, found: WalkBatch) -> pa.Table:
    rows = len(found.uris)
    uris = pa.array(found.uris, pa.string())
    columns = {
        "uri": uris,
        "source": pa.repeat(source.location, rows),
        "version": found.versions,
        "source_labels": folder_labels(uris, source.location, source.options.label_depth or 1),
        "size": found.sizes,
    }
    if found.problems:
        kinds, causes = zip(*(found.problems.get(row, (None, None)) for row in range(rows)), strict=True)
        columns |= {"error_kind": kinds, "error": causes}
    return table_of(LISTING, rows, columns)


def _take_containers(
    source: Source, batch: pa.Table, suffix: str, files: list[ContainerFile], paths: PathFilter
) -> pa.Table:
    """Move the readable containers from a batch to `files`. An unreadable one stays, as an error row."""
    matches = pc.ends_with(batch["uri"], suffix, ignore_case=True)
    if not pc.any(matches).as_py():
        return batch
    for row in batch.filter(matches).to_pylist():
        if row["error"]:
            if not paths.excludes(row["uri"]):
                source.note_gap(f"{row['uri']}#")
        elif paths.excludes(row["uri"]):
            source.passed_over[EXCLUDED] += 1
        elif _NO_IMAGES.search(row["uri"]):
            source.passed_over[suffix] += 1
        else:
            files.append(ContainerFile(row["uri"], row["version"], row["size"]))
    return batch.filter(pc.invert(pc.and_(matches, pc.is_null(batch["error"]))))
