"""All that the served page can ask for. Each public method of `Desk` but `page` is one of its requests."""

import secrets
import threading
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from fuzzydist.errors import FuzzydistError
from fuzzydist.labels.log import Entry, LabelLog
from fuzzydist.labels.store import AUDIT_FOLDER
from fuzzydist.report.page.render import render_page
from fuzzydist.report.reasons import Json
from fuzzydist.review.catalogue import Catalogue
from fuzzydist.review.check import Check, CheckState
from fuzzydist.review.job import ReviewedJob
from fuzzydist.review.learner import ROUND, Learner
from fuzzydist.review.logs import Said, SharedLog
from fuzzydist.review.outcomes import Outcomes
from fuzzydist.review.page import served_page, with_images
from fuzzydist.review.pictures import Pictures
from fuzzydist.review.tasks import Tasks
from fuzzydist.review.visit import Visit
from fuzzydist.review.words import WordFinder
from fuzzydist.sources.sheets import fold
from fuzzydist.summary import Summary
from fuzzydist.training.thresholds import Checked

Text = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f]*$"),
    AfterValidator(lambda text: unicodedata.normalize("NFC", text)),
]
Apply = Callable[[ReviewedJob, Mapping[str, Checked]], Summary]


class Change(BaseModel):
    """All `labels` of an image, or None to withdraw them. `undo` takes back only what the same page has said."""

    id: str
    labels: list[Text] | None = None
    undo: bool = False


@dataclass(frozen=True)
class DeskOptions:
    truth: Sequence[str]  # label files, for the accuracy
    images: int  # the most that the page's galleries show
    teacher: str
    teacher_images: int


@dataclass
class _Opened:
    """What holds until a run changes the job."""

    job: ReviewedJob
    learner: Learner
    report: Json | None = None
    checks: dict[str, tuple[Check, int]] = field(default_factory=dict)  # each with the log's size when it began


