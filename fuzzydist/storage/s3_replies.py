"""Parsing the objects of an S3 listing, which botocore does several times as slowly."""

from contextlib import suppress
from datetime import datetime
from typing import Any
from xml.etree import ElementTree


def read_objects(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any) -> None:
    """Handle botocore's `before-parse` event. botocore parses the rest of the reply, and decodes URL-encoded keys."""
    with suppress(ElementTree.ParseError, KeyError, ValueError):  # a truncated or unusual reply is left to botocore
        root = ElementTree.fromstring(response_dict["body"])
        namespace = root.tag[: root.tag.find("}") + 1]
        if objects := root.findall(namespace + "Contents"):
            customized_response_dict["Contents"] = [_object(element, namespace) for element in objects]
            root[:] = [element for element in root if element.tag != namespace + "Contents"]
            response_dict["body"] = ElementTree.tostring(root).replace(b"\r", b"&#13;")  # or it is read as a newline


def _object(element: ElementTree.Element, namespace: str) -> dict[str, Any]:
    fields = {field.tag.removeprefix(namespace): field.text or "" for field in element.iter()}
    return {
        "Key": fields["Key"],
        "ETag": fields["ETag"],
        "Size": int(fields["Size"]),
        "LastModified": datetime.fromisoformat(fields["LastModified"]),
        "StorageClass": fields.get("StorageClass"),
        "RestoreStatus": {"RestoreExpiryDate": fields["RestoreExpiryDate"]} if "RestoreExpiryDate" in fields else {},
    }
