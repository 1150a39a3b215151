"""Reading the columns of result rows: their true labels, and how often each value occurs."""

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.report.provenance import Provenance
from fuzzydist.sources.labels.truth import TruthFiles
from fuzzydist.sources.listing import STRINGS
from fuzzydist.tables.origin import moved_images


class GroundTruth:
    """The true labels of result rows: what the label files say or, if there are no files, the source labels."""

    def __init__(self, files: TruthFiles, provenance: Provenance) -> None:
        self.files, self.renamed = files, provenance.model.renamed if provenance.model else {}
        files.follow(moved_images(provenance.table, files.uris()))
        if self.renamed:  # the rows may be older than the renaming
            self.renamed = scoring.renamed if (scoring := provenance.scoring_model()) else {}

    def of(self, rows: pa.Table) -> pa.ListArray:
        """Return each row's true labels. An empty list means "none of these", and null means that there is no truth."""
        if self.files.files:
            said = map(self.files.about, rows["uri"].to_pylist())
            truth = pa.array([row and sorted(row.labels) for row in said], STRINGS)
        else:
            labels = rows["source_labels"].combine_chunks()
            is_stated = pc.or_(pc.greater(pc.list_value_length(labels), 0), rows["none_of_these"].is_valid())
            truth = pc.if_else(is_stated.combine_chunks(), labels, None)
        if not self.renamed:
            return truth
        lists = truth.to_pylist()
        return pa.array([each and sorted({self.renamed.get(n, n) for n in each}) for each in lists], STRINGS)


def value_counts(column: pa.ChunkedArray) -> dict[str, int]:
    return {pair["values"]: pair["counts"] for pair in pc.value_counts(column).to_pylist()}
