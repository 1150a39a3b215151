"""Locations: an absolute path or an `s3://` address, in canonical form, and the storage behind it."""

import itertools
import os
import posixpath
import re
import unicodedata

from fuzzydist.errors import ErrorKind, FuzzydistError, StorageError, UsageError
from fuzzydist.option_kinds import Place, Places
from fuzzydist.storage.base import File, Storage

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+]+)://")
# Operating systems leave these in a folder that its owner regards as empty.
_SYSTEM_FILES = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}
_NAMES_RESPELLED = 3


def storage(uri: str) -> Storage:
    if is_s3(uri):
        from fuzzydist.storage.s3 import S3

        return S3()
    from fuzzydist.storage.disk import Disk

    return Disk()


def is_s3(uri: str) -> bool:
    return uri.startswith("s3://")


def locate(place: Place) -> str:
    """Return the canonical form of a location."""
    if not isinstance(place, str | os.PathLike):
        raise UsageError(
            f"Expected a path or an s3:// address, found {type(place).__name__}. To tag images that are in memory or "
            "in a dataset, use the tagger of `fuzzydist.load(MODEL)`."
        )
    text = os.fspath(place)
    if not text:
        raise UsageError("A location is empty. Give a path or s3://bucket/prefix.")
    if scheme := _SCHEME.match(text):
        rest = text[scheme.end() :].rstrip("/")
        if scheme[1].lower() == "s3" and rest:
            return _s3_address(rest)
        raise UsageError(f"A location cannot be a {scheme[0]} address like this. Give a path or s3://bucket/prefix.")
    if text.startswith("s3:/"):  # what pathlib makes of an address
        raise UsageError(f"{text} lacks a slash. Write s3://bucket/prefix, as a string.")
    path = os.path.expanduser(text)
    # A link to a file is not resolved, so that `latest.csv` stays the same source whatever it points to.
    folder, name = os.path.split(path)
    path = os.path.join(os.path.realpath(folder), name) if os.path.isfile(path) else os.path.realpath(path)
    if path != path.encode(errors="replace").decode():
        raise UsageError(f"The name of {path!r} is not UTF-8. Rename it.")
    return path


def locations(places: Places | None) -> list[str]:
    return [locate(places)] if isinstance(places, str | os.PathLike) else [locate(place) for place in places or ()]


def resolve(folder: str, written: str) -> str:
    """Return the location of a path written in a file that lies in `folder`."""
    if "\0" in written:
        raise StorageError(ErrorKind.BAD_NAME, "its name has a NUL byte", ascii(written), "Correct it")
    if written[:5].lower() == "s3://":
        return _s3_address(written[5:])
    if "\\" in written and (is_s3(folder) or not os.path.lexists(os.path.join(folder, written))):
        written = written.replace("\\", "/")  # typed on Windows
    if is_s3(folder) and not written.startswith("/"):
        return "s3://" + posixpath.normpath(f"{folder[5:]}/{written}")
    return os.path.normpath(os.path.join(folder, written))


def _s3_address(rest: str) -> str:
    if "@" in rest.partition("/")[0] or re.match(r"[^/:]*:[^@]*@", rest):
        raise UsageError("An s3:// address holds credentials. Leave them out, and use the usual AWS settings.")
    return f"s3://{rest}"


def parent(uri: str) -> str:
    return uri.rpartition("/")[0] or "/"


def is_a_file(uri: str) -> bool:
    """On S3 a prefix and an object may share a name, so only a name with a dot is looked up as a file."""
    return ("." in uri.rpartition("/")[2] or uri.startswith("/")) and storage(uri).stat(uri) is not None


def first_entries(folder: str) -> dict[str, File | None]:
    """Return enough of a folder's entries to tell its layout, with None for a subfolder."""
    return storage(folder).some_children(folder)


def accent_spellings(uri: str) -> list[str]:
    """Return a path as it is, and with its accents composed or decomposed. macOS stores them decomposed.

    Each name in a path may come from another system, so the last few with accents vary independently.
    """
    if uri.isascii():
        return [uri]
    whole = [uri, *(unicodedata.normalize(form, uri) for form in ("NFC", "NFD"))]
    names = list(zip(*(spelling.split("/") for spelling in whole), strict=True))
    varied = [number for number, forms in enumerate(names) if len(set(forms)) > 1][-_NAMES_RESPELLED:]
    choices = (dict.fromkeys(forms if number in varied else forms[:1]) for number, forms in enumerate(names))
    return list(dict.fromkeys([*whole, *map("/".join, itertools.product(*choices))]))


def spelling_that_exists(uri: str) -> str | None:
    return next(filter(storage(uri).stat, accent_spellings(uri)), None)


def require_vacant(uri: str, what: str, leftovers: tuple[str, ...]) -> None:
    """Refuse to create a table or a model in a folder that holds other files.

    Names with one of the prefixes in `leftovers` come from an interrupted start, and are allowed.
    """
    store = storage(uri)
    if store.stat(uri):
        raise FuzzydistError(f"{uri} is a file, not {what}. Name a new or empty folder.")
    for name, _ in store.children(uri):
        if name not in _SYSTEM_FILES and not name.startswith(leftovers):
            raise FuzzydistError(f"{uri} is not {what}, and holds other files ({name}). Name a new or empty folder.")
