"""Reading the columns of result rows: their true labels, and how often each value occurs."""

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.sources.labels.files import LabelFiles
from fuzzydist.sources.listing import STRINGS
from fuzzydist.tables.origin import moved_images


class GroundTruth:
    """The true labels of result rows: what the label files say or, if there are no files, the source labels."""

    def __init__(self, files: LabelFiles, results: str) -> None:
        self.files = files
        files.follow(moved_images(results, files.uris()))

    def of(self, rows: pa.Table) -> pa.ListArray:
        """Return each row's true labels. An empty list means "none of these", and null means that there is no truth."""
        if not self.files.files:
            labels = rows["source_labels"].combine_chunks()
            is_stated = pc.or_(pc.greater(pc.list_value_length(labels), 0), rows["none_of_these"].is_valid())
            return pc.if_else(is_stated.combine_chunks(), labels, None)
        statements = map(self.files.about, rows["uri"].to_pylist())
        return pa.array([statement and sorted(statement.labels) for statement in statements], STRINGS)


def value_counts(column: pa.ChunkedArray) -> dict[str, int]:
    return {pair["values"]: pair["counts"] for pair in pc.value_counts(column).to_pylist()}
