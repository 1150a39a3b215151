"""Indexes and results as Delta tables: opening, creating and reading them."""

import itertools
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Field

from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.descriptors.registry import stored_recipe
from fuzzydist.errors import BusyError, FuzzydistError, UsageError
from fuzzydist.fuzzy.features import IntArray
from fuzzydist.migrations.side_files import SideFiles
from fuzzydist.storage.location import is_s3, require_vacant, storage
from fuzzydist.storage.threads import map_ahead
from fuzzydist.tables.delta.deletion_vectors import DeletionVector
from fuzzydist.tables.listings import Listings
from fuzzydist.tables.schema import SCHEMAS, Kind
from fuzzydist.tables.shards import Shard, read_shard, read_shard_rows

T = TypeVar("T")

# Only a table that allows deletion vectors has the later format, so that a release which would ignore them refuses it.
PLAIN_FORMAT, FORMAT = 1, 2
CHECKPOINT_INTERVAL = 20
EXTRA_FILES = "_fuzzydist"
PROVENANCE = f"{EXTRA_FILES}/origin.json"  # in results: the locations of the latest `model` and `input`
RECIPE, PREVIOUS_RECIPE = "fuzzydist.recipe", "fuzzydist.previous_recipe"  # properties of an index
DELETION_VECTORS = "delta.enableDeletionVectors"

_NOUNS = {"index": "an index", "results": "a result table", None: "an index or a result table"}
_LOG_ENTRY = re.compile(r"\d{20}\.(json|checkpoint.*parquet)")


