"""Telling the user about `--retire`: when a source that is named is wrong, and when one should be named."""

import logging
import shlex
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

import pyarrow.compute as pc

from fuzzydist.errors import UsageError
from fuzzydist.summary import abridged
from fuzzydist.tables.moves.records import GoneRows, SourceRecords
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)


def retire_flag(source: str) -> str:
    return f"--retire {shlex.quote(source)}"


def check_retired(retire: Sequence[str], tables: Sequence[Table], index: Table | None = None) -> None:
    """Warn of a source to retire that the `tables` have never had. Refuse one that their input, `index`, still has."""
    records = [SourceRecords(table.location) for table in (*tables, index) if table]
    # A nightly job goes on naming a source that it has retired.
    new = [name for name in retire if not any(each.is_marked(name, "removed") for each in records)]
    if not new:
        return
    if index and (listed := sorted(_sources_of(index).intersection(new))):
        raise UsageError(f"{index.location} still has {listed[0]}. Give --retire to `fuzzydist index` instead.")
    known = sorted(set().union(*map(_sources_of, tables)))
    for name in new:
        if known and name not in known:
            where = " or ".join(table.location for table in tables)
            nearest = abridged(get_close_matches(name, known, 11, 0), 10)
            log.warning("Nothing is retired, because %s is no source of %s. The sources are %s.", name, where, nearest)


def warn_of_other_examples(index: Table, source: str) -> None:
    """Warn if the index of a job's examples has images of sources that the job no longer names."""
    gone, others = GoneRows(index), Counter[str]()
    for _, rows in index.scan(["uri", "source"]):
        rows = rows.filter(pc.not_equal(rows["source"], source))
        others.update(rows["source"].filter(~gone.among(rows)).to_pylist())
    for name, count in others.most_common(5):
        text = "%s also has %d images of %s, which still count as examples. To forget them, add %s."
        log.warning(text, index.location, count, name, retire_flag(name))


def _sources_of(table: Table) -> set[str]:
    return {name for _, rows in table.scan(["source"]) for name in pc.unique(rows["source"]).drop_null().to_pylist()}
