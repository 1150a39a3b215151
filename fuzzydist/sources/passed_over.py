"""The files that a listing passes over: their kinds, and what to do about those that hold images."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress

from fuzzydist.errors import StorageError
from fuzzydist.storage.base import kind_of
from fuzzydist.storage.location import storage
from fuzzydist.summary import abridged

# A file's kind is its extension, or one of these, or one of those in `storage/base.py`.
EXCLUDED, URL_LISTS, NESTED, LIVE_PHOTOS = "excluded", "URL lists", "nested archives", "clips of live photos"
VIDEO_SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".3gp", ".asf", ".wmv")

URL_REMEDY = (
    "fuzzydist reads no web addresses. Download the images with `img2dataset --output_format webdataset`, "
    "and name the folder of its tars"
)
_REMEDIES = {
    (URL_LISTS,): URL_REMEDY,
    VIDEO_SUFFIXES: (
        "Videos are read only in folders, and by an existing job only when it is asked to, as they may take hours. "
        "To ask, run once with --videos"
    ),
    (".mpg", ".mpeg", ".mts", ".m2ts"): "Repack these videos, as with `ffmpeg -i a.mts -c copy a.mkv`",
    (NESTED,): "A tar or zip inside another is not read. Unpack the outer one",
    (".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar"): (
        "Only zips and uncompressed tars are read in place. Unpack the other archives"
    ),
    (".jp2", ".jxl", ".ppm", ".pgm", ".dcm", ".psd"): "Rare image formats are not read. Convert them to JPEG or PNG",
}
_URL = re.compile(rb"https?://", re.IGNORECASE)
_SAMPLE_BYTES = 4096


def remedy_for(kind: str) -> str | None:
    return next((remedy for kinds, remedy in _REMEDIES.items() if kind in kinds), None)


def by_kind(kinds: Mapping[str, int]) -> str:
    return abridged([f"{count:,} {kind}" for kind, count in Counter(kinds).most_common()], 8)


def remedies(kinds: Iterable[str]) -> list[str]:
    return [f"{remedy}." for remedy in dict.fromkeys(map(remedy_for, kinds)) if remedy]


def described(kinds: Mapping[str, int]) -> str:
    """Return the lines that a summary ends with, each after a line break."""
    return "".join(f"\n  {line}" for line in [f"Passed over: {by_kind(kinds)}", *remedies(kinds)]) if kinds else ""


def lists_urls(uri: str) -> bool:
    """Whether most of the first lines of a text file have a web address."""
    with suppress(StorageError):
        lines = storage(uri).read_range(uri, 0, _SAMPLE_BYTES).split(b"\n")
        with_urls = sum(bool(_URL.search(line)) for line in lines)
        return with_urls > 0 and with_urls >= sum(map(bool, lines)) / 2
    return False


def count_url_lists(kinds: Counter[str], text_files: Iterable[str]) -> None:
    """Move those of the files that list web addresses from the count of their extension to a kind of their own."""
    for uri in filter(lists_urls, text_files):
        kinds -= Counter([kind_of(uri.rpartition("/")[2])])
        kinds[URL_LISTS] += 1
