"""Entries of a table's log, for the commits that deltalake has no call for."""

import json
from collections.abc import Sequence
from typing import Any

from fuzzydist.storage.location import storage

Action = dict[str, Any]


def commit_info(operation: str, now: int, **notes: str) -> Action:
    return {"commitInfo": {"timestamp": now, "operation": operation, "operationParameters": {}, **notes}}


def write_entry(table: str, version: int, actions: Sequence[Action]) -> bool:
    """Commit the actions as this version. Return False if another commit has taken it."""
    entry = f"{table}/_delta_log/{version:020}.json"
    content = "".join(f"{json.dumps(action)}\n" for action in actions).encode()
    storage(entry).create(entry, content)
    return storage(entry).read(entry) == content
