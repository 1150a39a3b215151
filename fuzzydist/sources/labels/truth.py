"""Label files as the truth that results are compared with. Of several files that name an image, the last wins."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from fuzzydist.errors import UsageError
from fuzzydist.sources.labels.files import LabelRow, forget_links, read_label_file, spellings
from fuzzydist.sources.listing import UnmatchedPaths


class TruthFiles:
    def __init__(self, files: Sequence[str], rows: Iterable[LabelRow] | None = None) -> None:
        """If the one file has been read already, `rows` are its rows."""
        self.files, self.has_groups = list(files), False
        self._by_key: dict[str, LabelRow] = {}
        self._paths: list[list[str]] = []  # of each file
        self._matched: set[str] = set()
        for file in files:
            self._add(file, read_label_file(file) if rows is None else list(rows))
        forget_links()

    def uris(self) -> list[str]:
        """Return every key under which a named image may be stored."""
        return list(self._by_key)

    def follow(self, new_keys: Mapping[str, str]) -> None:
        """Let what is said of an image's earlier key hold for its new one, which no file names."""
        self._by_key |= {new: self._by_key[old] for old, new in new_keys.items()}

    def about(self, uri: str) -> LabelRow | None:
        if row := self._by_key.get(uri):
            self._matched.update((uri, row.path))
        return row

    def report_unmatched(self, table: str) -> None:
        """Call this once `about` has seen every row of the table."""
        for file, paths in zip(self.files, self._paths, strict=True):
            unmatched = [
                path for path in paths if path not in self._matched and self._matched.isdisjoint(spellings(path))
            ]
            UnmatchedPaths.of(unmatched).report(len(paths), file, table)

    def _add(self, file: str, rows: list[LabelRow]) -> None:
        if any(row.class_name for row in rows):
            raise UsageError(f"{file} has answers about single classes. Give it to `fuzzydist evaluate --audit`.")
        for key in (key for row in rows if row.is_withdrawal for key in spellings(row.path)):
            self._by_key.pop(key, None)
        given, own = [row for row in rows if not row.is_withdrawal], dict[str, LabelRow]()
        for row in given:
            for key in spellings(row.path):
                first = own.setdefault(key, row)
                own[key] = first if first is row else replace(first, labels=first.labels | row.labels)
        for key, row in own.items():
            # A correction that names no group leaves the image in the group that an earlier file gave it.
            earlier = self._by_key.get(key)
            self._by_key[key] = replace(row, group=earlier.group) if earlier and not row.group else row
        self.has_groups |= any(row.group for row in given)
        self._paths.append([row.path for row in given])
