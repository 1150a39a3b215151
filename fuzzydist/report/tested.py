"""The test images: the scored rows of a result table that have a truth. They are read in batches of bounded size."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.features import BoolArray
from fuzzydist.report.columns import GroundTruth
from fuzzydist.report.provenance import Provenance
from fuzzydist.sources.labels.truth import TruthFiles
from fuzzydist.tables.results import with_model_tags
from fuzzydist.tables.shards import Shard, read_shard_rows

_ROWS_AT_ONCE = 2048  # each row may bring a label of its own, so a batch's masks can grow with the square of this


class TestedRows:
    def __init__(self, provenance: Provenance, files: TruthFiles) -> None:
        table, self.files, self.ground_truth = provenance.table, files, GroundTruth(files, provenance)
        self.count = 0
        self.failed = 0  # rows that have a truth and an error; they are not among the others
        self._shards: list[tuple[Shard, BoolArray]] = []
        for shard, rows in table.scan(["uri", "source_labels", "none_of_these", "error", "gone_at"]):
            has_truth = self.ground_truth.of(rows).is_valid().to_numpy(zero_copy_only=False)
            has_truth = has_truth & rows["gone_at"].is_null().to_numpy()
            tested = has_truth & pc.is_null(rows["error"]).to_numpy(zero_copy_only=False)
            self.count += int(tested.sum())
            self.failed += int((has_truth & ~tested).sum())
            if tested.any():
                self._shards.append((shard, tested))
        files.report_unmatched(table.location)
        if not self.count:
            raise FuzzydistError(
                f"No scored image in {table.location} has a true label. "
                "Give --labels, or classify one folder per class."
            )

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        for shard, tested in self._shards:
            for rows in read_shard_rows(shard, np.flatnonzero(tested), columns):
                yield from (rows.slice(start, _ROWS_AT_ONCE) for start in range(0, len(rows), _ROWS_AT_ONCE))

    def with_truth(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Yield batches that have the column `truth` too, and the model's own tags."""
        for rows in self.batches(["uri", "source_labels", "none_of_these", "model_labels", *columns]):
            yield with_model_tags(rows).append_column("truth", self.ground_truth.of(rows))

    def uris_and_groups(self) -> Iterator[tuple[str, str | None]]:
        """Yield each row's `uri` and group. A label file's group wins over the source's."""
        for rows in self.batches(["uri", "group"]):
            for uri, group in zip(rows["uri"].to_pylist(), rows["group"].to_pylist(), strict=True):
                row = self.files.about(uri) if self.files.has_groups else None
                yield uri, (row and row.group) or group
