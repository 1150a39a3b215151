"""A log that a page adds to, while runs and other pages do so too."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from fuzzydist.labels.log import Entry, LabelLog
from fuzzydist.labels.store import FOLDER, append_entries, has_log, read_news
from fuzzydist.models.job_labels import open_log
from fuzzydist.models.model import Model
from fuzzydist.sources.labels.files import time_text


@dataclass(frozen=True)
class Said:
    """All `labels` of an image, or None to take those back. With a `class_name`, it is an answer."""

    digest: str
    uri: str
    labels: frozenset[str] | None
    class_name: str | None = None
    is_asked: bool = False

    @classmethod
    def answer(cls, digest: str, uri: str, name: str, shows: bool, *, is_asked: bool = True) -> "Said":
        return cls(digest, uri, frozenset([name] if shows else []), name, is_asked)


class SharedLog:
    def __init__(self, location: str, model: Model | None, folder: str = FOLDER) -> None:
        self._location, self._folder, self._lock = location, folder, threading.RLock()
        self._log, self._files = LabelLog(), 0
        # A model of an earlier format has its labels elsewhere. They must be the log's first entries.
        self._earlier = open_log(location, model) if model and folder == FOLDER and not has_log(location) else None

    @property
    def size(self) -> int:
        """It grows with each addition that `current` has seen."""
        return self._files

    @contextmanager
    def current(self) -> Iterator[LabelLog]:
        """Yield all that has been logged by now. No other thread changes it meanwhile."""
        with self._lock:
            entries, files = read_news(self._location, self._folder, self._files)
            self._log.add(list(entries))
            self._log.unsaved.clear()
            self._files = files
            yield self._log if files or not self._earlier else self._earlier

    def append(self, entries: Sequence[Entry]) -> None:
        """When this returns, the entries are stored."""
        with self.current() as log:
            append_entries(self._location, self._folder, [*log.unsaved, *entries])

    def add(self, statements: Sequence[Said]) -> list[Entry]:
        """Each is dated after all that the log has of its image, as another clock may be ahead of this one."""
        with self.current() as log:
            entries, times = [], dict[str, datetime]()
            for each in statements:
                stored = [log.withdrawn_at.get(each.digest), *(one.corrected_at for one in log.standing(each.digest))]
                earlier = [*map(datetime.fromisoformat, filter(None, stored)), *filter(None, [times.get(each.digest)])]
                times[each.digest] = max([datetime.now(UTC), *(time + timedelta(milliseconds=1) for time in earlier)])
                entries.append(
                    Entry(
                        "withdraw" if each.labels is None else "label",
                        digest=each.digest,
                        labels=each.labels or frozenset(),
                        class_name=each.class_name,
                        corrected_at=time_text(times[each.digest]),
                        paths=(each.uri,),
                        is_asked=each.is_asked,
                    )
                )
            self.append(entries)
        return entries
