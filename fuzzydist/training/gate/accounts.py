"""Stopping a training whose labels do not add up."""

from collections.abc import Collection, Sequence

import pyarrow.compute as pc

from fuzzydist.sources.accounts.account import faults_of, require_no_faults
from fuzzydist.summary import Summary
from fuzzydist.tables.locations.retiring import retire_flag
from fuzzydist.tables.table import Table
from fuzzydist.training.facts import Facts


def require_accounted(facts: Facts, of_sources: Sequence[str], summary: Summary | None = None) -> None:
    """The faults `of_sources` are those of the examples' sources, which matter only if they give labels."""
    of_files = [fault for file, lines in facts.label_accounts.items() for fault in faults_of(file, lines)]
    require_no_faults([*(of_sources if facts.source_labels else ()), *of_files], summary)


def stored_faults(index: Table | None, unless: Collection[str] = ()) -> list[str]:
    """Return the faults that the latest listings found, in the sources that still have images in an index."""
    listings = [each for each in index.listings.every() if each.faults and each.source not in unless] if index else []
    sources: set[str] = set()
    for _, rows in index.scan(["source", "error", "gone_at"]) if index and listings else ():
        is_there = pc.and_(rows["error"].is_null(), rows["gone_at"].is_null())
        sources.update(pc.unique(rows["source"].filter(is_there)).to_pylist())
    return [
        f"{fault} Then index it again"
        + (f", or forget it with {retire_flag(each.source)}." if len(sources) > 1 else ".")
        for each in listings
        if each.source in sources
        for fault in each.faults
    ]
