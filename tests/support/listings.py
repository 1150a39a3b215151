"""What a source lists, without Ray, and the archives that tests put images in."""

import io
import json
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq

from fuzzydist.option_kinds import options_in
from fuzzydist.options import SourceOptions
from fuzzydist.sources.member_cache import MemberCache
from fuzzydist.sources.reading import ImageReader
from fuzzydist.sources.registry import open_source


def opened(location, vectors=False, **options):
    checked = {name: options_in(SourceOptions)[name].check(value, name) for name, value in options.items()}
    return open_source(str(location), SourceOptions(**checked), MemberCache(), vectors=vectors)


def listed(source):
    found = [row for batch in source.batches() for row in batch.to_pylist()]
    assert len({row["uri"] for row in found}) == len(found), "an image is listed twice"
    return found


def labels_of(location, root=None, **options):
    """Return each image's labels by its key below `root`. "None of these" is None, to tell it from no labels."""
    return {
        row["uri"].removeprefix(f"{root or location}").lstrip("/#"): None
        if row["none_of_these"]
        else row["source_labels"]
        for row in listed(opened(location, **options))
    }


def contents_of(location):
    """Return each image's bytes by its key, as a worker reads them. Reading one by its key alone must give the same."""
    rows, reader = listed(opened(location)), ImageReader()
    found = {row["uri"]: content for row, content in zip(rows, reader.read_listed(rows), strict=True)}
    assert all(reader.read(uri) == content for uri, content in found.items() if isinstance(content, bytes))
    return {uri.removeprefix(f"{location}").lstrip("/#"): content for uri, content in found.items()}


def _pairs(members):
    return members.items() if isinstance(members, dict) else members


def tar_of(members):
    """A member is bytes, or a link as its type and its target."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in _pairs(members):
            info = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (info.type, info.linkname), content = content, b""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


def zip_of(members, compression=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", compression) as archive:
        for name, content in _pairs(members):
            archive.writestr(name, content)
    return data.getvalue()


def parquet_of(columns, features=None, **settings):
    """`features` are stored as Hugging Face's `datasets` stores them."""
    table, sink = pa.table(columns), io.BytesIO()
    if features:
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, sink, **settings)
    return sink.getvalue()
