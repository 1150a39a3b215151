"""Committing shards, so that a table never has two rows for one image, whoever else writes to it.

Delta checks neither keys nor that a removed shard is still live. So each commit is a compare-and-swap on the
version, and after a lost race the changes are checked against what landed before they are sent again.
"""

import json
import random
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from deltalake import CommitProperties
from deltalake.exceptions import CommitFailedError
from deltalake.transaction import AddAction, RemoveAction
from numpy.typing import NDArray

from fuzzydist.errors import BusyError, FuzzydistError
from fuzzydist.tables.delta.entries import Action, commit_info, write_entry
from fuzzydist.tables.shards import Shard, read_shard
from fuzzydist.tables.table import CHECKPOINT_INTERVAL, Table, learn_from_refusal, one_line, waited_to_retry

# A shard older than this is never committed, because `sweep` may delete it an hour after it was written.
FRESH_SECONDS = 30 * 60
_FAILURES = 5
_RACES = 200


@dataclass(frozen=True)
class Change:
    """Shards that are added and removed in one atomic step."""

    add: Sequence[Shard]
    remove: Sequence[Shard] = ()
    new_uris: pa.ChunkedArray | None = None  # the images that had no row when this was planned
    alters_rows: bool = True
    started: float = field(default_factory=time.time)  # on the driver's clock


class Writer:
    """Commits changes that were planned from the version that the table had when the writer was made."""

    def __init__(self, table: Table, source: str | None = None) -> None:
        """A writer stops when it sees that another writer is committing images of the same `source`."""
        self.table = table
        self.source = source
        self.live = {shard.name: shard.deleted for shard in table.shards()}
        self._known_version = table.version
        self._others_uris = np.empty(0, np.int64)  # sorted hashes of the rows that others have added

    def commit(self, changes: Sequence[Change]) -> list[bool]:
        """Return for each change whether it was committed. The others conflict with another writer's commit."""
        identity = uuid.uuid4().hex
        failures = 0
        for _ in range(_RACES):
            self._catch_up(identity)
            valid = [self._still_valid(change) for change in changes]
            chosen = [change for change, good in zip(changes, valid, strict=True) if good]
            if not chosen:
                return valid
            try:
                self.table.renew_credentials()
                if self.table.add_new_columns():
                    continue
                self._send(chosen, identity)
            except Exception as error:  # the log tells a lost race from a failure, and both from a lost reply
                learn_from_refusal(self.table.location, error)
                before = self.table.version
                self.table.refresh()
                if self._catch_up(identity):
                    return valid
                failures += self.table.version == before
                if failures >= _FAILURES and not waited_to_retry(self.table.location, error, failures, _FAILURES):
                    raise FuzzydistError(
                        f"Cannot commit to {self.table.location}: {one_line(error)}. "
                        "Earlier commits are kept; run again when it can be written to."
                    ) from error
                time.sleep(random.uniform(0, 0.1) * 2 ** min(failures, _FAILURES))
                continue
            for name in {shard.name for change in chosen for shard in change.remove}:
                del self.live[name]
            self.live |= {shard.name: shard.deleted for change in chosen for shard in change.add}
            self._known_version += 1
            self.table.refresh()
            return valid
        raise BusyError(f"Other runs keep committing to {self.table.location} first. Run again when they end.")

    def _still_valid(self, change: Change) -> bool:
        if time.time() - change.started > FRESH_SECONDS:
            return False
        if any((shard.name, shard.deleted) not in self.live.items() for shard in change.remove):
            return False
        if any(shard.deleted for shard in change.add) and not self.table.allows_deletion_vectors:
            return False
        if change.new_uris is None or not len(self._others_uris):
            return True
        new = _hashes(change.new_uris)
        return not (self._others_uris.take(np.searchsorted(self._others_uris, new), mode="clip") == new).any()

    def _send(self, changes: Sequence[Change], identity: str) -> None:
        now = int(time.time() * 1000)
        notes = {"fuzzydist.commit": identity, "fuzzydist.work": self.source or ""}
        if any(shard.deleted for change in changes for shard in (*change.add, *change.remove)):
            self._send_as_entry(changes, notes, now)
            return
        actions: list[AddAction | RemoveAction] = []
        for change in changes:
            actions += [RemoveAction(old.name, change.alters_rows, now, old.size, {}) for old in change.remove]
            actions += [
                AddAction(new.name, new.size, {}, now, change.alters_rows, statistics(new)) for new in change.add
            ]
        self.table.delta.create_write_transaction(
            actions,
            "append",
            self.table.delta.schema(),
            commit_properties=CommitProperties(notes, max_commit_retries=0),
        )

    def _send_as_entry(self, changes: Sequence[Change], notes: dict[str, str], now: int) -> None:
        """deltalake's actions have no field for a deletion vector."""
        table, version, actions = self.table, self.table.version + 1, [commit_info("WRITE", now, **notes)]
        for change in changes:
            actions += [removed(old, now, change.alters_rows) for old in change.remove]
            actions += [added(new, now, change.alters_rows) for new in change.add]
        if not write_entry(table.location, version, actions):
            raise CommitFailedError(f"another run has committed version {version}")
        if (version + 1) % CHECKPOINT_INTERVAL == 0:  # as deltalake does after a commit of its own
            table.refresh()
            table.delta.create_checkpoint()
            table.delta.cleanup_metadata()

    def _catch_up(self, identity: str) -> bool:
        """Read the commits that this writer has not seen. Return whether the one named `identity` is among them."""
        count = self.table.version - self._known_version
        if count <= 0:
            return False
        history = self.table.read_log(lambda: list(self.table.delta.history(count)))
        others = [commit for commit in history if commit.get("fuzzydist.commit") != identity]
        if self.source and any(commit.get("fuzzydist.work") == self.source for commit in others):
            raise BusyError(
                f"Another run is already writing {self.source} to {self.table.location}, so this one stops. "
                "Nothing is lost; let that run finish."
            )
        shards = self.table.shards()
        if self.source:
            new = [_hashes(read_shard(shard, ["uri"])["uri"]) for shard in shards if shard.name not in self.live]
            self._others_uris = np.sort(np.concatenate([self._others_uris, *new]), kind="stable")
        self.live = {shard.name: shard.deleted for shard in shards}
        self._known_version = self.table.version
        return len(others) < len(history)


def statistics(shard: Shard) -> str:
    """Return what the log says of a shard, from which `Table.shards` knows its counts.

    The protocol counts deleted rows in `numRecords`, but not in `nullCount`.
    """
    nulls = {"error": shard.good, "gone_at": shard.rows - shard.gone}
    return json.dumps({"numRecords": shard.stored_rows, "nullCount": nulls})


def added(shard: Shard, now: int, alters_rows: bool = True) -> Action:
    return {"add": _file(shard, alters_rows) | {"modificationTime": now, "stats": statistics(shard)}}


def removed(shard: Shard, now: int, alters_rows: bool = True) -> Action:
    return {"remove": _file(shard, alters_rows) | {"deletionTimestamp": now}}


def _file(shard: Shard, alters_rows: bool) -> dict[str, Any]:
    """Delta knows a file by its path and its deletion vector together."""
    file = {"path": shard.name, "size": shard.size, "partitionValues": {}, "dataChange": alters_rows}
    return file | ({"deletionVector": shard.deleted.descriptor()} if shard.deleted else {})


def _hashes(uris: pa.ChunkedArray) -> NDArray[np.int64]:
    """A hash collision does no harm: the change is only planned again."""
    return np.fromiter(map(hash, uris.to_pylist()), np.int64, len(uris))
