"""Noticing that a run's shares of labels differ from those of earlier runs."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable

from fuzzydist.execution.tally import TableSummary
from fuzzydist.tables.runs import RunRecord

_RUNS = 10
_SEARCHED = 200  # most runs of a frequent schedule have nothing to score
# A change must be both large and statistically significant, as a run of five images says little.
_LEAST_MOVE = 0.1
_LEAST_DEVIATIONS = 3


def drift(current: TableSummary, records: Iterable[RunRecord]) -> list[str]:
    """Describe each label whose share is far from that of the latest runs, the largest change first."""
    if not current.processed:
        return []
    scoring = (record for record in itertools.islice(records, _SEARCHED) if record.unknown or record.classes)
    before: Counter[str | None] = Counter()
    for record in itertools.islice(scoring, _RUNS):
        before += _labels(record)
    if not before:
        return []
    now = _labels(current)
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
