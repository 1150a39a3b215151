"""The boto3 clients of a process: their settings, their retries, and what their errors mean."""

import logging
import os
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self, TypeVar

import boto3
import botocore.exceptions
import botocore.parsers
import botocore.session
import urllib3.exceptions
from botocore.config import Config

from fuzzydist.errors import ErrorKind, StorageError
from fuzzydist.options import BucketOptions
from fuzzydist.storage.s3_credentials import CHECK_CREDENTIALS, code_and_status, lookup_failure, may_pass
from fuzzydist.storage.s3_events import add_content_md5, agree_to_pay, read_objects

log = logging.getLogger(__name__)

T = TypeVar("T")

ATTEMPTS = 6
THROTTLED_ATTEMPTS = 26  # about five minutes, in which S3 can spread a busy prefix over more servers
LOOKUPS = 3  # of credentials; few, so that a user who has none is told soon
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 20
STALL_SECONDS = 15
CONNECTIONS = 32
RENEWAL_SECONDS = 2

_SETTINGS = ("AWS_", "REQUESTS_CA_BUNDLE")
_EXPIRED = {"ExpiredToken", "TokenRefreshRequired", "InvalidToken", "InvalidTokenId", "InvalidAccessKeyId"}
_TRANSIENT = {"RequestTimeout", "ConditionalRequestConflict", "IncompleteBody"}
_THROTTLING = ("SlowDown", "Throttling", "RequestLimitExceeded", "TooManyRequests")  # the starts of such codes
_BROKEN_CONNECTION = (
    botocore.exceptions.ConnectionError,
    botocore.exceptions.HTTPClientError,
    botocore.exceptions.IncompleteReadError,
    botocore.exceptions.ResponseStreamingError,
    botocore.parsers.ResponseParserError,
    urllib3.exceptions.HTTPError,
)
_lock = threading.Lock()
# The buckets that have throttled a request to the end, and served none since. If every further request waited as long,
# a job would take minutes for each image.
_overloaded: set[str] = set()


@dataclass(frozen=True)
class Access:
    """How requests to one bucket are made."""

    unsigned: bool = False
    requester_pays: bool = False

    @classmethod
    def to(cls, bucket: str) -> Self:
        options = BucketOptions.in_force()
        return cls(bucket in (options.unsigned or ()), bucket in (options.requester_pays or ()))


