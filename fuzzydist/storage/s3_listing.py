"""Listing S3: one folder, or a whole tree with several prefixes in parallel."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Any

from fuzzydist.errors import ErrorKind, UsageError
from fuzzydist.storage.base import HIDDEN, File, WalkBatch, is_hidden
from fuzzydist.storage.s3_client import CONNECTIONS, request, split
from fuzzydist.storage.s3_events import is_directory_bucket

ARCHIVE_CLASSES = ("GLACIER", "DEEP_ARCHIVE")
# A request per folder is slower than a flat listing when folders are small. So a walk descends only until it
# has enough prefixes to list in parallel. If a folder has very many subfolders, they are listed in a few ranges.
_ENOUGH_PREFIXES = 16
TOO_MANY_PREFIXES = 256
RANGES = 8


@dataclass(frozen=True)
class _Page:
    prefix: str
    shallow: bool  # list only one level
    width: int = 1  # about how many prefixes are being listed at this depth
    span: tuple[str, ...] = ()  # the folders wanted: neighbours directly under `prefix`, in the server's order
    token: str | None = None


def children(uri: str) -> Iterator[tuple[str, File | None]]:
    prefix = _prefix(uri)
    page: _Page | None = _Page(prefix, shallow=True)
    while page:
        reply = _fetch(uri, page)
        for folder in reply.get("CommonPrefixes", ()):
            yield folder["Prefix"][len(prefix) : -1], None
        for item in reply.get("Contents", ()):
            if name := item["Key"][len(prefix) :]:
                yield name, File(item["ETag"].strip('"'), item["Size"], item["LastModified"].timestamp())
        page = replace(page, token=reply["NextContinuationToken"]) if reply["IsTruncated"] else None


def walk(uri: str, suffixes: tuple[str, ...]) -> Iterator[WalkBatch]:
    waiting = deque([_Page(_prefix(uri), shallow=True)])
    running: set[Future[tuple[WalkBatch, list[_Page]]]] = set()
    pool = ThreadPoolExecutor(CONNECTIONS)
    try:
        while waiting or running:
            while waiting and len(running) < CONNECTIONS:
                running.add(pool.submit(_visit, uri, waiting.pop(), suffixes))
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for future in done:
                found, more = future.result()
                waiting.extend(more)
                yield found
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _visit(uri: str, page: _Page, suffixes: tuple[str, ...]) -> tuple[WalkBatch, list[_Page]]:
    reply = _fetch(uri, page)
    items = reply.get("Contents", [])
    more = _below(page, [folder["Prefix"] for folder in reply.get("CommonPrefixes", ())])
    unfinished = reply["IsTruncated"]
    if page.span:
        wanted, start = set(page.span), len(page.prefix)
        unfinished = unfinished and not (items and _lies_beyond(items[-1]["Key"], page))
        items = [item for item in items if item["Key"][: item["Key"].find("/", start) + 1] in wanted]
    if unfinished:
        more.append(replace(page, token=reply["NextContinuationToken"]))
    return _files(uri, items, suffixes), more


def _lies_beyond(key: str, page: _Page) -> bool:
    """Whether a key comes after all folders of the span, in either order that servers use.

    S3 sorts whole keys, so `a-b/` comes before `a/`. SeaweedFS sorts the names in each folder, so it comes after.
    """
    name = page.prefix + key[len(page.prefix) :].partition("/")[0]
    return all(key > folder and name > folder[:-1] for folder in page.span)


def _below(page: _Page, folders: list[str]) -> list[_Page]:
    if len(folders) > TOO_MANY_PREFIXES:
        step = -(-len(folders) // RANGES)
        groups = (folders[start : start + step] for start in range(0, len(folders), step))
        return [_Page(page.prefix, shallow=False, span=tuple(group)) for group in groups]
    width = page.width * len(folders)
    return [_Page(folder, width < _ENOUGH_PREFIXES, width) for folder in folders]


def _files(uri: str, items: list[dict[str, Any]], suffixes: tuple[str, ...]) -> WalkBatch:
    found = WalkBatch()
    bucket, start = split(uri)[0], len(_prefix(uri))
    for item in items:
        key = item["Key"]
        if key.endswith("/"):  # a console's marker for a folder
            continue
        if any(map(is_hidden, key[start:].split("/"))):
            found.passed_over[HIDDEN] += 1
            continue
        if not key.lower().endswith(suffixes):
            found.pass_over(*f"s3://{bucket}/{key}".rsplit("/", 1))
            continue
        if item.get("StorageClass") in ARCHIVE_CLASSES and "RestoreExpiryDate" not in item.get("RestoreStatus", ()):
            found.problems[len(found.uris)] = ErrorKind.ARCHIVED, "the object is archived"
        found.uris.append(f"s3://{bucket}/{key}")
        found.versions.append(item["ETag"].strip('"'))
        found.sizes.append(item["Size"])
    return found


def _fetch(uri: str, page: _Page) -> dict[str, Any]:
    if is_directory_bucket(bucket := split(uri)[0]):
        # Both a walk's ranges and deltalake's reading of a log rely on sorted listings that can start at any key.
        raise UsageError(
            f"s3://{bucket} is a directory bucket, whose listings are not sorted, so it cannot hold a folder of "
            "images, a table or a model. Use a general purpose bucket, or name the images in a manifest."
        )
    arguments = {"Bucket": bucket, "Prefix": page.prefix, "OptionalObjectAttributes": ["RestoreStatus"]}
    if page.shallow:
        arguments["Delimiter"] = "/"
    if page.token:
        arguments["ContinuationToken"] = page.token
    elif page.span:
        arguments["StartAfter"] = page.span[0]  # without its slash, SeaweedFS would skip the whole folder
    reply: dict[str, Any] = request(uri, lambda client: client.list_objects_v2(**arguments))
    return reply


def _prefix(uri: str) -> str:
    key = split(uri)[1]
    return f"{key}/" if key else ""
