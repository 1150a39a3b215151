"""`run`: index, train and classify on one start of Ray."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fuzzydist.audits.answers import read_answers
from fuzzydist.commands.classify import classify_on
from fuzzydist.commands.compact import DUE_SHARDS, compact_on
from fuzzydist.commands.index import prepare_index, recipe_options
from fuzzydist.commands.jobs.drift import drift
from fuzzydist.commands.jobs.dry_run import DryRun, dry_run
from fuzzydist.commands.jobs.recorder import RunRecorder, RunSummary
from fuzzydist.commands.jobs.settings import gather_settings, trains
from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.sync import Sync
from fuzzydist.execution.tally import TableSummary
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.models.model import Model
from fuzzydist.option_kinds import Place, exceeds, options_in
from fuzzydist.options import (
    TRAINING,
    BucketOptions,
    ClusterOptions,
    SourceOptions,
    ThresholdOptions,
    TrainingOptions,
    with_options,
)
from fuzzydist.sources.labels.files import LabelFiles
from fuzzydist.sources.registry import require_label_columns_used
from fuzzydist.sources.source import preview_labels
from fuzzydist.storage.location import locate, locations
from fuzzydist.tables.moves.retiring import check_retired, warn_of_other_examples
from fuzzydist.tables.runs import read_records
from fuzzydist.tables.table import Table
from fuzzydist.training.background import BackgroundChoice, outgrown_advice
from fuzzydist.training.choices import choose_classes, choose_options, require_contrast, require_thresholds_known
from fuzzydist.training.driver import train_model
from fuzzydist.training.layout_labels import require_real_classes
from fuzzydist.training.word_choice import WordChoice

log = logging.getLogger(__name__)

_WARNINGS_SHOWN = 5


@with_options
def run(job: Place | None = None, *, overrides: Sequence[str] | None = None, **options: Any) -> RunSummary | DryRun:
    """Train on `train` and classify `input`, into `train-index`, `model`, `index` and `results` under `out`.

    `words` name classes that need no examples, and `labels` may name the input's images as examples. With an existing
    `model` in place of these and `train`, nothing is trained. With none of the four, `input` is only indexed.
    `job` is a job file with these keywords as keys.
    Keywords win over `overrides` (`KEY=VALUE`), and both over the file.
    """
    settings = gather_settings(job, overrides, options)
    if not trains(settings) and (unused := [each for each in options_in(*TRAINING).values() if each.name in settings]):
        raise UsageError(f"{unused[0].flag} is an option of training. Add --train or --words, or leave it out.")
    settings.setdefault("source_labels", "train" in settings)  # the input's folders are not classes
    with BucketOptions.of(settings).applied(), Cluster(ClusterOptions.of(settings)) as cluster:
        work = _Run(cluster, settings)
        if settings.get("dry_run"):
            return dry_run(*work.prepare(), work.folder, settings, trains_on_input=work.trains_on_input)
        with work.recorder:
            return work.carry_out(*work.prepare())


class _Run:
    def __init__(self, cluster: Cluster, settings: dict[str, Any]) -> None:
        self.cluster, self.settings = cluster, settings
        self.folder = locate(settings["out"])
        last = "results" if trains(settings) or "model" in settings else "index"
        self.recorder = RunRecorder(f"{self.folder}/{last if 'input' in settings else 'train-index'}")
        self.input_index = f"{self.folder}/index" if "input" in settings else None
        self.background = BackgroundChoice()
        self.trains_on_input = False

    def prepare(self) -> tuple[Sync | None, Sync | None, Model | None]:
        """Check all that can be checked without writing. Return the job's examples, input images and existing model."""
        settings, folder = self.settings, self.folder

        def prepared(source: str, table: str, recipe: Recipe | None) -> Sync:
            return prepare_index(self.cluster, locate(settings[source]), f"{folder}/{table}", settings, recipe)

        existing = Model.open(settings["model"]) if "model" in settings else None
        examples = images = None
        previous = Model.for_writing(f"{folder}/model") if trains(settings) else None
        kept = previous.recipe if previous and not settings.get("refresh") else None
        if "train" in settings:
            examples = prepared("train", "train-index", kept or self._recipe_so_far())
        if "input" in settings:
            required = examples.recipe if examples else existing.recipe if existing else kept
            images = prepared("input", "index", required)
            if images.table is None:
                preview_labels(images.source, whole=False)
            if existing or trains(settings):
                Table.for_writing(f"{folder}/results", "results")
        require_label_columns_used(SourceOptions.of(settings), (each.source for each in (examples, images) if each))
        tables = [each.table for each in (examples, images) if each and each.table]
        check_retired(locations(settings.get("retire")), tables)
        if trains(settings) and (first := examples or images):
            self._check_training(examples, first.recipe, previous)
        return examples, images, existing

    def _recipe_so_far(self) -> Recipe | None:
        """A job that has only indexed until now keeps its recipe for the examples, unless it asks for another."""
        if "input" not in self.settings or Table.for_writing(f"{self.folder}/train-index", "index"):
            return None
        table = Table.for_writing(f"{self.folder}/index", "index")
        return table.recipe.matching(recipe_options(self.settings)) if table else None

    def _check_training(self, examples: Sync | None, recipe: Recipe, previous: Model | None) -> None:
        options, _ = choose_options(self.settings, previous, recipe)
        asked = TrainingOptions.of(self.settings)
        self.background = BackgroundChoice.of(asked, previous, method_of(options), self.input_index)
        if self.background.draw_from not in (None, self.input_index):
            Table.open(str(self.background.draw_from), "index")
        if audit := self.settings.get("audit"):
            read_answers(locate(audit))
        statements = LabelFiles(locations(asked.labels)).statements
        labels = {label for statement in statements for label in statement.labels}
        words = WordChoice.of(self.settings, previous, recipe)
        # A label file may correct the input's images, and the teacher labels some.
        self.trains_on_input = bool(self.input_index and (asked.labels or words or not examples))
        if examples and examples.table is None and (found := preview_labels(examples.source, whole=True)) is not None:
            found = set() if asked.source_labels is False else found
            labels.update(found - {""}, words.words if words else ())
            classes = choose_classes(sorted(labels), asked, previous, examples.source.location)
            if not statements:  # those may replace the folders' labels
                require_real_classes(found.intersection(classes), asked, previous, lambda: examples.source.location)
            has_negatives = bool(words) or "" in found or any(not statement.labels for statement in statements)
            require_contrast(classes, has_negatives or self.background.may_have_images, examples.source.location)
            require_thresholds_known(ThresholdOptions.of(self.settings), classes)
        if words and words.new_words() and not self.settings.get("dry_run"):
            words.encode()  # so that a wrong teacher or description is refused before the input is indexed

    def carry_out(self, examples: Sync | None, images: Sync | None, model: Model | None) -> RunSummary:
        recorder = self.recorder
        recorder.model = model.id if model else None
        recorder.record_steps()
        if examples:
            self._finish("train_index", examples.run())
            warn_of_other_examples(Table.open(examples.location), examples.source.location)
        if trains(self.settings):
            if images and (self.trains_on_input or self.background.draw_from == images.location):
                self._finish("index", images.run())
            indexes = [each.location for each in (examples, images if self.trains_on_input else None) if each]
            self.cluster.release()
            trained = train_model(self.cluster, indexes, f"{self.folder}/model", self.settings, self.input_index)
            model = Model.open(f"{self.folder}/model")
            recorder.model = model.id
            recorder.record_steps(train=trained)
        if images and not recorder.summary.index:
            self._finish("index", images.run())
        self.cluster.release()
        if images and model:
            scored = classify_on(self.cluster, model, images.location, recorder.table, self.settings)
            scored = replace(scored, drift=drift(scored, read_records(recorder.table)))
            for warning in scored.drift[:_WARNINGS_SHOWN]:
                log.warning("%s Look at the new images, and at the model.", warning)
            self._finish("classify", scored)
            if (
                trains(self.settings)
                and (advice := outgrown_advice(model, images.location, scored.seen))
                and scored.processed
            ):
                log.warning("%s", advice)
        # The limits are checked last, so that a night with too many failures still has results for its good images.
        for step in (recorder.summary.train_index, recorder.summary.index, recorder.summary.classify):
            if step:
                self._check_limits(step)
        return recorder.summary

    def _finish(self, name: str, step: TableSummary) -> None:
        step = replace(step, version=compact_on(self.cluster, step.location, DUE_SHARDS).version)
        self.recorder.record_steps(**{name: step})
        if not step.good_rows:
            self._check_limits(step)

    def _check_limits(self, step: TableSummary) -> None:
        try:
            step.check(self.settings.get("max_failed"))
            if exceeds(limit := self.settings.get("max_unknown"), step.unknown, step.processed):
                raise FuzzydistError(
                    f"{step.unknown:,} of the {step.processed:,} images scored are unknown, which is above "
                    f"--max-unknown {limit}. The results are saved; `fuzzydist report {step.location}` shows them."
                )
        except FuzzydistError as error:
            error.summary = self.recorder.summary
            raise
