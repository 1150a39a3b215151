"""Archived objects: when a plan tries them again. The proxy adds what AWS says of them, which MinIO cannot."""

import pytest

from fuzzydist.descriptors.registry import new_recipe
from fuzzydist.storage.location import storage
from fuzzydist.storage.scratch import scratch
from fuzzydist.tables.commits import Change, Writer
from fuzzydist.tables.features import index_table
from fuzzydist.tables.plan import Plan, RedoPolicy
from fuzzydist.tables.shards import write_shard
from fuzzydist.tables.table import Table
from tests.support.collections import put
from tests.support.listings import listed, opened
from tests.support.proxy import proxy_to

GLACIER = [("x-amz-storage-class", "GLACIER")]
RESTORED = [*GLACIER, ("x-amz-restore", 'ongoing-request="false", expiry-date="Fri, 01 Jan 2100 00:00:00 GMT"')]
FREQUENT_TIER = [("x-amz-storage-class", "INTELLIGENT_TIERING")]
ARCHIVE_TIER = [*FREQUENT_TIER, ("x-amz-archive-status", "ARCHIVE_ACCESS")]


@pytest.fixture
def aws(s3, s3_port, monkeypatch):
    """A proxy that adds its `added_headers` to every reply about an image."""
    with proxy_to(s3_port) as proxy:

        class Handler(proxy.RequestHandlerClass):
            def answer(self, request, status, headers, *rest, **more):
                added = proxy.added_headers if self.path.endswith(".jpg") else []
                super().answer(request, status, [*headers, *added], *rest, **more)

        proxy.RequestHandlerClass, proxy.added_headers = Handler, []
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy


def table_of_archived_rows(location, source):
    table = Table.create(str(location), "index", new_recipe("orb", 32))
    rows = [row | {"error_kind": "archived", "error": "the object is archived"} for row in listed(opened(source))]
    Writer(table).commit([Change([write_shard(table.location, index_table(rows))])])
    return table


def redone(source, table, **policy):
    with scratch() as space:
        plan = Plan(opened(source), table, RedoPolicy(**policy), space)
        return [row["error_kind"] for revision in plan.revisions() for row in revision.redo.to_pylist()]


def test_an_object_in_an_archive_tier_is_left_alone_until_it_is_back(aws, bucket, tmp_path):
    put(f"{bucket}/photos/1.jpg", "image")
    table = table_of_archived_rows(tmp_path / "index", f"{bucket}/photos")
    aws.added_headers = ARCHIVE_TIER
    assert redone(f"{bucket}/photos", table) == []
    assert redone(f"{bucket}/photos", table, retry_failed=True) == [None]
    aws.added_headers = FREQUENT_TIER
    assert redone(f"{bucket}/photos", table) == [None]


@pytest.mark.parametrize("gives_version", [False, True])
def test_a_manifests_glacier_object_is_read_once_it_is_restored(aws, bucket, tmp_path, gives_version):
    uri = put(f"{bucket}/1.jpg", "image")
    version = storage(uri).stat(uri).version if gives_version else ""
    manifest = put(tmp_path / "inventory.csv", f"path,version,storage_class\n{uri},{version},GLACIER\n")
    aws.added_headers = GLACIER
    table = table_of_archived_rows(tmp_path / "index", manifest)
    assert redone(manifest, table, retry_failed=True) == []
    aws.added_headers = RESTORED
    aws.requests.clear()
    assert redone(manifest, table) == ([] if gives_version else [None])
    assert bool(aws.requests) != gives_version  # an inventory is there to spare those requests
    assert redone(manifest, table, retry_failed=True) == [None]
