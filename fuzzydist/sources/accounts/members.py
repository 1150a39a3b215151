"""The account of a container. What is a fault in it depends on whether its folders' names are taken for labels."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.sources.accounts.account import NAME_THE_ENCODING, NOT_READ, AccountLine, account_line

CLASS_FOLDERS = "class folders"
_PACKED = "packed annotation files"
_ANNOTATION_NAMES = ("metadata.jsonl", "metadata.csv", "data.yaml", "annotations.xml", "_classes.csv", "_annotations.")
_UNPACK = "Unpack it. A zip can also be the source itself. If its folders are the classes, give --label-depth 1"


def packed_annotations(container: str, name: str) -> list[AccountLine]:
    """Return a line for a member whose name says that it holds annotations."""
    is_annotation = name.rpartition("/")[2].lower().startswith(_ANNOTATION_NAMES)
    return [account_line(_PACKED, NOT_READ, 1, [f"{container}#{name}"], _UNPACK)] if is_annotation else []


def without_packed_annotations(lines: Iterable[AccountLine]) -> list[AccountLine]:
    """They are no fault if they have been read, or if the folders are known to be the classes."""
    return [line for line in lines if line["what"] != _PACKED]


def garbled_classes(container: str, encoding: str | None, members: pa.Table, taken: pa.Table) -> list[AccountLine]:
    """`taken` are those of the `members` that the source lists, with their labels."""
    if "is_garbled" not in members.column_names or not pc.any(members["is_garbled"]).as_py():
        return []
    garbled = members["uri"].filter(pc.and_(members["is_garbled"], members["source_labels"].is_null()))
    labels = taken["source_labels"].filter(pc.is_in(taken["uri"], garbled.combine_chunks()))
    # A folder outside the container has no garbled name. A tar's names have escapes for such bytes.
    names = [name for name in pc.unique(pc.list_flatten(labels)).to_pylist() if f"/{name}/" not in container]
    wrong = [name for name in names if not name.isascii() or "\\x" in name]
    remedy = NAME_THE_ENCODING if container.lower().endswith(".zip") else "Unpack the tar, and rename them in UTF-8"
    return [account_line(CLASS_FOLDERS, f"whose names are not {encoding or 'UTF-8'}", len(wrong), wrong, remedy)]
