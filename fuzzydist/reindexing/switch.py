"""The commit that gives an index another recipe and that recipe's shards.

deltalake cannot change a table's own properties and its files in one commit. So this entry of the log is written
here, as the Delta protocol specifies it. Like every commit, it is a compare-and-swap on the table's version.
"""

import json
import time
from typing import Any

from fuzzydist.storage.location import storage
from fuzzydist.tables.commits import statistics
from fuzzydist.tables.table import PREVIOUS_RECIPE, RECIPE, Table


def switch(index: Table, staged: Table) -> None:
    """Replace all rows by those of a table inside its folder. Do nothing if another commit has come first."""
    now, metadata = int(time.time() * 1000), index.delta.metadata()
    recipes = {RECIPE: staged.recipe.to_json(), PREVIOUS_RECIPE: index.recipe.to_json()}
    description = {
        "id": metadata.id,
        "name": metadata.name,
        "description": metadata.description,
        "format": {"provider": "parquet", "options": {}},
        "schemaString": staged.delta.schema().to_json(),
        "partitionColumns": [],
        "createdTime": metadata.created_time,
        "configuration": metadata.configuration | recipes,
    }
    actions: list[dict[str, Any]] = [
        {"commitInfo": {"timestamp": now, "operation": "REINDEX", "operationParameters": {}}},
        {"metaData": description},
    ]
    both = {"partitionValues": {}, "dataChange": True}
    for shard in index.shards():
        actions.append({"remove": {"path": shard.name, "size": shard.size, "deletionTimestamp": now, **both}})
    for shard in staged.shards():
        file = {"path": shard.uri.removeprefix(f"{index.location}/"), "size": shard.size, "stats": statistics(shard)}
        actions.append({"add": {**file, "modificationTime": now, **both}})
    entry = f"{index.location}/_delta_log/{index.version + 1:020}.json"
    storage(entry).create(entry, "".join(f"{json.dumps(action)}\n" for action in actions).encode())
