"""The account of a container. What is a fault in it depends on whether its folders' names are taken for labels."""

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.sources.accounts.account import NAME_THE_ENCODING, NOT_READ, AccountLine, account_line
from fuzzydist.sources.member_cache import ContainerFile, Members
from fuzzydist.sources.source import Source

CLASS_FOLDERS = "class folders"
_PACKED = "packed annotation files"
_ANNOTATION_NAMES = ("metadata.jsonl", "metadata.csv", "data.yaml", "annotations.xml", "_classes.csv", "_annotations.")
_UNPACK = "Unpack it. A zip can also be the source itself. If its folders are the classes, give --label-depth 1"


def packed_annotations(container: str, name: str) -> list[AccountLine]:
    """Return a line for a member whose name says that it holds annotations."""
    is_annotation = name.rpartition("/")[2].lower().startswith(_ANNOTATION_NAMES)
    return [account_line(_PACKED, NOT_READ, 1, [f"{container}#{name}"], _UNPACK)] if is_annotation else []


def account_for_members(source: Source, file: ContainerFile, members: Members, taken: pa.Table) -> None:
    """`taken` are the members that the source lists, with their labels."""
    rows, is_zip = members.listing, file.uri.lower().endswith(".zip")
    takes_folders = len(taken) > 0 and rows["source_labels"].null_count > 0
    # The annotations in a zip that is the source have been read.
    may_be_misread = takes_folders and not source.options.label_depth and not (is_zip and file.uri == source.location)
    source.account.extend(line for line in members.account if line["what"] != _PACKED or may_be_misread)
    if takes_folders and "is_garbled" in rows.column_names and pc.any(rows["is_garbled"]).as_py():
        garbled = taken.filter(pc.is_in(taken["uri"], rows["uri"].filter(rows["is_garbled"]).combine_chunks()))
        labels = pc.unique(pc.list_flatten(garbled["source_labels"])).to_pylist()
        # A folder outside the container has no garbled name. A tar's names have escapes for such bytes.
        wrong = [name for name in labels if f"/{name}/" not in file.uri and (not name.isascii() or "\\x" in name)]
        remedy = NAME_THE_ENCODING if is_zip else "Unpack the tar, and give its folders names in UTF-8"
        source.account.name(CLASS_FOLDERS, f"whose names are not {file.encoding or 'UTF-8'}", wrong, remedy)
