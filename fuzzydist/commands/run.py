"""`run`: index, train and classify on one start of Ray."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Unpack, cast

from fuzzydist.commands.classify import classify_on
from fuzzydist.commands.compact import DUE_SHARDS, compact_on
from fuzzydist.commands.index import Indexing
from fuzzydist.commands.jobs.drift import drift
from fuzzydist.commands.jobs.recorder import Journal
from fuzzydist.commands.jobs.settings import gather
from fuzzydist.descriptors.recipe import Descriptor, Recipe
from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.limits import Limit, parse_limit
from fuzzydist.execution.summaries import RunSummary, TableSummary
from fuzzydist.execution.sync import Intake
from fuzzydist.models.model import Model
from fuzzydist.sources.labels.files import LabelFiles
from fuzzydist.sources.registry import survey
from fuzzydist.storage.arguments import Names, locations, names
from fuzzydist.storage.location import Place, locate
from fuzzydist.tables.runs import read_records
from fuzzydist.tables.table import Table
from fuzzydist.training.choices import Choices, require_known, settle
from fuzzydist.training.driver import train_on
from fuzzydist.training.plan import choose_classes

if TYPE_CHECKING:
    from fuzzydist.commands.jobs.dry_run import Forecast

log = logging.getLogger(__name__)

_WARNINGS_SHOWN = 5


def run(
    job: Place | None = None,
    *,
    train: Place | None = None,
    input: Place | None = None,
    out: Place | None = None,
    model: Place | None = None,
    descriptor: Descriptor | None = None,
    size: int | None = None,
    label_columns: Names | None = None,
    prune: bool | None = None,
    retry_failed: bool | None = None,
    max_failed: int | str | None = None,
    max_unknown: int | str | None = None,
    image_timeout: float | None = None,
    address: str | None = None,
    workers: int | None = None,
    resources: Mapping[str, float] | None = None,
    worker_wait: float | None = None,
    dry_run: bool | None = None,
    overrides: Sequence[str] | None = None,
    **choices: Unpack[Choices],
) -> "RunSummary | Forecast":
    """Train on `train` and classify `input`, into `train-index`, `model`, `index` and `results` under `out`.

    With an existing `model` in place of `train`, nothing is trained. With neither, `input` is only indexed.
    `job` is a job file with these keywords as keys. Keywords win over `overrides` (`KEY=VALUE`), and those over it.
    """
    arguments = {name: value for name, value in locals().items() if name not in ("job", "overrides", "choices")}
    require_known(choices)
    settings = gather(job, overrides, arguments | choices)
    with Cluster(**_picked(settings, "address", "workers", "resources", "worker_wait")) as cluster:
        work = _Work(cluster, settings)
        if settings.get("dry_run"):
            from fuzzydist.commands.jobs.dry_run import forecast

            parts = work.check()
            return forecast(parts.examples, parts.images, parts.model, work.folder, work.intake, work.choices)
        with work.journal:
            return work.run(work.check())


@dataclass(frozen=True)
class _Parts:
    examples: Indexing | None
    images: Indexing | None
    model: Model | None


class _Work:
    def __init__(self, cluster: Cluster, settings: dict[str, Any]) -> None:
        self.cluster, self.settings = cluster, settings
        self.choices = cast(Choices, _picked(settings, *Choices.__annotations__))
        if self.choices and "train" not in settings:
            flag = next(iter(self.choices)).replace("_", "-")
            raise UsageError(f"--{flag} is an option of training. Add --train, or leave it out.")
        self.intake = Intake(**_picked(settings, *(field.name for field in fields(Intake))))
        self.max_unknown = parse_limit("--max-unknown", settings["max_unknown"]) if "max_unknown" in settings else None
        self.folder = locate(settings["out"])
        last = "results" if {"train", "model"} & settings.keys() else "index"
        self.journal = Journal(f"{self.folder}/{last if 'input' in settings else 'train-index'}")

    def check(self) -> _Parts:
        """Check everything that can be checked before anything is written."""
        settings, folder = self.settings, self.folder

        def indexing(source: str, table: str, recipe: Recipe | None) -> Indexing:
            descriptor, size, columns = map(settings.get, ("descriptor", "size", "label_columns"))
            location = locate(settings[source])
            return Indexing(self.cluster, location, f"{folder}/{table}", descriptor, size, columns, recipe)

        existing = Model.open(settings["model"]) if "model" in settings else None
        examples = images = None
        if "train" in settings:
            previous = Model.for_writing(f"{folder}/model")
            kept = previous.recipe if previous and not settings.get("refresh") else None
            examples = indexing("train", "train-index", kept or self._recipe_so_far())
            _check_training(examples, previous, self.choices)
        if "input" in settings:
            required = examples.recipe if examples else existing.recipe if existing else None
            images = indexing("input", "index", required)
            if images.table is None:
                survey(images.source, whole=False)
            if required:
                Table.for_writing(f"{folder}/results", "results")
        return _Parts(examples, images, existing)

    def _recipe_so_far(self) -> Recipe | None:
        """A job that has only indexed until now keeps its recipe for the examples, unless it asks for another."""
        if "input" not in self.settings or Table.for_writing(f"{self.folder}/train-index", "index"):
            return None
        table, asked = Table.for_writing(f"{self.folder}/index", "index"), _picked(self.settings, "descriptor", "size")
        return table.recipe if table and asked.items() <= asdict(table.recipe).items() else None

    def run(self, parts: _Parts) -> RunSummary:
        journal, images, model = self.journal, parts.images, parts.model
        journal.model = model.id if model else None
        journal.note()
        if parts.examples:
            self._finish("train_index", parts.examples.run(self.intake))
            indexes = [parts.examples.location]
            # A label file may correct images of the input, which must then be indexed first.
            if images and self.choices.get("labels"):
                self._finish("index", images.run(self.intake))
                indexes.append(images.location)
            trained = train_on(self.cluster, indexes, f"{self.folder}/model", self.choices)
            model = Model.open(f"{self.folder}/model")
            journal.model = model.id
            journal.note(train=trained)
        if images and not journal.summary.index:
            self._finish("index", images.run(self.intake))
        if images and model:
            scored = classify_on(self.cluster, model, images.location, journal.table, self.intake)
            scored = replace(scored, drift=drift(scored, read_records(journal.table)))
            for warning in scored.drift[:_WARNINGS_SHOWN]:
                log.warning("%s Look at the new images, and at the model.", warning)
            self._finish("classify", scored)
        # A night with too many failures still gets the results of its good images.
        for step in (journal.summary.train_index, journal.summary.index, journal.summary.classify):
            if step:
                self._check(step)
        return journal.summary

    def _finish(self, name: str, step: TableSummary) -> None:
        step = replace(step, version=compact_on(self.cluster, step.location, DUE_SHARDS).version)
        self.journal.note(**{name: step})
        if not step.good_rows:
            self._check(step)

    def _check(self, step: TableSummary) -> None:
        try:
            self.intake.check(step)
            if self.max_unknown:
                _check_unknown(step, self.max_unknown)
        except FuzzydistError as error:
            error.summary = self.journal.summary
            raise


def _picked(settings: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: settings[key] for key in keys if key in settings}


def _check_unknown(step: TableSummary, limit: Limit) -> None:
    if limit.passed(step.unknown, step.processed):
        raise FuzzydistError(
            f"{step.unknown:,} of the {step.processed:,} images scored are unknown, which is above --max-unknown "
            f"{limit.text}. The results are saved; `fuzzydist report {step.location}` shows the images."
        )


def _check_training(examples: Indexing, previous: Model | None, choices: Choices) -> None:
    settle(choices, previous, examples.recipe)
    files = LabelFiles(locations(choices.get("labels")))
    if examples.table is None and (found := survey(examples.source, whole=True)) is not None:
        labels = {label for statement in files.statements for label in statement.labels}
        known = sorted(labels if choices.get("source_labels") is False else labels | found)
        existing = list(previous.classes) if previous else []
        dropped = names(choices.get("drop"), [*known, *existing])
        choose_classes(known, names(choices.get("classes"), known), dropped, existing, examples.source.location)
