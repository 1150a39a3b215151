"""The keywords inside an image file."""

import io
from contextlib import suppress
from typing import Any, cast

from PIL import Image, IptcImagePlugin

from fuzzydist.descriptors.decode import FORMATS
from fuzzydist.descriptors.pixels.quiet import quietly
from fuzzydist.errors import StorageError
from fuzzydist.sources.keywords.fields import SUBJECT, Keywords, keyword
from fuzzydist.sources.keywords.packet import NotXmpError, Packet
from fuzzydist.storage.location import storage

_BUFFER_BYTES = 128 << 10  # from S3, one request then fetches most headers
_IPTC_KEYWORDS, _IPTC_ENCODING, _IPTC_UTF8 = (2, 25), (1, 90), b"\x1b%G"


def embedded_keywords(uri: str) -> Keywords:
    """Return a person's keywords from an image's XMP. If that has no flat ones, those of its IPTC record stand in."""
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
    keywords: Keywords = {SUBJECT: flat} if flat else {}
    with suppress(NotXmpError):
        return {**keywords, **Packet(xmp).personal_keywords()}
    return keywords


def _iptc_keywords(record: dict[tuple[int, int], Any]) -> list[str]:
    """A record that does not declare UTF-8 is read as ExifTool reads it."""
    values = record.get(_IPTC_KEYWORDS) or []
    encoding = "utf-8" if record.get(_IPTC_ENCODING) == _IPTC_UTF8 else "cp1252"
    listed = [values] if isinstance(values, bytes) else values
    return [keyword(value.rstrip(b"\0").decode(encoding, "replace")) for value in listed if value]
