"""The settings that make deltalake's own S3 client reach a bucket as boto3 does."""

import re
from typing import Any
from urllib.parse import urlsplit

import botocore.exceptions

from fuzzydist.storage.s3_client import (
    ATTEMPTS,
    STALL_SECONDS,
    THROTTLED_ATTEMPTS,
    Access,
    connection,
    request,
    signed_in,
    split,
)

_AWS_HOST = re.compile(r"s3[\w.-]*\.amazonaws\.com(\.cn)?")
_USUAL_AWS_HOST = re.compile(r"s3([.-](?!fips)[\w-]+)?\.amazonaws\.com")  # which deltalake derives from the region
_HOST_LABEL = re.compile(r"[a-z0-9][a-z0-9-]*")
_CHECKSUM_DEMAND = re.compile(r"(Content-MD5|x-amz-checksum)[^<]*\brequired|Missing[^<]*Content-MD5", re.IGNORECASE)
_THROTTLING = re.compile(r"<Code>SlowDown|503 Service Unavailable|429 Too Many Requests")
_regions: dict[str, str] = {}
_need_checksums: set[str] = set()


def delta_options(uri: str) -> dict[str, str]:
    """Return the storage options for a table, with the endpoint and credentials that boto3 has now."""
    bucket = split(uri)[0]
    access = Access.to(bucket)
    options = {"aws_conditional_put": "etag", "timeout": f"{4 * STALL_SECONDS}s", "max_retries": str(ATTEMPTS)}
    if access.requester_pays:
        options["aws_request_payer"] = "true"
    if bucket in _need_checksums:
        options["aws_checksum_algorithm"] = "sha256"
    return options | request(uri, lambda client: _credentials(uri, access) | _endpoint(client, bucket))


def learn_from_refusal(uri: str, error: BaseException) -> None:
    """If a write was refused for lack of a checksum, put one in the bucket's options from now on.

    A bucket with Object Lock does this. deltalake cannot send MD5, some providers reject its SHA-256, and asking
    a bucket about its lock takes a permission of its own.
    """
    if _CHECKSUM_DEMAND.search(str(error)):
        _need_checksums.add(split(uri)[0])


def attempts_after(error: BaseException, usual: int) -> int:
    """Return how often to try a call that deltalake has failed. Its own retries last seconds, whatever the cause."""
    return THROTTLED_ATTEMPTS if _THROTTLING.search(str(error)) else usual


def bucket_region(client: Any, bucket: str) -> str:
    """boto3 follows a bucket to its region; deltalake has to be told."""
    if bucket not in _regions:
        try:
            reply = client.head_bucket(Bucket=bucket)
        except botocore.exceptions.ClientError as error:  # a refusal names the region too
            reply = error.response
        if region := reply["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region"):
            _regions[bucket] = region
    return _regions.get(bucket) or str(client.meta.region_name)


def _credentials(uri: str, access: Access) -> dict[str, str]:
    if access.unsigned:
        return {"aws_skip_signature": "true"}
    _, frozen = signed_in(uri)
    keys = {"aws_access_key_id": frozen.access_key, "aws_secret_access_key": frozen.secret_key}
    return keys | ({"aws_session_token": frozen.token} if frozen.token else {})


def _endpoint(client: Any, bucket: str) -> dict[str, str]:
    region, url = client.meta.region_name, urlsplit(client.meta.endpoint_url)
    if on_aws := bool(_AWS_HOST.fullmatch(url.netloc)):
        region = bucket_region(client, bucket)
        url = urlsplit(connection().client(Access(unsigned=True), region).meta.endpoint_url)
    options = {"aws_region": region}
    if url.scheme == "https" and (bundle := connection().ca_bundle):
        options["certificate_path"] = bundle
    if _USUAL_AWS_HOST.fullmatch(url.netloc):
        return options
    # FIPS endpoints take a bucket only in the host's name. A name with a dot would not fit the certificate there.
    style = (client.meta.config.s3 or {}).get("addressing_style")
    if (style == "virtual" or (on_aws and style != "path")) and _HOST_LABEL.fullmatch(bucket):
        url = url._replace(netloc=f"{bucket}.{url.netloc}")
        options["aws_virtual_hosted_style_request"] = "true"
    return options | {"aws_endpoint_url": url.geturl(), "aws_allow_http": "true"}
