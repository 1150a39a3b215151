"""A file of votes: a label file with a row per vote, or with a `votes` column that counts them."""

import sys
from collections.abc import Mapping

from fuzzydist.sources.labels.files import LabelRow
from fuzzydist.sources.labels.truth import TruthFiles
from fuzzydist.sources.sheets import open_sheet, text
from fuzzydist.sources.tabular.paths import RowPaths, has_path_and_label
from fuzzydist.sources.tabular.row_labels import RowLabels


class Votes:
    def __init__(self, file: str) -> None:
        self.file = file
        self._cast: dict[str, dict[str, float]] = {}
        with open_sheet(file, has_path_and_label, "the columns path and label") as sheet:
            paths, labels, votes = RowPaths(sheet, file), RowLabels(sheet), sheet.column("votes")
            for line, cells in sheet.rows:
                count = 1.0 if votes is None else sheet.number(line, cells[votes], "a number of votes")
                if count < 0:
                    raise sheet.error(line, f"expected a number of votes, found {text(count)}. Correct it.")
                for name in labels.of(line, cells) if count else ():
                    cast = self._cast.setdefault(paths.of(line, cells), {})
                    cast[sys.intern(name)] = cast.get(name, 0) + count
        self.files = TruthFiles([file], (LabelRow(uri, frozenset(cast)) for uri, cast in self._cast.items()))

    def rename(self, renamed: Mapping[str, str]) -> None:
        """Count the votes for a class's earlier names under its present one."""
        for cast in self._cast.values():
            for old in cast.keys() & renamed.keys():
                cast[renamed[old]] = cast.get(renamed[old], 0) + cast.pop(old)

    def about(self, uri: str) -> dict[str, float]:
        row = self.files.about(uri)
        return self._cast[row.path] if row else {}