class Table:
    """One version of a table. It advances to a later version only when it is refreshed."""

    def __init__(self, location: str, version: int | None = None) -> None:
        self.location = location
        self._options = _storage_options(location)
        self.delta = self.read_log(lambda: DeltaTable(location, version, self._options), reopen=False)
        properties = self.delta.metadata().configuration
        if properties.get("fuzzydist.kind") not in SCHEMAS:
            raise FuzzydistError(f"{location} is a Delta table that fuzzydist did not make. Name another location.")
        if (found := properties.get("fuzzydist.format", "")) not in (str(PLAIN_FORMAT), str(FORMAT)):
            raise FuzzydistError(
                f"{location} has format version {found}, and this release reads version {FORMAT}. Upgrade fuzzydist."
            )
        self.format = int(found)
        self.kind: Kind = "index" if properties["fuzzydist.kind"] == "index" else "results"
        self.schema = SCHEMAS[self.kind]
        self._recipe = properties.get(RECIPE, "")
        self.was_reindexed = PREVIOUS_RECIPE in properties

    @classmethod
    def find(cls, location: str, kind: Kind | None = None) -> Self | None:
        """Return the table at a location, or None where there is none."""
        log = storage(location).children(f"{location}/_delta_log")
        if not any(_LOG_ENTRY.fullmatch(name) for name, _ in log):
            return None
        table = cls(location)
        if kind and table.kind != kind:
            raise FuzzydistError(
                f"{location} is {_NOUNS[table.kind]}, not {_NOUNS[kind]}. Check the order of the arguments."
            )
        return table

    @classmethod
    def open(cls, location: str, kind: Kind | None = None) -> Self:
        if (table := cls.find(location, kind)) is None:
            maker = {"index": "index", "results": "classify", None: "run"}[kind]
            raise FuzzydistError(
                f"{location} is not {_NOUNS[kind]}. Check the path, or make one with `fuzzydist {maker}`."
            )
        return table

    @classmethod
    def for_writing(cls, location: str, kind: Kind) -> Self | None:
        """Return the table at a location, or None where one may be created."""
        if unusable := re.search(r"[#?%\\]" if is_s3(location) else r"%[0-9a-fA-F]{2}|\\", location):
            raise UsageError(f"A Delta table cannot have {unusable[0]} in its location, {location}. Name another.")
        if table := cls.find(location, kind):
            return table
        try:
            require_vacant(location, _NOUNS[kind], ("_delta_log", EXTRA_FILES))
        except FuzzydistError:
            if table := cls.find(location, kind):  # another run has just started it
                return table
            raise
        return None

    @classmethod
    def create(cls, location: str, kind: Kind, recipe: Recipe | None) -> Self:
        """Create a table, or open the one that another run has just created."""
        properties = {
            "fuzzydist.format": str(PLAIN_FORMAT),
            "fuzzydist.kind": kind,
            "delta.checkpointInterval": str(CHECKPOINT_INTERVAL),
        }
        if recipe:
            properties[RECIPE] = recipe.to_json()
        for attempt in itertools.count(1):
            options = _storage_options(location)
            try:
                DeltaTable.create(
                    location,
                    SCHEMAS[kind],
                    configuration=properties,
                    storage_options=options,
                    commit_properties=CommitProperties(max_commit_retries=0),
                    raise_if_key_not_exists=False,
                )
                break
            except Exception as error:
                if table := cls.find(location, kind):
                    return table
                learn_from_refusal(location, error)
                if not waited_to_retry(location, error, attempt, 1 if _storage_options(location) == options else 2):
                    raise FuzzydistError(
                        f"Cannot create a table at {location}: {one_line(error)}. Check that it can be written to."
                    ) from error
        return cls.open(location, kind)

    @property
    def recipe(self) -> Recipe:
        """An index's recipe."""
        return stored_recipe(self._recipe, self.location)

    @property
    def version(self) -> int:
        return self.delta.version()

    @property
    def allows_deletion_vectors(self) -> bool:
        return self.delta.metadata().configuration.get(DELETION_VECTORS) == "true"

    def require_recipe(self, needed: Recipe, alternative: str, reindex: str | None = None) -> None:
        """The error says how to `reindex`, by default this index alone, and then names the `alternative`."""
        if (own := self.recipe) != needed:
            raise FuzzydistError(
                f"{self.location} was built with {own.told_from(needed)}, but the model needs {needed.told_from(own)}. "
                + recipe_remedy(own, needed, alternative, reindex)
            )

    def require_outside(self, file: str) -> None:
        """Refuse to write a file into the table, or over a manifest that it was made from."""
        if file.startswith(f"{self.location}/"):
            raise UsageError(f"{file} lies inside the table. Name a file outside it.")
        if file.lower().endswith((".csv", ".parquet")) and storage(file).stat(file) and file in self.sources():
            raise UsageError(f"{file} is the source of the images in {self.location}. Name another file.")

    def sources(self) -> set[str]:
        return {source for _, rows in self.scan(["source"]) for source in rows["source"].unique().to_pylist() if source}

    def shards(self) -> list[Shard]:
        """Return the live shards, oldest first."""
        actions = pa.table(self.read_log(lambda: self.delta.get_add_actions(flatten=False)))
        if not len(actions):
            return []
        actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
        counts = actions.select(["path", "size_bytes", "num_records", "null_count"]).flatten()
        wanted = ["path", "size_bytes", "num_records", "null_count.error"]
        if any(name not in counts.column_names or counts[name].null_count for name in wanted):
            raise self._foreign_files()
        columns = [counts[name].to_pylist() for name in wanted]
        for rows, name in ((counts, "null_count.gone_at"), (actions, "deletion_vector")):
            columns.append(rows[name].to_pylist() if name in rows.column_names else [None] * len(rows))
        return [self._shard(*values) for values in zip(*columns, strict=True)]

    def _shard(
        self, name: str, size: int, stored: int, good: int, present: int | None, descriptor: dict[str, Any] | None
    ) -> Shard:
        deleted = DeletionVector.from_log(descriptor) if descriptor else None
        if descriptor and not deleted:
            raise self._foreign_files()
        rows = stored - (deleted.count if deleted else 0)
        return Shard(self.location, name, size, rows, good, 0 if present is None else rows - present, deleted)

    def _foreign_files(self) -> FuzzydistError:
        return FuzzydistError(
            f"{self.location} has files that another program wrote. Restore an earlier version of the table."
        )

    def scan(self, columns: Sequence[str] | None = None) -> Iterator[tuple[Shard, pa.Table]]:
        """Yield each shard with its rows, in bounded memory."""
        columns = columns or self.schema.names
        heavy = {"vector", "local", "scores", "confidences"} & set(columns)
        threads = 8 if is_s3(self.location) and not heavy else 1
        return map_ahead(lambda shard: (shard, self._read(shard, columns)), self.shards(), threads)

    def present_rows(self, shard: Shard) -> IntArray:
        """Return the numbers of the rows of a shard whose images are not gone."""
        if not (shard.gone or self.side_files):
            return np.arange(shard.rows)
        return np.flatnonzero(self._read(shard, ["gone_at"])["gone_at"].is_null().to_numpy())

    def scan_present(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Yield the rows of each shard, without those of images that are gone."""
        return (rows.filter(rows["gone_at"].is_null()).select(columns) for _, rows in self.scan([*columns, "gone_at"]))

    def count_readable(self) -> int:
        """Count the rows without an error whose images are not gone."""
        shards = self.shards()
        marked = (self._read(shard, ["error", "gone_at"]) for shard in shards if shard.gone or self.side_files)
        gone = sum(rows["error"].filter(rows["gone_at"].is_valid()).null_count for rows in marked)
        return sum(shard.good for shard in shards) - int(gone)

    def lost_labels(self) -> set[str]:
        """Return the source labels whose images were all out of reach at the latest listing of their source."""
        return {label for listing in self.listings.every() for label in listing.lost_labels}

    @cached_property
    def side_files(self) -> SideFiles:
        return SideFiles(f"{self.location}/{EXTRA_FILES}")

    @property
    def listings(self) -> Listings:
        return Listings(f"{self.location}/{EXTRA_FILES}/listings", self.side_files)

    def row_groups(self, shard: Shard, rows: IntArray, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Yield some of a shard's rows, a few megabytes at a time. With many classes, all may take a gigabyte."""
        parts = read_shard_rows(shard, rows, self.side_files.needed_for(columns))
        return (self.side_files.applied_to(part, columns) for part in parts)

    def _read(self, shard: Shard, columns: Sequence[str]) -> pa.Table:
        return self.side_files.applied_to(read_shard(shard, self.side_files.needed_for(columns)), columns)

    def to_arrow(self) -> pa.Table:
        """Return all rows, in memory, with those of images that are gone."""
        return pa.concat_tables([self.schema.empty_table(), *(rows for _, rows in self.scan())])

    def add_new_columns(self) -> bool:
        """Commit the columns that are newer than the table, so that other programs see them. Say if there were any."""
        stored = {column.name for column in self.delta.schema().fields}
        if new := [Field.from_arrow(column) for column in self.schema if column.name not in stored]:
            self.delta.alter.add_columns(new, commit_properties=CommitProperties(max_commit_retries=0))
            self.refresh()
        return bool(new)

    def allow_deletion_vectors(self, allowed: bool) -> None:
        """Commit that property, unless another commit has come first. No shard may have one if they are not allowed."""
        properties = {
            DELETION_VECTORS: str(allowed).lower(),
            "fuzzydist.format": str(FORMAT if allowed else PLAIN_FORMAT),
        }
        before = self.version
        try:
            self.renew_credentials()
            self.delta.alter.set_table_properties(
                properties, raise_if_not_exists=False, commit_properties=CommitProperties(max_commit_retries=0)
            )
        except Exception as error:
            self.refresh()
            if self.version == before:
                raise FuzzydistError(
                    f"Cannot commit to {self.location}: {one_line(error)}. Check that it can be written to."
                ) from error
        self.refresh()

    def refresh(self) -> None:
        self.read_log(lambda: self.delta.update_incremental())
        # Every writer refreshes before it commits on top of another's work, so none can add rows of an earlier recipe.
        if self.delta.metadata().configuration.get(RECIPE, "") != self._recipe:
            raise BusyError(f"Another run has reindexed {self.location} meanwhile, so this one stops. Run it again.")

    def renew_credentials(self) -> None:
        """Give deltalake the credentials and settings that hold now, because deltalake cannot renew them."""
        if (options := _storage_options(self.location)) != self._options:
            self.delta = DeltaTable(self.location, self.version, options)
            self._options = options

    def read_log(self, read: Callable[[], T], *, reopen: bool = True) -> T:
        """Call a function that reads the log, and on S3 retry it after a failure."""
        attempt = 0
        while True:
            try:
                if reopen:
                    self.renew_credentials()
                return read()
            except FuzzydistError:
                raise
            except Exception as error:  # deltalake also raises OSError and bare Exception
                attempt += 1
                if not waited_to_retry(self.location, error, attempt, 4):
                    raise FuzzydistError(
                        f"The log of {self.location} is damaged or out of reach: {one_line(error)}. "
                        "Try again, or restore its _delta_log."
                    ) from error
                from fuzzydist.storage import s3_client

                learn_from_refusal(self.location, error)
                s3_client.renew_credentials()
                if not reopen:
                    self._options = _storage_options(self.location)


def recipe_remedy(found: Recipe, needed: Recipe, alternative: str, reindex: str | None = None) -> str:
    """Say what to do about an index that has another recipe. The user's own vectors cannot be made again."""
    if not (found.reads_images and needed.reads_images):
        return f"{alternative[0].upper()}{alternative[1:]}."
    reindex = reindex or f"Repeat its `fuzzydist index` command with --reindex {shlex.join(needed.flags())}"
    return f"{reindex}, or {alternative}."


def one_line(error: BaseException) -> str:
    """Return deltalake's message on one line, without S3's reply, which may quote a credential."""
    text = re.sub(r"\x1b\[[0-9;]*m|<\?xml.*|<Error.*", "", str(error), flags=re.DOTALL)
    return " ".join(text.replace("↳", "").split())[:300].rstrip(".: ")


def learn_from_refusal(location: str, error: BaseException) -> None:
    """Let the storage options of later attempts meet what S3 has demanded in one of deltalake's errors."""
    if is_s3(location):
        from fuzzydist.storage import s3_delta

        s3_delta.learn_from_refusal(location, error)


def waited_to_retry(location: str, error: BaseException, attempt: int, usual: int) -> bool:
    """On S3, pause if an attempt is left after one of deltalake's errors. Throttling gets more than the `usual`."""
    if not is_s3(location):
        return False
    from fuzzydist.storage import s3_client, s3_delta

    if is_left := attempt < s3_delta.attempts_after(error, usual):
        s3_client.pause(attempt)
    return is_left


def _storage_options(location: str) -> dict[str, str] | None:
    if not is_s3(location):
        return None
    from fuzzydist.storage.s3_delta import delta_options

    return delta_options(location)
