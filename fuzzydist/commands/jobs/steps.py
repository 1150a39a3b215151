"""Which steps a job has, and all that can be checked before any of them writes."""

from dataclasses import dataclass

from fuzzydist.audits.answers import read_answers
from fuzzydist.commands.index import prepare_index, recipe_options
from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import UsageError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.sync import Sync
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.labels.log import LabelLog
from fuzzydist.labels.store import has_log
from fuzzydist.labels.wishes import import_wishes
from fuzzydist.models.model import Model
from fuzzydist.option_kinds import Place, options_in
from fuzzydist.options import TRAINING
from fuzzydist.settings import Settings
from fuzzydist.sources.labels.files import read_label_file
from fuzzydist.sources.registry import require_label_columns_used
from fuzzydist.sources.source import preview_labels
from fuzzydist.storage.location import locate, locations
from fuzzydist.tables.locations.retiring import check_retired
from fuzzydist.tables.table import Table
from fuzzydist.training.background import BackgroundChoice
from fuzzydist.training.choices import ClassChoice, choose_options, require_contrast, require_thresholds_known
from fuzzydist.training.layout_labels import require_real_classes
from fuzzydist.training.word_choice import WordChoice, asked_words


@dataclass(frozen=True)
class Steps:
    examples: Sync | None
    images: Sync | None
    model: Model | None  # one that is used as it is


class Job:
    def __init__(self, settings: Settings) -> None:
        asked, self.folder = settings.job, locate(settings.job.out or "")
        self.model = f"{self.folder}/model"
        self.input_index = f"{self.folder}/index" if asked.input else None
        self.previous = None if asked.model else Model.find(self.model)
        wishes = [each.flag for name, each in options_in(*TRAINING).items() if name in settings.given]
        self.training_indexes = [] if asked.model else self._training_indexes(settings, has_wishes=bool(wishes))
        if wishes and not self.training_indexes:
            raise UsageError(f"{wishes[0]} is an option of training. Add --train or --words, or leave it out.")
        classifies = asked.input and (self.training_indexes or asked.model or self.previous)
        if asked.max_unknown is not None and not classifies:
            raise UsageError("This job classifies nothing. Leave out --max-unknown.")
        self.last_table = f"{self.folder}/results" if classifies else self.input_index or f"{self.folder}/train-index"
        # A model remembers whether its examples' folders are classes. Those of the input are not, unless one says so.
        is_remembered = self.previous and self.training_indexes[:1] == self.previous.indexes[:1]
        if settings.training.source_labels is None and not is_remembered:
            settings = settings.having(source_labels=bool(asked.train))
        self.settings = settings

    def _training_indexes(self, settings: Settings, *, has_wishes: bool) -> list[str]:
        """Return none if the job does not train. The first has the examples."""
        earlier, input_index = self.previous.indexes if self.previous else [], self.input_index
        # A label file may name the input's images, and the teacher labels some.
        labels_input = bool(settings.training.labels or settings.words.words)
        if settings.job.train:
            has_words = self.previous and self.previous.teaching
            return [
                f"{self.folder}/train-index",
                *([input_index] if input_index and (labels_input or has_words) else []),
            ]
        assert input_index
        if earlier[:1] == [input_index]:
            return [input_index]
        if earlier and (has_wishes or has_log(self.model)) and Table.find(earlier[0], "index"):
            return [earlier[0], input_index]
        return [input_index] if labels_input else []

    def prepare(self, cluster: Cluster) -> Steps:
        settings, asked, trains = self.settings, self.settings.job, bool(self.training_indexes)

        def prepared(source: Place, table: str, recipe: Recipe | None) -> Sync:
            return prepare_index(cluster, locate(source), f"{self.folder}/{table}", settings, recipe)

        existing = Model.open(asked.model) if asked.model else None if trains else self.previous
        previous = Model.for_writing(self.model) if trains else None
        kept = previous.recipe if previous and not settings.training.refresh else None
        examples = prepared(asked.train, "train-index", kept or self._recipe_so_far()) if asked.train else None
        images = None
        if asked.input:
            images = prepared(
                asked.input, "index", examples.recipe if examples else existing.recipe if existing else kept
            )
            if images.table is None:
                preview_labels(images.source, whole=False)
            if existing or trains:
                Table.for_writing(f"{self.folder}/results", "results")
        syncs = [each for each in (examples, images) if each]
        require_label_columns_used(settings.source, (each.source for each in syncs))
        check_retired(locations(settings.sync.retire), [each.table for each in syncs if each.table])
        if trains:
            self._check_training(examples, syncs[0].recipe)
        return Steps(examples, images, existing)

    def _recipe_so_far(self) -> Recipe | None:
        """A job that has only indexed until now keeps its recipe for the examples, unless it asks for another."""
        if self.input_index is None or Table.for_writing(f"{self.folder}/train-index", "index"):
            return None
        table = Table.for_writing(self.input_index, "index")
        return table.recipe.matching(recipe_options(self.settings)) if table else None

    def _check_training(self, examples: Sync | None, recipe: Recipe) -> None:
        settings, asked, previous = self.settings, self.settings.training, self.previous
        method = method_of(choose_options(settings, previous, recipe)[0])
        background = BackgroundChoice.of(asked, previous, method, self.input_index, redraw=asked.refresh)
        if background.draw_from not in (None, self.input_index):
            Table.open(str(background.draw_from), "index")
        if settings.thresholds.audit:
            read_answers(locate(settings.thresholds.audit))
        label_sets = {row.labels for file in locations(asked.labels) for row in read_label_file(file)}
        words = asked_words(settings.words, previous)
        is_first = examples and examples.table is None and previous is None
        if examples and is_first and (found := preview_labels(examples.source, whole=True)) is not None:
            found, where, log = found if asked.source_labels else set(), examples.source.location, LabelLog()
            labels = (found - {""}).union(words, *label_sets)
            import_wishes(log, asked, labels, labels)
            classes = ClassChoice(asked, log, None, where).classes(log.names(frozenset(labels)))
            if not label_sets:  # those may replace the folders' labels
                require_real_classes(found.intersection(classes), asked, None, lambda: where)
            has_negatives = bool(words) or "" in found or frozenset() in label_sets
            require_contrast(classes, has_negatives or background.may_have_images, where)
            require_thresholds_known(settings.thresholds, [*classes, *log.renamed])
        if previous is None or previous.teaching is None:
            choice = WordChoice.of(words, settings.words, previous, recipe, starts_afresh=asked.refresh)
            if choice and not settings.job.dry_run:
                choice.encode()  # so that a wrong teacher or description is refused before the input is indexed