class Desk:
    REQUESTS = ("show_images", "label", "rename", "teach", "answer", "find", "check", "audit", "apply", "task")

    def __init__(self, folder: str, options: DeskOptions, apply: Apply) -> None:
        self._folder, self._options, self._apply = folder, options, apply
        job = ReviewedJob.in_folder(folder)
        if not job.index.recipe.reads_images:
            raise FuzzydistError(
                f"{folder} holds vectors, which have no pictures to show. `fuzzydist ask` lists questions."
            )
        self.pictures, self.tasks, self.answers = Pictures(), Tasks(), 0
        self._log, self._audit_log = (
            SharedLog(job.model_location, job.model),
            SharedLog(job.model_location, None, AUDIT_FOLDER),
        )
        self._words = WordFinder(options.teacher, options.teacher_images, self.pictures)
        self._found: dict[str, dict[str, str]] = {}  # by class, the images that the teacher has proposed
        self._visits: dict[str, Visit] = {}  # by the id that a page has been given
        self._asked: set[tuple[str, str]] = set()  # the classes and digests of the questions that lessons have chosen
        self._outcomes = Outcomes(job.model_location)
        self._opening, self._reporting = threading.Lock(), threading.Lock()
        self._opened = self._open(job, Catalogue(job.index))

    def page(self) -> bytes:
        opened, page = self._refreshed(), secrets.token_hex(8)
        self.pictures.lost.clear()  # a disk may have been mounted since
        served = {
            "page": page,
            "hasTeacher": self._words.is_installed,
            "task": self.task(),
            "hasWholeIndex": opened.learner.catalogue.is_complete,
        }
        with self._log.current() as log:
            data = served_page(opened.job, log, opened.report, served)
            self._visits[page] = Visit(data["made"])
        if opened.job.model_location != f"{self._folder}/model":
            note = f"Answers and Apply change the model {opened.job.model_location}, for every job that uses it."
            data["notes"] = [*data["notes"], note]
        listed = {each["id"]: each["uri"] for each in (*data["earlier"], *data["cards"])}
        self.pictures.offer(listed | opened.learner.catalogue.images_of(listed))
        return render_page("review", data)

    def show_images(self) -> None:
        """Prepare the galleries, which the page has from its next load on."""
        with self._reporting:
            opened = self._refreshed()
            opened.report = opened.report or with_images(opened.job, self._options.truth, self._options.images)

    def label(self, page: str, changes: list[Change]) -> None:
        with self._log.current() as log:
            visit, statements, own, classes = self._visit(page), list[Said](), set[int](), self._spellings(log)
            for change in changes:
                key, uri = change.id, self.pictures.uri(change.id)
                if change.undo:
                    statements += visit.undoing(log, key, uri)
                    continue
                names = (
                    None if change.labels is None else frozenset(_spelt(name, log, classes) for name in change.labels)
                )
                own.add(len(statements))
                statements += visit.labelling(log, Said(key, uri, names))
            visit.note(entry for place, entry in enumerate(self._log.add(statements)) if place in own)
            self.answers += len(changes)

    def rename(self, name: Text, to: Text) -> None:
        """Rename a class as --rename does. A merge would lose answers, so it is left to that option."""
        with self._log.current() as log:
            classes = self._spellings(log)
            if name not in self._opened.job.classes(log):
                raise FuzzydistError(f"There is no class {name} to rename. Reload the page.")
            if log.name(classes.get(fold(to), name)) != name:
                raise FuzzydistError(f"{to} is a class's name already. `fuzzydist run --rename` merges two classes.")
            self._log.append([Entry("rename", class_name=name, labels=frozenset([to]))] if to != name else [])

    def teach(self, name: Text, skipped: list[str]) -> Json:
        """Let a class learn all its answers so far, and return its next questions."""
        learner = self._opened.learner
        with self._log.current() as log:
            name, avoided = _spelt(name, log, self._spellings(log)), {*skipped, *self.pictures.lost}
            if (lesson := learner.learn(name, log)) is None:
                proposed = [each for each in self._found.get(name, {}).items() if each[0] not in avoided]
                unanswered = [(key, uri) for key, uri in proposed if not log.verdict(key).decides(name)]
                return {"name": name, "questions": self.pictures.offer(dict(unanswered[:ROUND])), "lesson": None}
        questions = learner.questions(lesson, ROUND, avoided)
        self._asked.update((name, key) for key in questions)
        figures = {"tags": lesson.tags, "unsure": lesson.unsure, "isSettled": lesson.is_settled}
        figures |= {"isEstimate": bool((lesson.weights > 1).any())}
        return {
            "name": name,
            "questions": self.pictures.offer(questions),
            "lesson": figures | {"slips": lesson.slips, "rounds": list(map(asdict, lesson.rounds))},
        }

    def answer(self, name: Text, id: str, shows: bool, page: str | None = None) -> str:
        """Return the class's name as the job spells it."""
        with self._log.current() as log:
            name = _spelt(name, log, self._spellings(log))
            is_asked = (name, id) in self._asked
            entries = self._log.add([Said.answer(id, self.pictures.uri(id), name, shows, is_asked=is_asked)])
            if page:
                self._visit(page).note(entries)
            self.answers += 1
        return name

    def find(self, name: Text, description: Text) -> str:
        with self._log.current() as log:
            name = _spelt(name, log, self._spellings(log))

        def work() -> str:
            self._found[name] = self._words.find(self._opened.learner.catalogue, description)
            return f"The teacher has looked at {len(self._found[name]):,} images for {name}."

        self.tasks.start(f"Looking for {name}", work)
        return name

    def check(self, name: Text, precision: Annotated[float, Field(ge=0.5, le=0.99)]) -> Json:
        opened = self._opened
        with self._log.current() as log:
            check, size = opened.checks.get(name, (None, 0))
            if not (check and check.precision == precision and size == self._log.size):
                check = Check(opened.job, opened.learner.catalogue, log, name, precision)
                opened.checks[name] = check, self._log.size
        state = self._state_of(check)
        self._outcomes.update(name, state.outcome, has_ended=not state.upcoming)
        return {
            "questions": self.pictures.offer(state.upcoming),
            "mostAnswers": check.most_answers,
            "threshold": state.outcome.threshold,
            "tagsGained": state.tags_gained,
            "answers": state.outcome.figures.checked,
            "right": state.outcome.figures.right,
            "text": str(state.outcome.figures),
        }

    def audit(self, name: Text, id: str, shows: bool) -> None:
        """Take an answer of a check. No class learns from it."""
        self._audit_log.add([Said.answer(id, self.pictures.uri(id), name, shows)])
        self.answers += 1

    def apply(self) -> None:
        with self._log.current() as log:
            if not self._opened.job.classes(log):
                raise FuzzydistError("There is no class to train yet. Start one from a group, an image or words.")
            outcomes = self._outcomes.read()
            checked = {log.name(name): outcome for name, outcome in outcomes.items()}

        def work() -> str:
            try:
                summary = self._apply(ReviewedJob.in_folder(self._folder), checked)
                self._outcomes.forget(outcomes)
            finally:  # the live model has tagged the images even if the new one is held back
                self._refreshed()
            return str(summary)

        self.tasks.start("Training and tagging", work)

    def task(self) -> Json | None:
        return asdict(self.tasks.latest) if self.tasks.latest else None

    def _visit(self, page: str) -> Visit:
        if page not in self._visits:
            raise FuzzydistError("The server does not know this page. Reload it.")
        return self._visits[page]

    def _state_of(self, check: Check) -> CheckState:
        with self._log.current() as log:
            names = {
                check.name,
                *(old for old, now in log.renamed.items() if now == check.name and old not in log.merged),
            }
        with self._audit_log.current() as audit_log:
            return check.state(audit_log, names, self.pictures.lost)

    def _spellings(self, log: LabelLog) -> dict[str, str]:
        return {fold(name): name for name in (*log.renamed, *log.dropped, *self._opened.job.classes(log))}

    def _open(self, job: ReviewedJob, catalogue: Catalogue) -> _Opened:
        with self._log.current() as log:
            return _Opened(job, Learner(job, catalogue, log))

    def _refreshed(self) -> _Opened:
        with self._opening:
            job, before = ReviewedJob.in_folder(self._folder), self._opened
            if job.version != before.job.version:
                is_same_index = job.index.version == before.job.index.version
                self._opened = self._open(job, before.learner.catalogue if is_same_index else Catalogue(job.index))
            return self._opened


def _spelt(typed: str, log: LabelLog, classes: dict[str, str]) -> str:
    """Training refuses names that differ only in letter case. A new name is added to the `classes`."""
    if (name := log.name(classes.setdefault(fold(typed), typed))) in log.dropped:
        raise FuzzydistError(f"The class {name} has been dropped. `fuzzydist run --restore` brings it back.")
    return name