class Connection:
    """The AWS settings as they were read at one time, and the clients made from them."""

    def __init__(self) -> None:
        settings = botocore.session.get_session()
        self.session = boto3.Session(botocore_session=settings)
        self.ca_bundle: str | None = settings.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")
        self.created = time.monotonic()
        self._clients: dict[tuple[Access, str | None], Any] = {}

    def credentials(self) -> Any:
        """Return the keys that hold now, or raise whatever their source raises."""
        with _lock:
            found = self.session.get_credentials()
        if found is None:
            raise botocore.exceptions.NoCredentialsError
        return found.get_frozen_credentials()

    def client(self, access: Access, region: str | None = None) -> Any:
        with _lock:  # a session is not safe for threads, though its clients are
            if (access, region) not in self._clients:
                self._clients[access, region] = self._new_client(access, region)
            return self._clients[access, region]

    def _new_client(self, access: Access, region: str | None) -> Any:
        config = Config(
            retries={"total_max_attempts": 1},
            connect_timeout=5,
            read_timeout=STALL_SECONDS,
            max_pool_connections=CONNECTIONS,
            # Other providers reject the checksums that boto3 sends to AWS by default.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        if access.unsigned:  # such a client does not even look for credentials
            config = config.merge(Config(signature_version=botocore.UNSIGNED))
        client = self.session.client("s3", region_name=region, config=config)
        client.meta.events.register("before-parse.s3.ListObjectsV2", read_objects)
        for upload in ("PutObject", "UploadPart"):
            client.meta.events.register(f"before-parameter-build.s3.{upload}", add_content_md5)
        if access.requester_pays:
            client.meta.events.register("before-call.s3", agree_to_pay)
        return client


def split(uri: str) -> tuple[str, str]:
    """Return the bucket and the key."""
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return bucket, key


def request(uri: str, call: Callable[[Any], T]) -> T:
    """Return `call(client)`, and retry it with back-off after a failure that may pass.

    botocore's own retries do not cover a body that breaks off, nor a credentials file that was rewritten.
    """
    attempt = throttled = 0
    bucket = split(uri)[0]
    access = Access.to(bucket)
    renewed = access.unsigned  # then there is nothing to renew
    while True:
        try:
            result = call((connection() if access.unsigned else signed_in(uri)[0]).client(access))
            _overloaded.discard(bucket)
            return result
        except botocore.exceptions.ClientError as error:
            code, status = code_and_status(error)
            if _is_throttling(error):
                throttled += 1
                _wait_out_throttling(uri, error, throttled)
                continue
            # A reply to HEAD has no body, so its code is only the status.
            if (code in _EXPIRED or code in ("400", "403")) and not renewed:
                renewed = True
                # A 403 may simply be one of many refusals, so the slow reconnection is limited in rate.
                if code != "403" or time.monotonic() - connection().created > RENEWAL_SECONDS:
                    renew_credentials()
                continue
            failure = _refusal(uri, code, status)
            if not (code in _TRANSIENT or (status >= 500 and status != 501)):
                raise failure from error
        except botocore.exceptions.SSLError:
            remedy = "If a private authority signed the server's certificate, name its file in AWS_CA_BUNDLE"
            failure = StorageError(ErrorKind.UNAVAILABLE, "no secure connection to S3 (SSLError)", uri, remedy)
        except _BROKEN_CONNECTION as error:
            cause = f"no answer from S3 ({type(error).__name__})"
            failure = StorageError(ErrorKind.UNAVAILABLE, cause, uri, "Check AWS_ENDPOINT_URL and the network")
        except botocore.exceptions.ParamValidationError as error:
            raise StorageError(ErrorKind.BAD_NAME, "not a valid S3 address", uri, "Check the bucket's name") from error
        except botocore.exceptions.BotoCoreError as error:
            raise StorageError(ErrorKind.DENIED, str(error).rstrip("."), uri, CHECK_CREDENTIALS) from error
        attempt += 1
        if attempt == ATTEMPTS:
            raise failure
        pause(attempt)


def signed_in(uri: str) -> tuple[Connection, Any]:
    """Return a connection that has credentials, and those. A client made without any would never look again."""
    attempt = 0
    while True:
        used = connection()
        try:
            return used, used.credentials()
        except Exception as error:  # a source may be a file, a program or a service
            attempt += 1
            if connection() is used:  # or else another thread has renewed it
                renew_credentials()
            if attempt == LOOKUPS or not may_pass(error):
                raise lookup_failure(uri, split(uri)[0], error) from error
        pause(attempt + 1)


def pause(attempt: int) -> None:
    time.sleep(min(FIRST_PAUSE_SECONDS * 2 ** (attempt - 1), LONGEST_PAUSE_SECONDS) * random.uniform(0.5, 1))


def _is_throttling(error: botocore.exceptions.ClientError) -> bool:
    """A reply to HEAD has no code. A 503 without a request id may be a proxy's answer to a wrong endpoint."""
    code, status = code_and_status(error)
    is_from_s3 = "x-amz-request-id" in error.response.get("ResponseMetadata", {}).get("HTTPHeaders", {})
    return code.startswith(_THROTTLING) or status == 429 or (status == 503 and is_from_s3)


def _wait_out_throttling(uri: str, error: botocore.exceptions.ClientError, attempt: int) -> None:
    bucket = split(uri)[0]
    if attempt >= (ATTEMPTS if bucket in _overloaded else THROTTLED_ATTEMPTS):
        _overloaded.add(bucket)
        cause = f"S3 has throttled requests for minutes ({code_and_status(error)[0]})"
        raise StorageError(ErrorKind.UNAVAILABLE, cause, uri, "Run again later, or with fewer --workers") from error
    if attempt == ATTEMPTS:
        _warn_of_throttling(bucket, int(time.monotonic() // 60))
    pause(attempt)


@lru_cache(maxsize=8)
def _warn_of_throttling(bucket: str, minute: int) -> None:
    """The cache keeps this to one warning a minute, however many threads wait."""
    log.warning("s3://%s is throttling requests. Each is tried again for about five minutes.", bucket)


def renew_credentials() -> None:
    """Read the settings anew. boto3 renews credentials that state an expiry, but never rereads a file."""
    _connect.cache_clear()


def connection() -> Connection:
    with _lock:
        return _connect(tuple((name, os.environ[name]) for name in os.environ if name.startswith(_SETTINGS)))


@lru_cache(maxsize=1)
def _connect(settings: tuple[tuple[str, str], ...]) -> Connection:
    """`settings` is only the cache's key."""
    return Connection()


def _denied(uri: str) -> str:
    bucket = split(uri)[0]
    access = Access.to(bucket)
    if access.unsigned:
        return f"The bucket does not allow this without credentials. Leave {bucket} out of --unsigned"
    remedy = f"{CHECK_CREDENTIALS} and their permissions"
    if access.requester_pays:
        return remedy
    return f"{remedy}. A public bucket may need --unsigned {bucket}, and one that charges, --requester-pays {bucket}"


def _refusal(uri: str, code: str, status: int) -> StorageError:
    if code == "NoSuchBucket":
        return StorageError(ErrorKind.MISSING, "no such bucket", uri, "Check its name and AWS_ENDPOINT_URL")
    if status == 404:
        return StorageError(ErrorKind.MISSING, "no such object", uri, "Check the address")
    if code == "InvalidObjectState":
        return StorageError(ErrorKind.ARCHIVED, "the object is archived", uri, "Restore it")
    if status in (401, 403) or code in _EXPIRED:
        return StorageError(ErrorKind.DENIED, f"access denied ({code})", uri, _denied(uri))
    return StorageError(ErrorKind.UNAVAILABLE, f"S3 answered {status} ({code})", uri, "Run again later")
