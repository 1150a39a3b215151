"""Noticing that tonight's images get other labels than those of earlier runs."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable

from fuzzydist.execution.tally import TableSummary
from fuzzydist.tables.runs import RunRecord

_RUNS = 10
_SEARCHED = 200  # most runs of a frequent schedule have nothing to score
# A move must be large, and too large for chance: a night of five images says little.
_LEAST_MOVE = 0.1
_LEAST_DEVIATIONS = 3


def drift(tonight: TableSummary, records: Iterable[RunRecord]) -> list[str]:
    """Describe each share that is far from its value over the latest runs that scored images, the farthest first."""
    if not tonight.processed:
        return []
    scoring = (record for record in itertools.islice(records, _SEARCHED) if record.unknown or record.classes)
    before: Counter[str | None] = Counter()
    for record in itertools.islice(scoring, _RUNS):
        before += _labels(record)
    if not before:
        return []
    now = _labels(tonight)
    total_now, total_before = now.total(), before.total()
    moves = []
    for label in now.keys() | before.keys():
        share, earlier = now[label] / total_now, before[label] / total_before
        pooled = (now[label] + before[label]) / (total_now + total_before)
        deviation = math.sqrt(pooled * (1 - pooled) * (1 / total_now + 1 / total_before))  # the two-proportion z-test
        if abs(share - earlier) >= max(_LEAST_MOVE, _LEAST_DEVIATIONS * deviation):
            what = "unknown images" if label is None else f"class {label!r}"
            moves.append((-abs(share - earlier), f"The share of {what} is {share:.0%}, against {earlier:.0%} before."))
    return [text for _, text in sorted(moves)]


def _labels(run: RunRecord | TableSummary) -> Counter[str | None]:
    labels: Counter[str | None] = Counter({None: run.unknown})
    labels.update(run.classes)
    return labels
