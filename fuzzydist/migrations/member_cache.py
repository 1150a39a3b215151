"""Earlier releases' entries in the cache of containers' members. The first knew only tars."""

import itertools
import json
import re
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.storage.base import OTHER, RAW_SUFFIXES


def upgraded_entry(listing: pa.Table) -> pa.Table | None:
    """Return an entry in today's form, or None if it shows signs of the samples that that release misread."""
    if (notes := listing.schema.metadata.get(b"tar")) is None:
        return listing
    rows = listing.to_pylist()
    members = [row for row in rows if row["origin"]]
    has_dotted_name = any(row["uri"][len(row["origin"]) + 1 :].rpartition("/")[2].count(".") > 1 for row in members)
    has_repeated_name = any(one["offset"] > next_one["offset"] for one, next_one in itertools.pairwise(members))
    if has_dotted_name or has_repeated_name or any(len(row["source_labels"]) > 1 for row in members):
        return None
    version, passed_over, complete = json.loads(notes)
    schema = listing.schema.with_metadata(
        {b"members": json.dumps([version, {OTHER: passed_over} if passed_over else {}, complete])}
    )
    return pa.Table.from_pylist([row | {"source_labels": row["source_labels"] or None} for row in rows], schema)


def lacks_linked_files(uri: str, listing: pa.Table) -> bool:
    """Whether this is an entry of a Parquet file from before the files that its rows name were noted."""
    return uri.lower().endswith(".parquet") and len(listing) > 0 and "linked" not in listing.column_names


def has_unread_raw_photos(passed_over: Collection[str]) -> bool:
    """Whether this is an entry from before raw photos were read, of an archive that has some."""
    return not set(passed_over).isdisjoint(RAW_SUFFIXES)


def may_have_wrong_labels(uri: str, listing: pa.Table, passed_over: Collection[str]) -> bool:
    """Whether an entry from before accounts of labels shows signs of what was misread then.

    The others are kept, because scanning a tar means reading all of it.
    """
    labels = pc.unique(pc.list_flatten(listing["source_labels"])).to_pylist()
    if any(re.fullmatch(r"-1(\.0|00)?|[-+]?\d\.\d+e[-+]\d\d", label) for label in labels):
        return True
    if uri.lower().endswith(".zip"):  # its names may have been decoded wrongly, and only its directory is read
        return True
    takes_folder_labels = listing["source_labels"].null_count > 0
    return takes_folder_labels and not {".cls", ".csv", ".jsonl", ".yaml"}.isdisjoint(passed_over)
