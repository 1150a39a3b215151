"""`run --dry-run`: what a job would do. It starts no Ray, decodes no image and writes only temporary files."""

import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.errors import FuzzydistError
from fuzzydist.execution.sync import Sync
from fuzzydist.models.model import Model
from fuzzydist.sources.labels.files import LabelFiles
from fuzzydist.sources.listing import Record
from fuzzydist.sources.member_cache import MemberCache
from fuzzydist.sources.passed_over import described
from fuzzydist.sources.reading import ImageReader
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import locations
from fuzzydist.storage.scratch import scratch
from fuzzydist.summary import Summary
from fuzzydist.tables.commits import Change, Writer
from fuzzydist.tables.features import index_table
from fuzzydist.tables.index_source import IndexSource
from fuzzydist.tables.moves.records import GoneRows
from fuzzydist.tables.moves.removal import Removal
from fuzzydist.tables.plan import Plan, RedoPolicy
from fuzzydist.tables.shards import write_shard
from fuzzydist.tables.table import Table
from fuzzydist.training.plan import TrainingPlan
from fuzzydist.training.thresholds import ThresholdPlan

_COLUMNS = ["uri", "source", "digest", "source_labels", "group", "none_of_these"]


class IndexDryRun(Summary):
    location: str
    seen: int
    new: int
    changed: int  # with the failures that would be tried again
    updated: int
    removed: int
    passed_over: int = 0
    passed_over_kinds: dict[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        return (
            f"{self.location}: {self.seen:,} seen, {self.new:,} new, {self.changed:,} changed or retried, "
            f"{self.updated:,} to update, {self.removed:,} to remove{described(self.passed_over_kinds)}"
        )


class TrainDryRun(Summary):
    location: str
    would_train: list[str]
    may_train: list[str]  # these are trained only if they get a newly labelled image wrong
    would_keep: list[str]
    would_drop: list[str]
    teacher_images: int = 0  # the most that the teacher would be asked about

    def __str__(self) -> str:
        parts = {"may train": self.may_train, "would drop": self.would_drop}
        text = f"{self.location}: would train {', '.join(self.would_train) or 'nothing'}"
        if self.teacher_images:
            text += f", after asking the teacher about up to {self.teacher_images:,} images"
        return text + "".join(f"; {what} {', '.join(names)}" for what, names in parts.items() if names)


class ClassifyDryRun(Summary):
    location: str
    new: int
    rescored: int

    def __str__(self) -> str:
        return f"{self.location}: {self.new:,} new rows, {self.rescored:,} would be rescored"


class DryRun(Summary):
    train_index: IndexDryRun | None = None
    train: TrainDryRun | None = None
    index: IndexDryRun | None = None
    classify: ClassifyDryRun | None = None

    def __str__(self) -> str:
        return "\n".join([*(str(step) for step in vars(self).values() if step), "Dry run: nothing was written."])


def dry_run(
    examples: Sync | None,
    images: Sync | None,
    model: Model | None,
    folder: str,
    settings: Mapping[str, Any],
    *,
    trains_on_input: bool,
) -> DryRun:
    stated = LabelFiles(locations(settings.get("labels"))).uris()
    previous = Model.find(f"{folder}/model") if examples or trains_on_input else None
    wanted = None if not examples and settings.get("source_labels") else stated
    inputs = _ProjectedIndex(images, wanted, read=bool(previous)) if images else None
    answer = DryRun(index=inputs.summary if inputs else None)
    model_id = model.id if model else None
    projected = _ProjectedIndex(examples, None, read=bool(previous)) if examples else None
    if projections := [each for each in (projected, inputs if trains_on_input else None) if each]:
        training, model_id = _training(projections, f"{folder}/model", settings, images.location if images else None)
        answer = replace(answer, train_index=projected.summary if projected else None, train=training)
    if images and inputs and model_id:
        answer = replace(answer, classify=_scoring(images.table, inputs.summary, f"{folder}/results", model_id))
    return answer


class _ProjectedIndex:
    """The rows that training would read from an index after the run: the `wanted` keys, or with None all rows."""

    def __init__(self, indexing: Sync, wanted: list[str] | None, *, read: bool) -> None:
        """With `read`, new images are read for their digests, by which an existing model knows its examples."""
        self.indexing, self._read = indexing, read
        self._wanted = None if wanted is None else pa.array(wanted, pa.string())
        source = indexing.source
        source.cache = MemberCache(source.cache.folder, writable=False)  # containers are scanned here, without Ray
        self.rows: dict[str, Record] = {}
        self.dropped: list[Record] = []
        if indexing.table and wanted != []:
            self.rows = {row["uri"]: row for _, keys in indexing.table.scan(_COLUMNS) for row in self._chosen(keys)}
        policy, removed = RedoPolicy.of(indexing.options), 0
        with scratch() as space:
            plan = Plan(source, indexing.table, policy, space)
            for listed in plan.additions():
                self._take(listed)
            for revision in plan.revisions():
                self._take(revision.redo)
                for row in self._chosen(revision.edit):
                    self.rows[row["uri"]] |= {name: row[name] for name in _COLUMNS if name != "digest"}
                self._drop(revision.drop)
            if indexing.table:
                removal = Removal(plan, indexing.table, policy, space, forecast=True)
                removal.warn()
                removed = removal.dropped
                for revision in removal.revisions():
                    self._drop(revision.drop)
                self._leave_out_gone(indexing.table, removal)
        new = plan.to_process - plan.redone
        self.summary = IndexDryRun(
            indexing.location,
            plan.seen,
            new,
            plan.redone,
            plan.edited,
            plan.dropped + removed,
            source.passed_over.total(),
            dict(source.passed_over.most_common()),
        )

    def write(self, location: str) -> None:
        table = Table.create(location, "index", self.indexing.recipe)
        if self.rows:
            Writer(table).commit([Change([write_shard(location, index_table(list(self.rows.values())))])])

    def _drop(self, rows: pa.Table) -> None:
        self.dropped += [self.rows.pop(row["uri"]) for row in self._chosen(rows)]

    def _leave_out_gone(self, table: Table, removal: Removal) -> None:
        """A label file still finds these rows in the real index."""
        gone = {row["uri"] for part in removal.gone() for row in self._chosen(part)}
        others = [row for row in self.rows.values() if row["source"] != self.indexing.source.location]
        for row, is_gone in zip(others, GoneRows(table).among(index_table(others)), strict=True):
            if is_gone or row["source"] in removal.moved:
                gone.add(row["uri"])
        self.rows = {uri: row for uri, row in self.rows.items() if uri not in gone}

    def _chosen(self, rows: pa.Table) -> list[Record]:
        chosen = rows if self._wanted is None else rows.filter(pc.is_in(rows["uri"], self._wanted))
        return list(chosen.to_pylist())

    def _take(self, listed: pa.Table) -> None:
        images = self._chosen(listed)
        for image, name in zip(images, self._digests(images), strict=True):
            self.rows[image["uri"]] = {key: image.get(key) for key in _COLUMNS} | {"digest": name}

    def _digests(self, images: list[Record]) -> Iterator[str | None]:
        if not self.indexing.recipe.reads_images:
            return (None if image["error"] else image["version"] for image in images)
        if not self._read or not images:
            return (None if image["error"] else digest(image["uri"].encode()) for image in images)
        return (
            digest(content) if isinstance(content, bytes) else None for content in ImageReader().read_listed(images)
        )


def _training(
    projections: list[_ProjectedIndex], location: str, settings: Mapping[str, Any], input_index: str | None
) -> tuple[TrainDryRun, str]:
    """Return the training's summary, and the model's id afterwards: "new" if only training could tell it."""
    with tempfile.TemporaryDirectory(prefix="fuzzydist-") as folder:
        real = {f"{folder}/{number}": each.indexing.location for number, each in enumerate(projections)}
        for stand_in, projection in zip(real, projections, strict=True):
            projection.write(stand_in)
        # The real indexes are named too, because a plan refuses to lose an index that holds corrected images.
        existing = [each.indexing.location for each in projections if each.indexing.table]
        try:
            plan = TrainingPlan([*real, *existing], location, settings, input_index)
        except FuzzydistError as error:
            for stand_in, index in real.items():
                error.args = (str(error).replace(stand_in, index),)
            raise
    previous = plan.previous
    # The real indexes still have the rows that would be dropped. Their labels last only where the bytes do.
    lasting = {row["digest"] for each in projections for row in each.rows.values()}
    lasting.update(key for key, statement in plan.statements.items() if "rows" in statement)
    lost = (row["uri"] for each in projections for row in each.dropped if row["digest"] not in lasting)
    gone = filter(None, map(plan.files.about, lost))
    changed = {*plan.to_train(), *(label for statement in gone for label in statement.labels)}
    trained = [name for name in plan.classes if name in changed]
    plan.require_examples(trained)
    others = [name for name in plan.classes if name not in changed]
    may_correct = bool(plan.new_statements())
    dropped = [name for name in (previous.classes if previous else ()) if name not in plan.classes]
    training = TrainDryRun(location, trained, others if may_correct else [], [] if may_correct else others, dropped)
    if plan.words and plan.words.new_words():
        training = replace(training, teacher_images=plan.words.images)
    if previous is None or trained or dropped:
        return training, "new"
    thresholds, _ = ThresholdPlan(plan).settle({name: each.file for name, each in previous.classes.items()})
    return training, replace(previous, ranking=plan.ranking, label_needs_tag=plan.is_upgraded, thresholds=thresholds).id


def _scoring(index: Table | None, indexing: IndexDryRun, location: str, model_id: str) -> ClassifyDryRun:
    results = Table.find(location, "results")
    if index is None or not index.shards():
        return ClassifyDryRun(location, indexing.new, 0)
    if results is None or not results.shards():
        return ClassifyDryRun(location, indexing.seen, 0)
    with scratch() as space:
        plan = Plan(IndexSource(index), results, RedoPolicy(model=model_id), space)
    # A changed image is counted once, also where a new model rescores every row.
    rescored = min(plan.redone + indexing.changed, plan.seen - plan.added - indexing.removed)
    return ClassifyDryRun(location, plan.added + indexing.new, max(rescored, 0))
