"""The commit that gives an index another recipe and that recipe's shards.

deltalake cannot change a table's own properties and its files in one commit. So this entry of the log is written
here, as the Delta protocol specifies it. Like every commit, it is a compare-and-swap on the table's version.
"""

import time
from dataclasses import replace

from fuzzydist.tables.commits import added, removed
from fuzzydist.tables.delta.entries import commit_info, write_entry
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
    actions = [commit_info("REINDEX", now), {"metaData": description}]
    actions += [removed(shard, now) for shard in index.shards()]
    for shard in staged.shards():
        actions.append(added(replace(shard, name=shard.uri.removeprefix(f"{index.location}/")), now))
    write_entry(index.location, index.version + 1, actions)
