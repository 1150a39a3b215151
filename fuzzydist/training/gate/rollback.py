"""Making an earlier version the live model, and keeping it so until the labels change."""

import json
from collections.abc import Mapping
from dataclasses import replace

from fuzzydist.labels.importing import import_teacher_labels
from fuzzydist.labels.log import LabelLog
from fuzzydist.labels.store import save_log
from fuzzydist.labels.verdicts import encoded_verdicts
from fuzzydist.models.entries import Rollback
from fuzzydist.models.job_labels import for_training, open_log
from fuzzydist.models.model import Model
from fuzzydist.options import ThresholdOptions
from fuzzydist.storage.base import digest
from fuzzydist.tables.table import Table
from fuzzydist.training.choices import require_thresholds_known
from fuzzydist.training.examples import Images, find_images, stored_examples
from fuzzydist.training.facts import Facts
from fuzzydist.training.thresholds import Checked, ThresholdPlan


def restore(current: Model, version: Model) -> Model:
    """Put `version` in the place of `current`. What the job has been told, and where its examples are, stay."""
    log, current = open_log(current.location, current), for_training(current)
    if version.teaching and version.teaching != current.teaching:
        version = _with_own_teacher_labels(version, log)
    save_log(current.location, log)  # the labels of an earlier format are in the file that is about to be replaced
    index = Table.find(current.indexes[0], "index") if current.source_labels else None
    images = find_images([index], log, source_labels=True, has_examples=True) if index else Images()
    rejected = [current, *([current.version(current.held_back.id)] if current.held_back else [])]
    words = current.rolled_back.words if current.rolled_back else {}
    for each in rejected:
        words = words | (each.teaching.words if each.teaching else {})
    restored = replace(
        version,
        pinned=False,
        indexes=current.indexes,
        label_files=current.label_files,
        source_labels=current.source_labels,
        source_classes=version.source_classes or sorted(version.classes.keys() & (current.source_classes or ())),
        kept_rows=current.kept_rows if current.recipe == version.recipe else version.kept_rows,
        asked_thresholds=rejected[-1].asked_thresholds,
        held_back=None,
        rolled_back=Rollback(_labels_digest(images, log), words),
    )
    return restored.save(current, by="rollback")


def _with_own_teacher_labels(version: Model, log: LabelLog) -> Model:
    """Put back in the log what the teacher had said for this version. The next training settles those labels again."""
    assert version.teaching
    if listed := version.read_examples():
        seen = stored_examples(version.location, [version.teaching.rows])
        import_teacher_labels(log, {key: sorted(listed[key].labels) for key in seen if key in listed})
    return replace(version, teaching=replace(version.teaching, guides=""))


def is_kept(facts: Facts, *, accept: bool) -> bool:
    """Whether the live model has been rolled back to, and no training may replace it yet."""
    live = facts.previous
    if accept or live is None or live.rolled_back is None or live.recipe != facts.recipe or facts.damaged:
        return False
    known = (live.rolled_back.words, live.teaching.words if live.teaching else {})
    asked = facts.words.words if facts.words else {}
    has_new_words = any(all(words.get(name) != each for words in known) for name, each in asked.items())
    return not has_new_words and live.rolled_back.labels == _labels_digest(facts.images, facts.log)


def with_new_thresholds(live: Model, facts: Facts, options: ThresholdOptions, checked: Mapping[str, Checked]) -> Model:
    """Return the model with any thresholds that are new. Those that the job only repeats were rolled back too."""
    # The model may be from before a renaming, and keeps the names that it had.
    own, names = {facts.log.name(name): name for name in live.classes}, LabelLog()
    names.renamed = {name: own[now] for name in (*facts.log.renamed, *own) if (now := facts.log.name(name)) in own}
    checked = {names.name(name): each for name, each in checked.items()}
    asked = ThresholdPlan(options, replace(facts, previous=live, log=names), checked)
    if not checked and asked.digest in (None, live.asked_thresholds):
        return live
    require_thresholds_known(options, [*live.classes, *names.renamed])
    thresholds, _ = asked.settle({name: trained.file for name, trained in live.classes.items()})
    model = replace(live, thresholds=thresholds, audits=asked.figures)
    return replace(model, asked_thresholds=asked.digest or live.asked_thresholds, given_id=model.id_after(live))


def _labels_digest(images: Images, log: LabelLog) -> str:
    # A clip counts as one, because which of its frames are examples depends on the model.
    from_source = encoded_verdicts({each.clip or key: each.verdict for key, each in images.from_source.items()})
    logged = encoded_verdicts({key: log.verdict(key) for key in log.images})
    return digest(from_source + logged + json.dumps([sorted(log.renamed.items()), sorted(log.dropped)]).encode())
