"""Looking up the images that a manifest or annotations name."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from urllib.parse import unquote

from fuzzydist.errors import ErrorKind, StorageError
from fuzzydist.sources.container_registry import container_kinds, split_key
from fuzzydist.sources.listing import Record, UnmatchedPaths
from fuzzydist.storage.location import accent_spellings, is_s3, spelling_that_exists, storage
from fuzzydist.storage.threads import map_ahead

ARCHIVED = {"error_kind": ErrorKind.ARCHIVED, "error": "the object is archived"}


def with_real_spellings(images: Iterable[Record]) -> Iterator[Record]:
    """Spell each `uri` as its file is: with the same accents, and not percent-encoded.

    One that comes with a `version` was listed, and is left alone.
    """

    def may_differ(image: Record) -> bool:
        return not image.get("version") and ("%" in image["uri"] or len(accent_spellings(image["uri"])) > 1)

    def respelled(image: Record) -> Record:
        with suppress(StorageError):  # `looked_up` reports it
            return image | {"uri": real_spelling(image["uri"]) or image["uri"]}
        return image

    return _applied(respelled, images, may_differ)


def real_spelling(uri: str) -> str | None:
    forms = dict.fromkeys([uri, unquote(uri).replace("\0", "%00")])
    return next(filter(None, map(spelling_that_exists, forms)), None)


def looked_up(
    images: Iterable[Record], source: str, *, refuse_all: bool = True, recheck_archived: bool = False
) -> Iterator[Record]:
    """Add each image's version and size, or why it has none. Only if it has a version is the storage not asked."""

    def is_asked_for(image: Record) -> bool:
        return not image.get("version") or (recheck_archived and image.get("error_kind") == ErrorKind.ARCHIVED)

    unmatched, total = UnmatchedPaths(), 0
    for image in _applied(_with_version, images, is_asked_for):
        total += 1
        if image.get("error_kind") == ErrorKind.MISSING:
            unmatched += UnmatchedPaths.of([image["uri"]])
        yield image
    unmatched.report(total, source, refuse_all=refuse_all)


def _applied(
    ask: Callable[[Record], Record], images: Iterable[Record], is_needed: Callable[[Record], bool]
) -> Iterator[Record]:
    """Call `ask` for the images that need it, with many calls to S3 at once. The order is kept."""
    stream = iter(images)
    while chunk := list(itertools.islice(stream, 2048)):
        needed = [number for number, image in enumerate(chunk) if is_needed(image)]
        asked = [chunk[number] for number in needed]
        answers = map_ahead(ask, asked, 32) if any(is_s3(image["uri"]) for image in asked) else map(ask, asked)
        for number, answer in zip(needed, answers, strict=True):
            chunk[number] = answer
        yield from chunk


def _with_version(image: Record) -> Record:
    try:
        file = storage(image["uri"]).stat(image["uri"])
        if file is None and (member := split_key(image["uri"], container_kinds())):
            whole = storage(member[0]).stat(member[0])  # a member changes with its container
            file = whole._replace(size=0) if whole else None
    except StorageError as error:
        return image | {"error_kind": error.kind, "error": error.cause}
    if file is None:
        return image | {"error_kind": ErrorKind.MISSING, "error": "no such file"}
    state = ARCHIVED if file.archived else dict.fromkeys(ARCHIVED)  # an archived object may have been restored
    return image | {"version": image.get("version") or file.version, "size": file.size} | state
