import os
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import boto3
import pytest
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from fuzzydist.storage import s3_listing
from fuzzydist.storage.location import storage
from fuzzydist.storage.s3_events import read_objects
from tests.support.collections import put
from tests.support.deployment import program, running, service
from tests.support.servers import MINIO, free_port, wait_until


@pytest.fixture(scope="module")
def seaweedfs(tmp_path_factory):
    """Run the S3 server of `deploy/compose.yaml`, and yield the variables that reach it."""
    folder, port, path = tmp_path_factory.mktemp("weed"), free_port(), os.path.dirname(program("weed"))
    moved = {"/data": folder, "0.0.0.0": "127.0.0.1", "9000": port}
    moved |= {inner: free_port() for inner in ("9333", "8888", "9340")}
    command, keys = service("s3", {"MINIO_PASSWORD": "a-password"}, moved)
    url = f"http://127.0.0.1:{port}"
    client = boto3.Session(*(keys[f"AWS_{name}"] for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"))).client(
        "s3", endpoint_url=url, config=Config(retries={"total_max_attempts": 1})
    )

    def has_its_bucket():
        with suppress(BotoCoreError, ClientError):
            return client.head_bucket(Bucket="tags")

    with running(command, keys | {"PATH": f"{path}{os.pathsep}{os.defpath}"}, folder / "server.log"):
        wait_until(has_its_bucket, what="SeaweedFS")
        yield keys | {"AWS_ENDPOINT_URL": url}


@pytest.fixture
def on_seaweedfs(seaweedfs, monkeypatch):
    for name, value in seaweedfs.items():
        monkeypatch.setenv(name, value)
    return f"s3://tags/{uuid.uuid4().hex[:8]}"


@pytest.mark.parametrize("server", ["bucket", "on_seaweedfs"])
@pytest.mark.parametrize(("too_many", "ranges"), [(256, 2), (2, 2), (2, 7), (2, 99)])
def test_a_walk_finds_each_object_once(request, server, monkeypatch, too_many, ranges):
    bucket = request.getfixturevalue(server)
    keys = ["top.jpg", "a.jpg", "a-b/1.jpg", "a/1.jpg", "a/b/c/d/2.JPG", "a0.jpg", "ab/é/1.jpg", "z/9.jpg"]
    keys += [f"many/{number}{rest}" for number in range(20) for rest in ("/1.jpg", "/x/2.jpg", ".jpg", "-.jpg")]
    keys += [f"near/{name}/{number}.jpg" for name in ("a", "a b", "a-b", "a.b", "a0", "b") for number in range(14)]
    for key in [*keys, "a/notes.txt", ".trash/1.jpg", "../photos2/1.jpg"]:
        put(f"{bucket}/photos/{key}".replace("photos/../", ""), "x")
    storage(bucket).write(f"{bucket}/photos/empty/", b"")
    real = s3_listing.request

    class SmallPages:
        def __init__(self, client):
            self.list_objects_v2 = lambda **arguments: client.list_objects_v2(**arguments, MaxKeys=13)

    monkeypatch.setattr(s3_listing, "TOO_MANY_PREFIXES", too_many)
    monkeypatch.setattr(s3_listing, "RANGES", ranges)
    monkeypatch.setattr(s3_listing, "request", lambda uri, call: real(uri, lambda client: call(SmallPages(client))))
    parts = list(storage(bucket).walk(f"{bucket}/photos", (".jpg",)))
    assert sorted(uri for part in parts for uri in part.uris) == sorted(f"{bucket}/photos/{key}" for key in keys)
    assert sum(part.passed_over.total() for part in parts) == 2


def test_a_listing_gives_what_plain_boto3_gives(bucket, s3):
    names = ["a&amp;b", "<Key>x", "<Contents>", "50% + #?;", "%2F", " é 写真 ", 'it\'s "so"', "tab\there"]
    for name in names:
        put(f"{bucket}/{name}", name)
    expected = {
        item["Key"]: (item["ETag"].strip('"'), item["Size"], item["LastModified"].timestamp(), False)
        for item in s3.list_objects_v2(Bucket=bucket[5:])["Contents"]
    }
    assert sorted(expected) == sorted(names)
    assert dict(storage(bucket).children(bucket)) == expected


LISTING = """<?xml version="1.0" encoding="UTF-8"?>
<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/"><IsTruncated>true</IsTruncated>
<Contents><Key>a&amp;b&#x20;&#150;é%2B+c</Key><LastModified>2026-01-02T03:04:05.678Z</LastModified>
<ETag>&quot;abc&#34;</ETag><Size>7</Size><Owner><ID>1</ID></Owner><StorageClass>GLACIER</StorageClass></Contents>
<CommonPrefixes><Prefix>line&#13;é%2B/</Prefix></CommonPrefixes><NextContinuationToken>a&lt;b</NextContinuationToken>
</ListBucketResult>"""


def parsed(body, handler=None):
    """Return what boto3 gives for this reply, without a server."""
    client = boto3.Session().client("s3", config=Config(retries={"total_max_attempts": 1}))
    raw = SimpleNamespace(stream=lambda: [body.encode()])
    client.meta.events.register("before-send", lambda request, **_: AWSResponse(request.url, 200, {}, raw))
    if handler:
        client.meta.events.register("before-parse.s3.ListObjectsV2", handler)
    reply = client.list_objects_v2(Bucket="photos")
    fields = ("Key", "ETag", "Size", "LastModified", "StorageClass")
    return reply | {"Contents": [[item.get(name) for name in fields] for item in reply["Contents"]]}


@pytest.mark.parametrize(
    "body",
    [
        LISTING,
        LISTING.replace(' xmlns="http://s3.amazonaws.com/doc/2006-03-01/"', ""),
        re.sub(r"<(/?)(?=\w)", r"<\1s3:", LISTING).replace("xmlns", "xmlns:s3"),
        LISTING.replace("<IsTruncated>", "<EncodingType>url</EncodingType><IsTruncated>"),
        LISTING.replace("<Key>", "<Key><![CDATA[<Size>]]>"),
        LISTING.replace("2026-01-02T03:04:05.678Z", "Fri, 02 Jan 2026 03:04:05 GMT"),
        re.sub("<ETag>.*</ETag>", "", LISTING),
    ],
    ids=["usual", "no namespace", "prefixed", "URL-encoded", "CDATA", "HTTP date", "no ETag"],
)
def test_a_reply_is_parsed_as_botocore_parses_it(body):
    assert parsed(body, read_objects) == parsed(body)


def test_a_truncated_reply_is_a_server_error():
    with pytest.raises(ClientError, match="500"):
        parsed(LISTING[:-20], read_objects)


@pytest.mark.skipif(not MINIO, reason="moto's conditional writes are not atomic")
@pytest.mark.parametrize("where", ["tmp_path", "bucket", "on_seaweedfs"])
def test_a_conditional_write_has_one_winner(request, where):
    place = str(request.getfixturevalue(where))
    uri, store, tag = f"{place}/model.json", storage(place), None
    for race in range(4):
        with ThreadPoolExecutor(6) as pool:
            won = list(pool.map(store.replace, [uri] * 6, [f"{race} {n}".encode() for n in range(6)], [tag] * 6))
        assert sum(won) == 1
        content, tag = store.read_with_etag(uri)
        assert content == f"{race} {won.index(True)}".encode()
