"""Which classes and examples a model should have, and which classes need training.

`plan_training` is a pure function. `train`, the dry run and the report all plan with it.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.space import has_outgrown_space
from fuzzydist.labels.verdicts import Verdict
from fuzzydist.models.entries import TrainedClass
from fuzzydist.options import MethodOptions, RankingOptions
from fuzzydist.settings import Settings
from fuzzydist.sources.labels.ranks import Ranks
from fuzzydist.storage.base import digest
from fuzzydist.training.background import BackgroundChoice
from fuzzydist.training.choices import (
    ClassChoice,
    choose_options,
    require_contrast,
    require_thresholds_known,
)
from fuzzydist.training.examples import Example, label_examples, within_classes
from fuzzydist.training.facts import Facts


@dataclass(frozen=True)
class TrainingPlan:
    facts: Facts
    options: MethodOptions
    ranking: RankingOptions
    background: BackgroundChoice
    attributes: Ranks | None
    classes: list[str]
    frozen: Collection[str]
    labelled: list[Example]  # with all their labels, also those that are no classes
    examples: list[Example]
    wrong_tags: Mapping[str, Collection[str]]  # by class, the `new_examples` that it tags although they do not show it

    @cached_property
    def positives(self) -> dict[str, list[Example]]:
        found: dict[str, list[Example]] = {name: [] for name in self.classes}
        for example in self.examples:
            for label in example.labels:
                found[label].append(example)
        return found

    @cached_property
    def trains_all(self) -> bool:
        """Whether the part that the classes share is fitted again. It stays for as long as a class is frozen."""
        facts, previous = self.facts, self.facts.previous
        if previous is None:
            return True
        old = previous.classes.keys() & self.classes
        has_other_basis = (
            (previous.recipe, previous.options) != (facts.recipe, self.options)
            or previous.shared in facts.damaged
            or bool(self.background.draw_from)
            or self.background.kept != previous.background
            or _among(previous.attributes, old) != _among(self.attributes, old)
        )
        if self.frozen and has_other_basis:
            raise UsageError("This training changes what all classes share, so none can be frozen. Leave out --freeze.")
        if damaged := sorted(name for name in self.frozen if previous.classes[name].file in facts.damaged):
            raise UsageError(f"{damaged[0]} has to be trained again, because its file is damaged. Do not --freeze it.")
        if self.frozen:
            return False
        # Only the examples of its own classes count, so that adding a class retrains no more than it must.
        examples = sum(not example.labels.isdisjoint(old) for example in self.examples)
        is_outgrown = bool(facts.first_examples and has_outgrown_space(facts.first_examples, examples))
        return has_other_basis or facts.starts_afresh or (is_outgrown and any(map(self._has_changed, old)))

    @cached_property
    def to_train(self) -> list[str]:
        return [name for name in self.classes if self.trains_all or (name not in self.frozen and self.is_due(name))]

    @cached_property
    def new_examples(self) -> list[Example]:
        """Those that the existing model has not seen as they are now. A class that tags one wrongly is retrained."""
        facts, previous = self.facts, self.facts.previous
        if previous is None or len(self.to_train) == len(self.classes):
            return []
        if (earlier := facts.earlier_examples) is None:
            return [e for e in self.examples if e.digest in facts.news or not e.labels <= previous.classes.keys()]
        labels_then = {key: facts.log.names(verdict.labels) for key, verdict in earlier.items() if verdict.is_complete}
        # The teacher's labels are too unsure to retrain a class for.
        complete = (example for example in self.examples if example.verdict.is_complete and not example.model_labelled)
        return [example for example in complete if labels_then.get(example.digest) != example.labels]

    def kept_classes(self) -> dict[str, TrainedClass]:
        """A frozen class that is due loses its fingerprint, so it is trained as soon as it is no longer frozen."""
        earlier = self.facts.previous.classes if self.facts.previous else {}
        kept = {name: earlier[name] for name in self.classes if name not in self.to_train}
        return kept | {name: replace(kept[name], fingerprint="") for name in self.frozen if self.wrong_tags.get(name)}

    def source_classes(self) -> list[str]:
        """Return the classes that have examples from the source, or had when they were frozen."""
        earlier = set(self.facts.previous.source_classes or ()) if self.facts.previous else set()
        return sorted((_source_labels(self.facts) | earlier.intersection(self.frozen)).intersection(self.classes))

    def verdicts(self) -> dict[str, Verdict]:
        """Return what decides the tags of the images that people have labelled."""
        log, classes = self.facts.log, frozenset(self.classes)
        said = ((key, log.verdict(key).within(classes)) for key in log.images)
        return {key: verdict for key, verdict in said if verdict.is_complete or verdict.answered}

    def corrections(self, name: str) -> list[str]:
        """Return the digests of the labelled images that a class is about to be trained not to tag."""
        wrong = self.facts.log.images & set(self.wrong_tags.get(name, ()))
        return sorted({*self._standing_corrections(name), *wrong, *self._none_of_these})

    def fingerprint(self, name: str, corrections: list[str]) -> str:
        """Return a digest of what a class is trained on. The other classes' examples are no part of it."""
        by_people = [each for each in self.positives[name] if not each.model_labelled or name in each.verdict.answered]
        parts: list[object] = [[example.digest for example in by_people], corrections]
        if groups := [(example.digest, example.group) for example in by_people if example.group]:
            parts.append(groups)
        parts += self._lessons[name]
        return digest(json.dumps(parts).encode())

    def is_due(self, name: str) -> bool:
        facts, previous = self.facts, self.facts.previous
        if previous is None or name not in previous.classes or facts.starts_afresh:
            return True
        is_faulty = previous.classes[name].file in facts.damaged or bool(self.wrong_tags.get(name))
        return is_faulty or name in (*facts.outdated, *_untaught(facts)) or self._has_changed(name)

    def _has_changed(self, name: str) -> bool:
        assert self.facts.previous
        stored = self.facts.previous.classes[name].fingerprint
        return stored != self.fingerprint(name, sorted(self._standing_corrections(name)))

    def _standing_corrections(self, name: str) -> set[str]:
        trained = self.facts.previous.classes.get(name) if self.facts.previous else None
        return self._logged.intersection(trained.corrections if trained else ()) | self._denied[name]

    @cached_property
    def _logged(self) -> set[str]:
        return self.facts.log.images & {example.digest for example in self.examples}

    @cached_property
    def _denied(self) -> dict[str, set[str]]:
        denied = defaultdict(set)
        for example in self.examples:
            for name in example.verdict.answered - example.labels:
                denied[name].add(example.digest)
        return denied

    @cached_property
    def _none_of_these(self) -> list[str]:
        return [each.digest for each in self.examples if each.is_correction and _is_negative(each)]

    @cached_property
    def _lessons(self) -> dict[str, list[str]]:
        lessons = defaultdict(list)
        for word, lesson in sorted(self.facts.teaching.lessons.items()) if self.facts.teaching else ():
            lessons[self.facts.log.name(word)].append(lesson)
        return lessons


