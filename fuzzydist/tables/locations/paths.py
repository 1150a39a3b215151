"""Finding the images that paths stand for. A path that holds none stands for the one that has moved away from it."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.sources.listing import Record
from fuzzydist.tables.features import KeySet

COLUMNS = ["uri", "digest", "gone_at", "earlier_uris"]


def rows_by_path(parts: Iterable[pa.Table], paths: Collection[str]) -> dict[str, Record]:
    """Return the row for each of the `paths`, from rows with the `COLUMNS`.

    A path from which several pictures have moved away stands for none of them.
    """
    wanted, at_path, moved = KeySet(paths), dict[str, Record](), defaultdict[str, list[Record]](list)
    for rows in parts if paths else ():
        for row in rows.filter(wanted.has(rows["uri"])).to_pylist():
            if row["uri"] not in at_path or at_path[row["uri"]]["gone_at"]:
                at_path[row["uri"]] = row
        lists = rows["earlier_uris"].combine_chunks()
        chosen = wanted.has(earlier := lists.flatten())
        owners = rows.take(pc.list_parent_indices(lists).filter(chosen))
        for path, row in zip(earlier.filter(chosen).to_pylist(), owners.to_pylist(), strict=True):
            moved[path].append(row)
    return {path: rows[0] for path, rows in moved.items() if len({row["digest"] for row in rows}) == 1} | at_path
