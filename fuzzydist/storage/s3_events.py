"""Handlers of boto3's events: what some buckets need in a request, and a faster reading of listings."""

import base64
import hashlib
from contextlib import suppress
from datetime import datetime
from typing import Any
from xml.etree import ElementTree

_DIRECTORY_SUFFIXES = ("--x-s3", "--xa-s3")  # of a bucket, and of its access points


def is_directory_bucket(bucket: str) -> bool:
    return bucket.endswith(_DIRECTORY_SUFFIXES)


def agree_to_pay(params: dict[str, Any], **_: Any) -> None:
    """Handle the `before-call` event of any operation."""
    params["headers"]["x-amz-request-payer"] = "requester"


def add_content_md5(params: dict[str, Any], **_: Any) -> None:
    """Handle the `before-parameter-build` event of an upload.

    A bucket with Object Lock refuses an upload without a checksum, and MD5 is the one that other providers know too.
    Directory buckets have no Object Lock, and do not take this header.
    """
    if is_directory_bucket(params["Bucket"]):
        return
    body, digest = params["Body"], hashlib.md5(usedforsecurity=False)
    if isinstance(body, bytes):
        digest.update(body)
    else:
        start = body.tell()
        while chunk := body.read(1 << 20):
            digest.update(chunk)
        body.seek(start)
    params["ContentMD5"] = base64.b64encode(digest.digest()).decode()


def read_objects(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any) -> None:
    """Handle the `before-parse` event of a listing, whose objects botocore parses several times as slowly.

    botocore parses the rest of the reply, and decodes URL-encoded keys.
    """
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
