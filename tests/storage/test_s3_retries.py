"""Throttling is waited out, and credentials are looked for again. Pauses are recorded, and not slept."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

import fuzzydist
from fuzzydist.errors import StorageError
from fuzzydist.storage import s3_client, s3_delta
from fuzzydist.storage.location import storage
from fuzzydist.tables import commits
from tests.support.collections import CHEAP, collection, counts, put, rows
from tests.support.listings import contents_of, parquet_of
from tests.support.servers import KEY, SECRET, free_port

TOKEN = "a-secret-web-identity-token"


@pytest.fixture
def clock(monkeypatch):
    """`seconds` is the sum of the pauses so far. After each, `meanwhile` is called."""
    clock = SimpleNamespace(seconds=0, meanwhile=lambda: None)

    def sleep(seconds):
        clock.seconds += seconds
        clock.meanwhile()

    for module in (s3_client, commits):
        monkeypatch.setattr(module, "time", SimpleNamespace(sleep=sleep, monotonic=time.monotonic, time=time.time))
    monkeypatch.setattr(s3_delta, "ATTEMPTS", 0)  # deltalake's own pauses cannot be replaced
    return clock


@pytest.fixture
def photo(bucket, tmp_path, monkeypatch):
    """An object, and then no credentials anywhere."""
    uri = put(f"{bucket}/a.png", "a")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    return uri


@pytest.fixture
def sts(photo, tmp_path, monkeypatch):
    """Stand in for STS, which answers with the (status, code) of each of the `refusals`, and then with keys."""
    refusals = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status, code = refusals.pop(0) if refusals else (200, None)
            keys = f"<AccessKeyId>{KEY}</AccessKeyId><SecretAccessKey>{SECRET}</SecretAccessKey><SessionToken/>"
            result = f"<Credentials>{keys}<Expiration>2100-01-01T00:00:00Z</Expiration></Credentials>"
            body = f"<AssumeRoleWithWebIdentityResult>{result}</AssumeRoleWithWebIdentityResult>"
            if code:
                body = f"<Error><Code>{code}</Code><Message>{TOKEN}</Message></Error>"
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(f"<Response>{body}</Response>".encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL_STS", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/tagger")
        monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", put(tmp_path / "token", TOKEN))
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        yield refusals
        server.shutdown()


def failure_of(uri):
    with pytest.raises(StorageError) as failure:
        storage(uri).stat(uri)
    return failure.value


@pytest.mark.parametrize("refusal", ["throttle", "too many"])
def test_three_minutes_of_throttling_are_waited_out(bucket, proxy, clock, refusal):
    uri, store = put(f"{bucket}/a.parquet", data := parquet_of({"image": [b"photo"]})), storage(bucket)
    proxy.fault = lambda request: refusal if clock.seconds < 180 else None
    for call, expected in [
        (lambda: store.stat(uri).size, len(data)),
        (lambda: store.replace(f"{bucket}/new", b"new", None), True),
        (lambda: [name for name, _ in store.children(bucket)], ["a.parquet", "new"]),
    ]:
        clock.seconds = 0
        assert call() == expected
        assert clock.seconds >= 180
    clock.seconds = 0
    proxy.fault = lambda request: refusal if clock.seconds < 180 and "range" in request.headers else None
    assert contents_of(uri) == {"1": b"photo"}  # pyarrow reads through the same client
    assert clock.seconds >= 180


def test_endless_throttling_costs_minutes_once(bucket, proxy, clock, caplog):
    uri = put(f"{bucket}/a.png", "a")
    for _ in range(2):
        clock.seconds, proxy.fault = 0, lambda request: "throttle"
        assert "throttled requests for minutes" in str(failure_of(uri))
        assert 180 < clock.seconds < 420
        clock.seconds = 0
        assert failure_of(uri).kind == "unavailable"
        assert clock.seconds < 10
        proxy.fault = lambda request: None
        assert storage(uri).read(uri) == b"a"
    assert f"{bucket} is throttling requests" in caplog.text


@pytest.mark.usefixtures("in_process")
def test_a_job_outlasts_throttling_of_its_images_and_of_deltalake(bucket, proxy, clock):
    source, since = collection(f"{bucket}/photos", 1), {}

    def fault(request):
        """Each step is refused for three minutes, which is longer than an image may take."""
        steps = [("GET", "0.png"), ("PUT", "0.json"), ("PUT", "1.json"), ("GET", "0.json")]
        if (step := (request.method, request.path[-5 - request.path.endswith(".json") :])) in steps:
            return "throttle" if clock.seconds < since.setdefault(step, clock.seconds) + 180 else None
        return None

    proxy.fault = fault
    assert counts(fuzzydist.index(source, f"{bucket}/index", image_timeout=60, **CHEAP)) == (3, 0, 0)
    assert len(since) == 4
    assert len(rows(f"{bucket}/index")) == 3


def test_a_wrong_endpoint_is_reported_within_seconds(bucket, proxy, clock, monkeypatch):
    proxy.fault = lambda request: "no gateway"
    assert "answered 503" in str(failure_of(f"{bucket}/a.png"))
    assert clock.seconds < 10
    clock.seconds = 0
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    assert "Check AWS_ENDPOINT_URL" in str(failure_of(f"{bucket}/a.png"))
    assert clock.seconds < 10


@pytest.mark.parametrize("in_mid_request", [True, False])
def test_credentials_that_were_missing_are_found_later(photo, clock, tmp_path, in_mid_request):
    def provide():
        put(tmp_path / "credentials", f"[default]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n")

    if in_mid_request:
        clock.meanwhile = provide
    else:
        failure = failure_of(photo)
        assert (failure.kind, failure.cause) == ("denied", "Unable to locate credentials")
        assert "--unsigned" in failure.remedy
        assert clock.seconds < 2
        provide()
    assert storage(photo).read(photo) == b"a"
    assert s3_delta.delta_options(photo)["aws_access_key_id"] == KEY


def test_a_credential_process_that_fails_is_run_again_and_not_quoted(photo, clock, tmp_path):
    put(tmp_path / "config", f"[default]\ncredential_process = cat {tmp_path}/{TOKEN}\n")
    assert failure_of(photo).cause == "cannot get credentials from the source custom-process"
    keys = json.dumps({"Version": 1, "AccessKeyId": KEY, "SecretAccessKey": SECRET})
    clock.meanwhile = lambda: put(tmp_path / TOKEN, keys)
    assert storage(photo).read(photo) == b"a"


@pytest.mark.parametrize(
    ("status", "code", "kind", "words"),
    [
        (400, "InvalidIdentityToken", "denied", "OIDC provider"),
        (400, "ExpiredTokenException", "denied", "Renew the token in AWS_WEB_IDENTITY_TOKEN_FILE"),
        (403, "IDPRejectedClaim", "denied", "identity provider has rejected"),
        (400, "IDPCommunicationError", "denied", "cannot reach the identity provider"),
        (403, "AccessDenied", "denied", "trust policy"),
        (403, "RegionDisabledException", "denied", "turned off in this region"),
        (404, "NoSuchEntity", "denied", "AssumeRoleWithWebIdentity was refused"),
        (500, "InternalFailure", "unavailable", "Run again later"),
    ],
)
def test_a_refusal_by_sts_names_its_cause(photo, sts, clock, status, code, kind, words):
    sts += [(status, code)] * 10
    failure = failure_of(photo)
    assert (failure.kind, words in str(failure), code in str(failure)) == (kind, True, True)
    assert TOKEN not in str(failure)
    assert clock.seconds < 2


def test_a_passing_fault_of_sts_is_retried(photo, sts, clock):
    sts += [(400, "InvalidIdentityToken"), (400, "Throttling")]
    assert (storage(photo).read(photo), sts) == (b"a", [])


def test_a_missing_token_and_an_absent_sts_are_named(photo, sts, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", f"http://127.0.0.1:{free_port()}")
    assert "no answer from the credentials service" in str(failure_of(photo))
    (tmp_path / "token").unlink()
    assert f"{tmp_path}/token: No such file" in str(failure_of(photo))
