"""The keywords inside an image file."""

import io
from contextlib import suppress
from typing import Any, cast

from PIL import Image, IptcImagePlugin

from fuzzydist.descriptors.decode import FORMATS
from fuzzydist.descriptors.pixels.quiet import quietly
from fuzzydist.errors import StorageError
from fuzzydist.sources.keywords.fields import IPTC, Keywords, keyword
from fuzzydist.sources.keywords.packet import NotXmpError, Packet
from fuzzydist.storage.location import storage

_BUFFER_BYTES = 128 << 10  # from S3, one request then fetches most headers
_IPTC_KEYWORDS = (2, 25)


def embedded_keywords(uri: str) -> Keywords:
    """Return a person's keywords from an image's XMP and from its IPTC record."""
    xmp, flat = b"", list[str]()
    with storage(uri).open(uri) as file, quietly:
        try:
            with Image.open(io.BufferedReader(cast(Any, file), _BUFFER_BYTES), formats=FORMATS) as image:
                xmp = image.info.get("xmp") or b""
                flat = _iptc_keywords(IptcImagePlugin.getiptcinfo(image) or {})
        except StorageError:
            raise
        except Exception:  # broken metadata holds no keyword that a photo manager would show
            pass
    keywords: Keywords = {IPTC: flat} if flat else {}
    with suppress(NotXmpError):
        return {**keywords, **Packet(xmp).personal_keywords()}
    return keywords


def _iptc_keywords(record: dict[tuple[int, int], Any]) -> list[str]:
    values = record.get(_IPTC_KEYWORDS) or []
    listed = [values] if isinstance(values, bytes) else values
    return [keyword(_iptc_text(value.rstrip(b"\0"))) for value in listed if value]


def _iptc_text(value: bytes) -> str:
    """Many writers leave the encoding out. The Metadata Working Group's guidelines say to try UTF-8 first."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("cp1252", "replace")
