"""The boto3 clients of a process: their settings, their retries, and what their errors mean."""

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
from fuzzydist.storage.s3_events import add_content_md5, agree_to_pay, read_objects

T = TypeVar("T")

ATTEMPTS = 6
FIRST_PAUSE_SECONDS = 0.25
STALL_SECONDS = 15
CONNECTIONS = 32
RENEWAL_SECONDS = 2

_SETTINGS = ("AWS_", "REQUESTS_CA_BUNDLE")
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
_UNUSABLE_CREDENTIALS = (
    botocore.exceptions.NoCredentialsError,
    botocore.exceptions.PartialCredentialsError,
    botocore.exceptions.SSOError,
    botocore.exceptions.TokenRetrievalError,
)
_lock = threading.Lock()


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
    attempt = 0
    access = Access.to(split(uri)[0])
    renewed = access.unsigned  # then there is nothing to renew
    while True:
        try:
            return call(connection().client(access))
        except botocore.exceptions.ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            # A reply to HEAD has no body, so its code is only the status.
            if (code in _EXPIRED or code in ("400", "403")) and not renewed:
                renewed = True
                # A 403 may simply be one of many refusals, so the slow reconnection is limited in rate.
                if code != "403" or time.monotonic() - connection().created > RENEWAL_SECONDS:
                    renew_credentials()
                continue
            failure = _refusal(uri, code, status)
            if not (code in _TRANSIENT or status == 429 or (status >= 500 and status != 501)):
                raise failure from error
        except botocore.exceptions.SSLError:
            remedy = "If a private authority signed the server's certificate, name its file in AWS_CA_BUNDLE"
            failure = StorageError(ErrorKind.UNAVAILABLE, "no secure connection to S3 (SSLError)", uri, remedy)
        except _BROKEN_CONNECTION as error:
            cause = f"no answer from S3 ({type(error).__name__})"
            failure = StorageError(ErrorKind.UNAVAILABLE, cause, uri, "Check AWS_ENDPOINT_URL and the network")
        except botocore.exceptions.ParamValidationError as error:
            raise StorageError(ErrorKind.BAD_NAME, "not a valid S3 address", uri, "Check the bucket's name") from error
        except botocore.exceptions.CredentialRetrievalError as error:  # not quoted, as its text may hold a secret
            raise StorageError(ErrorKind.DENIED, "cannot get credentials", uri, _no_credentials(uri)) from error
        except _UNUSABLE_CREDENTIALS as error:
            raise StorageError(ErrorKind.DENIED, str(error).rstrip("."), uri, _no_credentials(uri)) from error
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


def connection() -> Connection:
    with _lock:
        return _connect(tuple((name, os.environ[name]) for name in os.environ if name.startswith(_SETTINGS)))


@lru_cache(maxsize=1)
def _connect(settings: tuple[tuple[str, str], ...]) -> Connection:
    """`settings` is only the cache's key."""
    return Connection()


def _no_credentials(uri: str) -> str:
    return f"{_CREDENTIALS}. If the bucket is public, give --unsigned {split(uri)[0]}"


def _denied(uri: str) -> str:
    bucket = split(uri)[0]
    access = Access.to(bucket)
    if access.unsigned:
        return f"The bucket does not allow this without credentials. Leave {bucket} out of --unsigned"
    remedy = f"{_CREDENTIALS} and their permissions"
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
