"""A job's label log, which lies in its model's folder, and the renaming of a model's classes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from fuzzydist.labels.log import LabelLog
from fuzzydist.labels.store import entries_of, has_log, read_entries
from fuzzydist.migrations.models import EarlierModel
from fuzzydist.models.files import read_file
from fuzzydist.models.model import Model


def open_log(location: str, model: Model | None) -> LabelLog:
    """Labels that a model has stored in another way are the log's first entries, and are still unsaved."""
    if model is None or has_log(location):
        return LabelLog(read_entries(location))
    log = LabelLog()
    log.add(entries_of(model.location, _earlier(model).log_entries()))
    return log


def for_training(model: Model) -> Model:
    """Return the model with all that a training needs to know of the one before."""
    return model if model.source_classes is not None else replace(model, **_earlier(model).training_fields())


def with_present_names(model: Model, renamed: Mapping[str, str]) -> Model:
    """Return the model as if its classes had always had these names. Of two that merge, the one so named stays."""
    if renamed == model.renamed:
        return model

    def now(name: str) -> str:
        return renamed.get(name, name)

    earlier = {now(name): name for name in model.classes} | {name: name for name in model.classes if name == now(name)}
    classes = {name: model.classes[old] for name, old in sorted(earlier.items())}
    thresholds = {now(name): each for name, each in model.thresholds.items()}
    ranks = (model.attributes or {}).items()
    return replace(
        model,
        classes={
            name: replace(each, confused_with=each.confused_with and now(each.confused_with))
            for name, each in classes.items()
        },
        thresholds=thresholds | {name: each for name, each in model.thresholds.items() if name == now(name)},
        audits={now(name): each for name, each in model.audits.items()},
        attributes={key: {name: row[old] for name, old in earlier.items() if old in row} for key, row in ranks} or None,
        source_classes=sorted(set(map(now, model.source_classes or ()))),
        renamed=dict(renamed),
    )


def _earlier(model: Model) -> EarlierModel:
    return EarlierModel(model.location, partial(read_file, model.location))
