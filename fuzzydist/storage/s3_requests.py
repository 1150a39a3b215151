"""What some buckets need in a request, as handlers of boto3's events."""

import base64
import hashlib
from typing import Any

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
