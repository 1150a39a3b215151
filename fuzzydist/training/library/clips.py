"""Learning from clips of which only some frames show their class.

A clip's frames are chosen once. The model lists its examples, and so later trainings find the same ones.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from fuzzydist.execution.cluster import Cluster
from fuzzydist.fuzzy.features import BoolArray, IntArray
from fuzzydist.fuzzy.words.clips import telling_frames
from fuzzydist.training.example_set import ExampleReader, ExampleSet
from fuzzydist.training.examples import Example
from fuzzydist.training.facts import Facts
from fuzzydist.training.plan import TrainingPlan

_MOST_WEIGHED = 300  # frames of one clip
_FRAMES_PER_TASK, _MOST_COMPARED = 5000, 20_000

_Task = tuple[ExampleSet, IntArray, int]  # images, the number of each one's bag, and how many bags are to be decided


def _idle_frames(cluster: Cluster, plan: TrainingPlan) -> set[str]:
    """Return the digests of the frames of new clips that are not to be learnt from."""
    facts, bags = plan.facts, defaultdict[str, list[Example]](list)
    for example in plan.examples:
        if example.verdict.is_complete:
            clip = None if example.digest in facts.log.images else example.clip  # a person has judged this very frame
            bags[clip or example.digest].append(example)
    new = [key for key in sorted(bags) if key in facts.new_clips and len(bags[key]) > 1]
    idle = {example.digest for key in new for example in bags[key]}
    # Digests are hashes, so the first frames of a clip, and the first bags, are random samples.
    weighed = {key: examples[:_MOST_WEIGHED] for key, examples in sorted(bags.items())}
    sizes = np.cumsum([len(each) for each in weighed.values()])
    compared, batches = list(weighed)[: np.searchsorted(sizes, _MOST_COMPARED) + 1], defaultdict[int, list[str]](list)
    for key, end in zip(new, np.cumsum([len(weighed[key]) for key in new]), strict=True):
        batches[end // _FRAMES_PER_TASK].append(key)

    def task(keys: list[str]) -> _Task:
        groups = [weighed[key] for key in dict.fromkeys([*keys, *compared])]
        images = ExampleSet.of([each for group in groups for each in group], plan.classes, facts.recipe)
        return images, np.repeat(np.arange(len(groups)), list(map(len, groups))), len(keys)

    for (images, _, _), chosen in cluster.map(_choose, map(task, batches.values())):
        idle.difference_update(digest.tobytes().hex() for digest in images.digests[chosen])
    return idle


def without_idle_frames(cluster: Cluster, plan: TrainingPlan) -> Facts:
    facts = plan.facts
    if not facts.new_clips or not (idle := _idle_frames(cluster, plan)):
        return facts
    return replace(facts, images=facts.images.without_source_labels(idle))


def _choose(task: _Task) -> BoolArray:
    images, bags, undecided = task
    vectors, firsts = ExampleReader(images, ["vector"]).features().vectors, np.unique(bags, return_index=True)[1]
    return telling_frames(vectors, bags, images.truth(firsts), np.arange(undecided))
