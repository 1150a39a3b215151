"""A folder for each tag, with links to its images or copies of them."""

import itertools
import os
from collections.abc import Collection, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import UsageError
from fuzzydist.execution.progress import progress
from fuzzydist.exports.folder_names import folder_name
from fuzzydist.exports.outcome import Outcome
from fuzzydist.exports.tag_folder import RECORDS, Entry, TagFolder, require_own_folder
from fuzzydist.exports.videos import file_rows
from fuzzydist.report.provenance import Provenance
from fuzzydist.storage.location import is_s3, storage
from fuzzydist.storage.scratch import scratch
from fuzzydist.tables.table import Table

COUNTS = ("made", "deleted", "unchanged", "left_alone", "no_file")
_TAGGED = pa.schema(dict.fromkeys(("folder", "uri", "version", "digest"), pa.string()))


def require_place_for_links(folder: str, sources: Iterable[str], *, copies: bool) -> None:
    if is_s3(folder) and not copies:
        raise UsageError(f"S3 has no links, and --links is {folder}. Add --copy, or name a folder on disk.")
    if not is_s3(folder) and os.path.isfile(folder):
        raise UsageError(f"--links is a folder, but {folder} is a file. Name another.")
    for source in sources:
        if f"{folder}/".startswith(f"{source}/"):
            raise UsageError(
                f"{folder} lies in {source}, where the next run would take its links for new images. "
                "Name a folder outside it."
            )


def write_links(results: Table, folder: str, classes: Collection[str], *, copies: bool) -> Outcome:
    """With `classes`, only their folders are touched."""
    outcome, sources = Outcome(), _sources(results)
    results.require_outside(f"{folder}/")
    with scratch() as space, progress("links", "folders") as show:
        space.put("tagged", _TAGGED, _tagged(results, classes))
        failed = {
            uri
            for rows in file_rows(results, ["uri", "error"])
            for uri in rows["uri"].filter(rows["error"].is_valid()).to_pylist()
        }
        space.derive("sorted", "SELECT * FROM tagged ORDER BY folder, uri")
        needed = {name for (name,) in space.fetch("SELECT DISTINCT folder FROM tagged")}
        for place in (folder, *(f"{folder}/{name}" for name in needed)):
            require_place_for_links(place, sources, copies=copies)
        require_own_folder(records := f"{folder}/{RECORDS}")
        earlier = {
            name.removesuffix(".json") for name, _ in storage(folder).children(records) if name.endswith(".json")
        }
        unneeded = (earlier & set(map(folder_name, classes)) if classes else earlier) - needed
        rows = (row for part in space.read("sorted") for row in part.to_pylist())
        groups = itertools.groupby(rows, lambda row: row["folder"])
        # Our names start with no dot, so a record that someone has planted cannot name ".." either.
        emptied = ((name, ()) for name in sorted(unneeded) if name and not name.startswith("."))
        for done, (name, own) in enumerate(itertools.chain(emptied, groups), 1):
            entries = (
                Entry(row["uri"], row["version"], row["digest"] or "") if copies else Entry(row["uri"], None, None)
                for row in own
            )
            TagFolder(folder, name, outcome).keep({entry.uri: entry for entry in entries}, failed)
            show(done, len(needed) + len(unneeded))
    if outcome.counts["no_file"] and not (outcome.counts["made"] or outcome.counts["unchanged"]):
        remedy = "Check that their storage is mounted"
        if not copies:
            remedy += ". For images on S3 or in an archive, add --copy"
        outcome.failure = f"No tagged image of {results.location} is a file within reach. {remedy}."
    return outcome


def _sources(results: Table) -> set[str]:
    """Return those of the results, and those of their model's examples."""
    model = Provenance(results).model
    indexes = filter(None, (Table.find(location, "index") for location in (model.indexes if model else ())))
    return results.sources().union(*(index.sources() for index in indexes))


def _tagged(results: Table, classes: Collection[str]) -> Iterator[pa.Table]:
    """Yield a row for each image and tag."""
    for rows in file_rows(results, ["uri", "version", "digest", "labels"]):
        tags = pc.list_flatten(rows["labels"]).combine_chunks().dictionary_encode()
        names = [folder_name(tag) if not classes or tag in classes else None for tag in tags.dictionary.to_pylist()]
        tagged = rows.select(_TAGGED.names[1:]).take(pc.list_parent_indices(rows["labels"]))
        tagged = tagged.add_column(0, "folder", pa.array(names, pa.string()).take(tags.indices))
        yield tagged.filter(tagged["folder"].is_valid())
