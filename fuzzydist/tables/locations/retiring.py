"""Checking the sources that `--retire` names."""

import logging
import shlex
from collections.abc import Sequence
from difflib import get_close_matches

import pyarrow.compute as pc

from fuzzydist.errors import UsageError
from fuzzydist.summary import abridged
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)


def retire_flag(source: str) -> str:
    return f"--retire {shlex.quote(source)}"


def check_retired(retire: Sequence[str], tables: Sequence[Table], index: Table | None = None) -> None:
    """Warn of a source to retire that the `tables` have never had. Refuse one that their input, `index`, still has."""
    if retire and index and (listed := sorted(sources_of(index).intersection(retire))):
        raise UsageError(f"{index.location} still has {listed[0]}. Give --retire to `fuzzydist index` instead.")
    # A nightly job goes on naming a source that it has retired.
    listings = [table.listings for table in (*tables, index) if table and retire]
    new = [name for name in retire if not any(each.of(name).has_removed_rows for each in listings)]
    known = sorted(set().union(*map(sources_of, tables))) if new else []
    for name in new:
        if known and name not in known:
            where = " or ".join(table.location for table in tables)
            nearest = abridged(get_close_matches(name, known, 11, 0), 10)
            log.warning("Nothing is retired, because %s is no source of %s. The sources are %s.", name, where, nearest)


def sources_of(table: Table) -> set[str]:
    return {name for _, rows in table.scan(["source"]) for name in pc.unique(rows["source"]).drop_null().to_pylist()}
