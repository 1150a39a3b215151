"""The files that a job could not use: those that failed, and those that its listings passed over."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import pyarrow.compute as pc

from fuzzydist.report.page.training.commands import command
from fuzzydist.report.reasons import Json
from fuzzydist.sources.passed_over import remedies
from fuzzydist.tables.shards import read_shard
from fuzzydist.tables.table import Table

MOST_LISTED = 1000  # files for each cause
_ERROR_LENGTH = 300


def failures_of(table: Table, *, are_examples: bool = False) -> list[Json]:
    """Return each cause with its `count` and its first `files`. An image that is gone does not count."""
    counts, listed = Counter[str](), defaultdict[str, list[tuple[str, str]]](list)
    for shard in (shard for shard in table.shards() if shard.good < shard.rows):
        rows = read_shard(shard, ["uri", "error_kind", "error"]).take(table.present_rows(shard))
        for row in rows.filter(pc.is_valid(rows["error_kind"])).to_pylist():
            counts[row["error_kind"]] += 1
            listed[row["error_kind"]].append((row["uri"], row["error"][:_ERROR_LENGTH]))
        for files in listed.values():
            files[:] = sorted(files)[:MOST_LISTED]
    export = command("export", table.location, "errors.csv", "--columns", "uri,error_kind,error")
    return [
        {"kind": kind, "count": count, "files": listed[kind], "areExamples": are_examples, "export": export}
        for kind, count in counts.most_common()
    ]


def passed_over_by(tables: Sequence[Table]) -> list[Json]:
    """Return, for each source of these tables, how many files of each kind its latest listing passed over."""
    by_source = {
        each.source: each.passed_over for table in tables for each in table.listings.every() if each.passed_over
    }
    return [
        {"source": source, "kinds": Counter(kinds).most_common(), "remedies": remedies(kinds)}
        for source, kinds in by_source.items()
    ]
