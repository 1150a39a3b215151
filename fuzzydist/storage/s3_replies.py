"""Taking the objects out of a listing's reply before botocore parses it.

A listing is bound by its one Python process. botocore needs about 100 µs an object, and even a bare XML tree 20.
"""

import html
import re
from contextlib import suppress
from datetime import datetime
from typing import Any

_FIELDS = re.compile(r"<(Key|ETag|Size|LastModified|StorageClass|RestoreExpiryDate)>([^<]*)")


def read_objects(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any) -> None:
    """Handle botocore's `before-parse` event. It still parses the rest, and so notices a reply that broke off."""
    first, *parts = response_dict["body"].decode(errors="replace").split("<Contents>")
    objects = [part.partition("</Contents>") for part in parts]
    if objects and all(end for _, end, _ in objects):
        with suppress(KeyError, ValueError):  # an unusual form is left to botocore
            customized_response_dict["Contents"] = [_object(dict(_FIELDS.findall(text))) for text, _, _ in objects]
            response_dict["body"] = "".join([first, *(rest for _, _, rest in objects)]).encode()


def _object(fields: dict[str, str]) -> dict[str, Any]:
    return {
        "Key": html.unescape(fields["Key"]),
        "ETag": html.unescape(fields["ETag"]),
        "Size": int(fields["Size"]),
        "LastModified": datetime.fromisoformat(fields["LastModified"]),
        "StorageClass": fields.get("StorageClass"),
        "RestoreStatus": {"RestoreExpiryDate": fields["RestoreExpiryDate"]} if "RestoreExpiryDate" in fields else {},
    }
