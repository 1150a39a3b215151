"""What an export to many files has done."""

import logging
from collections import Counter
from dataclasses import dataclass, field

log = logging.getLogger(__name__)

MOST_NAMED = 100


@dataclass
class Outcome:
    counts: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)  # the first few, each naming its file
    failure: str | None = None  # set if the export must fail, once it has done what it can

    def note(self, what: str, problem: str | None = None) -> None:
        self.counts[what] += 1
        if problem:
            log.warning("%s", problem)
            self.problems += [problem][: MOST_NAMED - len(self.problems)]