def plan_training(facts: Facts, settings: Settings) -> TrainingPlan:
    """Only a worker can tell the plan's `wrong_tags`, so they are left empty here."""
    previous, log, teaching, where = facts.previous, facts.log, facts.teaching, facts.indexes[0]
    options, ranking = choose_options(settings, previous, facts.recipe)
    method, labelled, untaught = method_of(options), label_examples(facts.images, log), _untaught(facts)
    labels = {label for example in labelled if not example.model_labelled for label in example.labels}
    labels.update(untaught, map(log.name, teaching.lessons if teaching else ()))
    labels.update(label for example in labelled for label in example.labels & example.verdict.answered)
    unmatched = [log.name(word) for word in teaching.unmatched()] if teaching else []
    choice = ClassChoice(settings.training, log, previous, where, unmatched)
    classes = choice.classes(labels, vanished=_vanished_from_source(facts), successor=_successors(facts, labelled))
    examples = within_classes(labelled, classes)
    background = BackgroundChoice.of(
        settings.training, previous, method, facts.input_index, redraw=_redraws(facts, choice.frozen, len(examples))
    )
    require_thresholds_known(settings.thresholds, [*classes, *unmatched, *log.renamed])
    if not untaught:
        has_negatives = any(not example.labels for example in examples)
        require_contrast(classes, has_negatives or background.may_have_images, where)
        if len(classes) > 1 and len({example.labels for example in examples}) == 1 and not choice.frozen:
            raise FuzzydistError("Every example has the same labels. Check that the classes' images differ.")
    attributes = previous.attributes if previous and method.uses_attributes else None
    attributes = _present_ranks(facts, classes) if facts.ranks else attributes
    plan = TrainingPlan(facts, options, ranking, background, attributes, classes, choice.frozen, labelled, examples, {})
    if lacking := [name for name in plan.to_train if not plan.positives[name] and name not in untaught]:
        raise FuzzydistError(
            f"No example of {', '.join(lacking)} is left. Give it some, or add --drop {','.join(lacking)}."
        )
    return plan


def _source_labels(facts: Facts) -> set[str]:
    """Return the labels that the source gives to images that are within reach."""
    label_sets = {example.labels for example in facts.images.from_source.values()}
    return set(map(facts.log.name, set[str]().union(*label_sets).difference(facts.lost_labels)))


def _vanished_from_source(facts: Facts) -> set[str]:
    """Return the classes that have lost their folder. A few corrections must not carry such a class on."""
    if facts.previous is None or not facts.source_labels:
        return set()
    words = set(map(facts.log.name, facts.words.words if facts.words else ()))
    return set(facts.previous.source_classes or ()) - _source_labels(facts) - words


def _successors(facts: Facts, labelled: list[Example]) -> dict[str, str]:
    """Return, for each earlier class, a label that some of its examples have gained."""
    earlier, found = facts.earlier_examples or {}, dict[str, str]()
    for example in labelled if earlier else ():
        if (before := earlier.get(example.digest)) and before.labels != example.labels:
            found |= {old: new for old in before.labels - example.labels for new in example.labels - before.labels}
    return found


def _redraws(facts: Facts, frozen: Collection[str], examples: int) -> bool:
    background = facts.previous and facts.previous.background
    if frozen or not background:
        return not frozen and facts.starts_afresh
    images = facts.collections.get(background.index, 0)
    is_outgrown = images - examples >= max(4 * background.images, 100) and images >= 2 * background.collection
    return facts.starts_afresh or is_outgrown


def _untaught(facts: Facts) -> list[str]:
    """Return the words that the teacher has yet to see. They are taken to become classes."""
    return list(map(facts.log.name, facts.words.new_words() if facts.words else ()))


def _is_negative(example: Example) -> bool:
    return example.verdict.is_complete and not example.labels


def _present_ranks(facts: Facts, classes: list[str]) -> Ranks:
    """A class's present name wins over an earlier one."""
    ranks = (facts.ranks or {}).items()
    return _among(
        {key: {facts.log.name(name): rank for name, rank in row.items()} | row for key, row in ranks}, classes
    )


def _among(ranks: Ranks | None, classes: Collection[str]) -> Ranks:
    return {
        attribute: {name: row[name] for name in sorted(row.keys() & classes)}
        for attribute, row in (ranks or {}).items()
    }
