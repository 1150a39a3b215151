"""Choosing the classes that the gate judges, and the images that it judges them on."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from fuzzydist.execution.cluster import Cluster
from fuzzydist.labels.log import Entry
from fuzzydist.labels.verdicts import Verdict
from fuzzydist.models.model import Model
from fuzzydist.training.example_set import ExampleSet
from fuzzydist.training.examples import Example, stored_examples
from fuzzydist.training.gate.judging import Trial, WorseClass, judge
from fuzzydist.training.plan import TrainingPlan

_MEMBERS, _MEMBERS_OF_A_CLASS = 10_000, (10, 500)  # the most of all retrained classes, and the range for each
_OTHER_EXAMPLES, _BACKGROUND = 2000, 300


def worse_classes(cluster: Cluster, plan: TrainingPlan, stored: Model | None, new: Model) -> dict[str, WorseClass]:
    """A `stored` model that could not tag the images, because it is damaged or has another recipe, is not compared."""
    facts, live, log = plan.facts, plan.facts.previous, plan.facts.log
    if stored is None or live is None or live.recipe != new.recipe or facts.damaged:
        return {}
    classes = [name for name in plan.to_train if name in live.classes]
    if not (classes := [name for name in classes if live.classes[name].file != new.classes[name].file]):
        return {}
    said_before = {key: log.names(verdict.labels) for key, verdict in (facts.earlier_examples or {}).items()}
    if not (examples := _sample(plan, classes, said_before)):
        return {}
    images = sorted([*examples, *_background(new, plan)], key=lambda image: (image.shard.name, image.row))
    merged = {log.name(name) for name in log.merged if name in stored.classes}

    def is_trusted(image: Example) -> bool:
        """A person's label beats the teacher's, and a merge is meant to bring strangers to a class."""
        is_overruling = image.digest in log.taught or not merged.isdisjoint(image.labels)
        return is_overruling or any(map(_is_looked_at, log.standing(image.digest)))

    trusted = np.array(list(map(is_trusted, images)))
    is_nothing = np.array([image.verdict.is_complete and not image.labels for image in images])
    [(_, worse)] = cluster.map(
        judge, [Trial(live, new, ExampleSet.of(images, classes, new.recipe), trusted, is_nothing)]
    )
    return worse


def _is_looked_at(entry: Entry) -> bool:
    """Whether it is a correction or an answer. Folders and lists of labels are filled in bulk."""
    return entry.by == "person" or entry.class_name is not None


def _sample(plan: TrainingPlan, classes: Sequence[str], said_before: Mapping[str, frozenset[str]]) -> list[Example]:
    """Return some of each class's present and earlier examples, and some others. The teacher's labels are no truth."""
    most, retrained = np.clip(_MEMBERS // len(classes), *_MEMBERS_OF_A_CLASS), frozenset(classes)
    counts, members, others = Counter[str](), [], []
    for example in plan.examples:  # they are in the order of their digests, which is a shuffle
        if not example.model_labelled or example.verdict.answered:
            labels = retrained & (example.labels | said_before.get(example.digest, frozenset()))
            if any(counts[name] < most for name in labels):
                counts.update(labels)
                members.append(example)
            elif not labels:
                others.append(example)
    others.sort(key=lambda example: example.digest in said_before)  # the new ones say most
    return list(map(_without_teacher, [*members, *others[:_OTHER_EXAMPLES]]))


def _without_teacher(example: Example) -> Example:
    if not example.model_labelled:
        return example
    answered = example.verdict.answered
    return Example(example.digest, example.shard, example.row, verdict=Verdict(example.labels & answered, answered))


def _background(model: Model, plan: TrainingPlan) -> list[Example]:
    """These have no labels. They show how a class scores an image at random."""
    file = model.background and model.background.file
    images, examples = stored_examples(model.location, [file] if file else []), {each.digest for each in plan.examples}
    return [image for key, image in images.items() if key not in examples][:_BACKGROUND]
