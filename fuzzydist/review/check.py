"""The audit of one class on the review page: which of its tags to ask about, and what the answers promise."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fuzzydist.audits.estimates import fewest_answers
from fuzzydist.audits.pictures import scored_pictures
from fuzzydist.audits.population import Population, random_key
from fuzzydist.audits.sequential import sequential_audit
from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.merge import TAG_THRESHOLD
from fuzzydist.labels.log import LabelLog
from fuzzydist.models.entries import AuditFigures
from fuzzydist.review.catalogue import Catalogue
from fuzzydist.review.job import ReviewedJob
from fuzzydist.tables.features import KeySet
from fuzzydist.training.thresholds import Checked


@dataclass(frozen=True)
class CheckState:
    upcoming: dict[str, str]  # the `uri` of the next images to ask about, by digest; none once it has ended
    outcome: Checked  # if it ended now
    tags_gained: int  # where the threshold would fall


class Check:
    """Its answers are facts about images. So they serve again for another precision, and after a retraining."""

    def __init__(self, job: ReviewedJob, catalogue: Catalogue, log: LabelLog, name: str, precision: float) -> None:
        model, self.name, self.precision = job.model, name, precision
        if model and not model.method.is_calibrated:
            raise FuzzydistError("A --paper model tags as its paper does, with no thresholds, and can promise nothing.")
        said = {key: name in each.labels for key in log.images if (each := log.verdict(key)).decides(name)}
        learnt = {
            key: name in each.labels
            for key, each in (model.read_verdicts() if model else {}).items()
            if each.decides(name)
        }
        if not (model and job.results and name in model.classes and said == learnt):
            raise FuzzydistError(f"The tags of {name} do not have your latest answers yet. Choose Apply first.")
        self._class_file = model.classes[name].file
        self._present = model.thresholds[name].score if name in model.thresholds else TAG_THRESHOLD
        lowest = min(self._present, TAG_THRESHOLD)
        # The class has learnt the examples, so they say nothing of its other tags.
        examples = catalogue.files_of(
            [*said, *(key for key, each in model.read_examples().items() if each.decides(name))]
        )
        uris, scores = _tags(Population(job.results, model), name, lowest, examples)
        self._audit = sequential_audit(scores, lowest, precision)
        reachable = self._audit.reachable()
        self._uris = dict(zip(reachable.tolist(), uris.take(reachable).to_pylist(), strict=True))
        pictures = scored_pictures(job.results, self._uris.values())
        # Identical files are as many tags, which one answer decides.
        self._digests = {tag: key for tag, uri in self._uris.items() if (key := pictures[uri].digest)}

    @property
    def most_answers(self) -> int:
        return self._audit.most_answers

    def state(self, audit_log: LabelLog, names: Collection[str], lost: Collection[str]) -> CheckState:
        """The class has had these `names`. The `lost` images cannot be shown as they were scored."""
        entries = (each for key in audit_log.images & {*self._digests.values()} for each in audit_log.standing(key))
        given = {each.digest: bool(each.labels) for each in entries if each.class_name in names}
        answers = {tag: given[key] for tag, key in self._digests.items() if key in given}
        digests = {tag: key for tag, key in self._digests.items() if key in given or key not in lost}
        progress, scores = self._audit.progress(answers, self._uris.keys() - digests), self._audit.scores
        right = np.array([answers[tag] for tag in progress.asked], bool)
        threshold = self._present if progress.threshold is None else progress.threshold
        is_lost = (scores >= self._present) & (scores < threshold)
        of_lost = right[is_lost[progress.asked]]
        figures = AuditFigures(
            self._class_file,
            self.precision,
            len(right),
            int(right.sum()),
            self._obstacle(right.tolist()) if progress.threshold is None else None,
            int(is_lost.sum()),
            round(is_lost.sum() * (of_lost.mean() if len(of_lost) else self.precision)),
        )
        return CheckState(
            {digests[tag]: self._uris[tag] for tag in progress.upcoming},
            Checked(figures, progress.threshold),
            int(np.count_nonzero((scores < self._present) & (scores >= threshold))),
        )

    def _obstacle(self, answers: list[bool]) -> str:
        tags, needed = len(self._audit.scores), fewest_answers(self.precision)
        if tags < needed:
            return f"It has {tags:,} tags besides its examples, and this precision takes at least {needed:,}"
        if sum(answers) < self.precision * len(answers):
            return "With so many wrong, no threshold is likely to show it. Teach the class, or ask for less"
        if tags <= self._audit.most_answers:
            return f"Its {tags:,} tags are too few to rule out chance. Ask for less, or check a larger collection"
        return "The class is too near that precision to rule out chance. Teach it, or ask for less"


def _tags(population: Population, name: str, lowest: float, excluded: Collection[str]) -> tuple[pa.Array, np.ndarray]:
    """Return the `uri` and the score of each image that scores at least `lowest`, in a fixed random order."""
    uris, scores, unwanted = [], [], KeySet(excluded)
    for batch in population.batches():
        if name not in batch.classes:
            raise FuzzydistError(f"Some results are of an earlier training of {name}. Choose Apply first.")
        column = batch.scores[:, batch.classes.index(name)]
        wanted = (column >= np.float32(lowest)) & ~unwanted.has(batch.uris)
        uris.append(batch.uris.filter(wanted))
        scores.append(column[wanted])
    joined = pa.chunked_array(uris, pa.string()).combine_chunks()
    order = np.argsort(np.array(list(map(random_key, joined.to_pylist())), np.uint64))
    return joined.take(order), np.concatenate([np.zeros(0, np.float32), *scores])[order]
