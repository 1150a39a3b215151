from concurrent.futures import ThreadPoolExecutor

import pytest

from fuzzydist.storage import s3_listing
from fuzzydist.storage.location import storage
from tests.support.collections import put
from tests.support.servers import MINIO


@pytest.mark.parametrize("too_many", [256, 2])
def test_a_walk_finds_each_object_once(bucket, s3, monkeypatch, too_many):
    keys = ["top.jpg", "a.jpg", "a-b/1.jpg", "a/1.jpg", "a/b/c/d/2.JPG", "a0.jpg", "ab/é/1.jpg", "z/9.jpg"]
    keys += [f"many/{number}{rest}" for number in range(20) for rest in ("/1.jpg", "/x/2.jpg", ".jpg", "-.jpg")]
    for key in [*keys, "a/notes.txt", ".trash/1.jpg", "../photos2/1.jpg"]:
        put(f"{bucket}/photos/{key}".replace("photos/../", ""), "x")
    s3.put_object(Bucket=bucket[5:], Key="photos/empty/")
    real = s3_listing.request

    class SmallPages:
        def __init__(self, client):
            self.list_objects_v2 = lambda **arguments: client.list_objects_v2(**arguments, MaxKeys=13)

    monkeypatch.setattr(s3_listing, "TOO_MANY_PREFIXES", too_many)
    monkeypatch.setattr(s3_listing, "RANGES", 2)
    monkeypatch.setattr(s3_listing, "request", lambda uri, call: real(uri, lambda client: call(SmallPages(client))))
    parts = list(storage(bucket).walk(f"{bucket}/photos", (".jpg",)))
    assert sorted(uri for part in parts for uri in part.uris) == sorted(f"{bucket}/photos/{key}" for key in keys)
    assert sum(part.passed_over for part in parts) == 2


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


@pytest.mark.skipif(not MINIO, reason="moto's conditional writes are not atomic")
def test_a_conditional_write_has_one_winner(place):
    uri, store, tag = f"{place}/model.json", storage(place), None
    for race in range(4):
        with ThreadPoolExecutor(6) as pool:
            won = list(pool.map(store.replace, [uri] * 6, [f"{race} {n}".encode() for n in range(6)], [tag] * 6))
        assert sum(won) == 1
        content, tag = store.read_tagged(uri)
        assert content == f"{race} {won.index(True)}".encode()
