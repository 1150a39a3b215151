"""`run`: index, train and classify on one start of Ray."""

from dataclasses import replace
from typing import Any, Unpack

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.pipeline.choices import Choices, settle
from fuzzydist.pipeline.classifying import classify_on
from fuzzydist.pipeline.cluster import Cluster
from fuzzydist.pipeline.compacting import DUE_SHARDS, compact_on
from fuzzydist.pipeline.indexing import Indexing
from fuzzydist.pipeline.summaries import RunSummary, TableSummary
from fuzzydist.pipeline.syllabus import choose_classes
from fuzzydist.pipeline.sync import Intake
from fuzzydist.pipeline.training import train_on
from fuzzydist.store.arguments import Names, locations, names
from fuzzydist.store.labels import LabelFiles
from fuzzydist.store.location import Place, locate
from fuzzydist.store.models import Model
from fuzzydist.store.sources import survey
from fuzzydist.store.table import Table
from fuzzydist.vision.recipe import Descriptor


def run(
    *,
    train: Place | None = None,
    input: Place | None = None,
    out: Place,
    model: Place | None = None,
    descriptor: Descriptor | None = None,
    size: int | None = None,
    label_columns: Names | None = None,
    prune: bool = False,
    retry_failed: bool = False,
    max_failed: int | str | None = None,
    image_timeout: float = Intake.image_timeout,
    address: str | None = None,
    workers: int | None = None,
    **choices: Unpack[Choices],
) -> RunSummary:
    """Train on `train` and classify `input`, into `train-index`, `model`, `index` and `results` under `out`.

    With an existing `model` in place of `train`, nothing is trained. With neither, `input` is only indexed.
    """
    if train is not None and model is not None:
        raise UsageError("Give either --train or an existing --model, not both.")
    if input is None and train is None:
        raise UsageError("Give --input, the images to classify, or --train, the examples, or both.")
    if train is None and (unused := [name for name, value in choices.items() if value not in (None, False, [], ())]):
        raise UsageError(f"--{unused[0].replace('_', '-')} is an option of training. Add --train, or leave it out.")
    intake = Intake(prune, retry_failed, max_failed, image_timeout)
    folder = locate(out)
    with Cluster(address, workers) as cluster:
        # Everything that can be checked is checked before anything is written.
        existing = Model.open(model) if model is not None else None
        examples = images = None
        if train is not None:
            previous = Model.for_writing(f"{folder}/model")
            kept = previous.recipe if previous and not choices.get("refresh") else None
            examples = Indexing(cluster, locate(train), f"{folder}/train-index", descriptor, size, label_columns, kept)
            _check_training(examples, previous, choices)
        if input is not None:
            required = examples.recipe if examples else existing.recipe if existing else None
            images = Indexing(cluster, locate(input), f"{folder}/index", descriptor, size, label_columns, required)
            if images.table is None:
                survey(images.source, whole=False)
            if required:
                Table.for_writing(f"{folder}/results", "results")
        return _Steps(cluster, intake).run(examples, images, existing, folder, choices)


class _Steps:
    def __init__(self, cluster: Cluster, intake: Intake) -> None:
        self.cluster, self.intake = cluster, intake
        self.summary = RunSummary()

    def run(
        self,
        examples: Indexing | None,
        images: Indexing | None,
        model: Model | None,
        folder: str,
        choices: Choices,
    ) -> RunSummary:
        if examples:
            self._finish("train_index", examples.run(self.intake))
            indexes = [examples.location]
            # A label file may correct images of the input, which must then be indexed first.
            if images and choices.get("labels"):
                self._finish("index", images.run(self.intake))
                indexes.append(images.location)
            self.summary = replace(self.summary, train=train_on(self.cluster, indexes, f"{folder}/model", choices))
            model = Model.open(f"{folder}/model")
        if images and not self.summary.index:
            self._finish("index", images.run(self.intake))
        if images and model:
            self._finish(
                "classify",
                classify_on(self.cluster, model, images.location, f"{folder}/results", self.intake),
            )
        # A night with too many failures still gets the results of its good images.
        for step in (self.summary.train_index, self.summary.index, self.summary.classify):
            if step:
                self._check(step)
        return self.summary

    def _finish(self, name: str, step: TableSummary) -> None:
        step = replace(step, version=compact_on(self.cluster, step.location, DUE_SHARDS).version)
        steps: dict[str, Any] = {name: step}
        self.summary = replace(self.summary, **steps)
        if not step.good_rows:
            self._check(step)

    def _check(self, step: TableSummary) -> None:
        try:
            self.intake.check(step)
        except FuzzydistError as error:
            error.summary = self.summary
            raise


def _check_training(examples: Indexing, previous: Model | None, choices: Choices) -> None:
    settle(choices, previous, examples.recipe)
    files = LabelFiles(locations(choices.get("labels")))
    if examples.table is None and (found := survey(examples.source, whole=True)) is not None:
        labels = {label for statement in files.statements for label in statement.labels}
        known = sorted(labels if choices.get("source_labels") is False else labels | found)
        existing = list(previous.classes) if previous else []
        dropped = names(choices.get("drop"), [*known, *existing])
        choose_classes(known, names(choices.get("classes"), known), dropped, existing, examples.source.location)
