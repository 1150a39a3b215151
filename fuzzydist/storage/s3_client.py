"""The one boto3 client of a process: its settings, its retries, and what its errors mean."""

import os
import random
import threading
import time
from collections import namedtuple
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import boto3
import botocore.exceptions
import botocore.parsers
import urllib3.exceptions
from botocore.config import Config

from fuzzydist.errors import ErrorKind, StorageError
from fuzzydist.storage.s3_replies import read_objects

T = TypeVar("T")

ATTEMPTS = 6
FIRST_PAUSE_SECONDS = 0.25
STALL_SECONDS = 15
CONNECTIONS = 32
RENEWAL_SECONDS = 2

_EXPIRED = {"ExpiredToken", "TokenRefreshRequired", "InvalidToken", "InvalidTokenId", "InvalidAccessKeyId"}
_TRANSIENT = {"RequestTimeout", "SlowDown", "ConditionalRequestConflict", "IncompleteBody"}
_CREDENTIALS = "Check the AWS credentials (AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)"
_BROKEN_CONNECTION = (
    botocore.exceptions.ConnectionError,
    botocore.exceptions.HTTPClientError,
    botocore.exceptions.IncompleteReadError,
    botocore.exceptions.ResponseStreamingError,
    botocore.parsers.ResponseParserError,
    urllib3.exceptions.HTTPError,
)
_lock = threading.Lock()
_Connection = namedtuple("_Connection", ["session", "client", "created"])


def split(uri: str) -> tuple[str, str]:
    """Return the bucket and the key."""
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return bucket, key


def request(uri: str, call: Callable[[Any], T]) -> T:
    """Return `call(client)`, and retry it with back-off after a failure that may pass.

    botocore's own retries do not cover a body that breaks off, nor a credentials file that was rewritten.
    """
    attempt = 0
    renewed = False
    while True:
        try:
            return call(_current().client)
        except botocore.exceptions.ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            # A reply to HEAD has no body, so its code is only the status.
            if (code in _EXPIRED or code in ("400", "403")) and not renewed:
                renewed = True
                # A 403 may simply be one of many refusals, so the slow reconnection is limited in rate.
                if code != "403" or time.monotonic() - _current().created > RENEWAL_SECONDS:
                    renew_credentials()
                continue
            failure = _refusal(uri, code, status)
            if not (code in _TRANSIENT or status == 429 or (status >= 500 and status != 501)):
                raise failure from error
        except _BROKEN_CONNECTION as error:
            cause = f"no answer from S3 ({type(error).__name__})"
            failure = StorageError(ErrorKind.UNAVAILABLE, cause, uri, "Check AWS_ENDPOINT_URL and the network")
        except botocore.exceptions.ParamValidationError as error:
            raise StorageError(ErrorKind.BAD_NAME, "not a valid S3 address", uri, "Check the bucket's name") from error
        except botocore.exceptions.CredentialRetrievalError as error:  # not quoted, as its text may hold a secret
            raise StorageError(ErrorKind.DENIED, "cannot get credentials", uri, _CREDENTIALS) from error
        except botocore.exceptions.BotoCoreError as error:
            raise StorageError(ErrorKind.DENIED, str(error).rstrip("."), uri, _CREDENTIALS) from error
        attempt += 1
        if attempt == ATTEMPTS:
            raise failure
        pause(attempt)


def pause(attempt: int) -> None:
    time.sleep(FIRST_PAUSE_SECONDS * 2 ** (attempt - 1) * random.uniform(0.5, 1))


def renew_credentials() -> None:
    """Read the settings anew. boto3 renews credentials that state an expiry, but never rereads a file."""
    _connect.cache_clear()


def delta_options(uri: str) -> dict[str, str]:
    """Return the settings that give deltalake's S3 client the endpoint and credentials that boto3 has now."""

    def options(client: Any) -> dict[str, str]:
        credentials = _current().session.get_credentials()
        if credentials is None:
            raise botocore.exceptions.NoCredentialsError
        frozen = credentials.get_frozen_credentials()
        found = {
            "aws_access_key_id": frozen.access_key,
            "aws_secret_access_key": frozen.secret_key,
            "aws_region": client.meta.region_name,
            "aws_conditional_put": "etag",
            "timeout": f"{4 * STALL_SECONDS}s",
            "max_retries": str(ATTEMPTS),
        }
        if frozen.token:
            found["aws_session_token"] = frozen.token
        endpoint = client.meta.endpoint_url
        if endpoint.endswith(".amazonaws.com") and ".vpce." not in endpoint:
            # boto3 follows a bucket to its region; deltalake has to be told.
            return found | {"aws_region": _region(split(uri)[0]) or client.meta.region_name}
        return found | {"aws_endpoint_url": endpoint, "aws_allow_http": "true"}

    return request(uri, options)


@lru_cache
def _region(bucket: str) -> str | None:
    try:
        reply = _current().client.head_bucket(Bucket=bucket)
    except botocore.exceptions.ClientError as error:  # a refusal names the region too
        reply = error.response
    region: str | None = reply["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")
    return region


def _current() -> _Connection:
    with _lock:
        return _connect(tuple((name, os.environ[name]) for name in os.environ if name.startswith("AWS_")))


@lru_cache(maxsize=1)
def _connect(settings: tuple[tuple[str, str], ...]) -> _Connection:
    """`settings` is only the cache's key."""
    session = boto3.Session()
    config = Config(
        retries={"total_max_attempts": 1},
        connect_timeout=5,
        read_timeout=STALL_SECONDS,
        max_pool_connections=CONNECTIONS,
        # Other providers reject the checksums that boto3 sends to AWS by default.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    client = session.client("s3", config=config)
    client.meta.events.register("before-parse.s3.ListObjectsV2", read_objects)
    return _Connection(session, client, time.monotonic())


def _refusal(uri: str, code: str, status: int) -> StorageError:
    if code == "NoSuchBucket":
        return StorageError(ErrorKind.MISSING, "no such bucket", uri, "Check its name and AWS_ENDPOINT_URL")
    if status == 404:
        return StorageError(ErrorKind.MISSING, "no such object", uri, "Check the address")
    if code == "InvalidObjectState":
        return StorageError(ErrorKind.ARCHIVED, "the object is archived", uri, "Restore it")
    if status in (401, 403) or code in _EXPIRED:
        return StorageError(ErrorKind.DENIED, f"access denied ({code})", uri, f"{_CREDENTIALS} and their permissions")
    return StorageError(ErrorKind.UNAVAILABLE, f"S3 answered {status} ({code})", uri, "Run again later")
