"""`ask`: the review page's questions, as a file for a person to answer."""

import logging

from fuzzydist.audits.answers import earlier_answers, listed_uris, with_answers, write_answers
from fuzzydist.audits.pictures import replaced_images, scored_pictures
from fuzzydist.audits.records import write_record
from fuzzydist.errors import FuzzydistError, StorageError, UsageError
from fuzzydist.execution.progress import progress
from fuzzydist.models.job_labels import open_log
from fuzzydist.option_kinds import Place, check_range
from fuzzydist.report.page.audit_page import questions_page
from fuzzydist.report.page.render import is_page, render_page
from fuzzydist.report.provenance import Provenance
from fuzzydist.review.catalogue import Catalogue
from fuzzydist.review.job import ReviewedJob
from fuzzydist.review.learner import Learner
from fuzzydist.settings import Settings, with_options
from fuzzydist.storage.location import locate, storage
from fuzzydist.summary import Summary
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)


class AskSummary(Summary):
    file: str
    rows: int
    answered: int  # rows whose answers were in the file already
    classes: dict[str, int]  # how many questions each has

    def __str__(self) -> str:
        text = f"{self.file}: {self.rows - self.answered:,} questions for {len(self.classes):,} classes. "
        if is_page(self.file):
            return f"{text}Open it in a browser."
        kept = f"{self.answered:,} earlier answers were kept. " if self.answered else ""
        return f"{text}{kept}Under `correct`, write yes or no. Then give the file to `run` with --labels."


@with_options
def ask(results: Place, out: Place, *, per_class: int = 10, settings: Settings) -> AskSummary:
    """Write to `out` the `per_class` images of `results` whose answers would teach each class most.

    That is a page that asks about one image at a time, or a CSV file to fill in. If the CSV file exists, its answers
    are kept. `run` takes the answers as `labels`.
    """
    target = locate(out)
    if not (is_page(target) or target.lower().endswith(".csv")):
        raise UsageError(f"Questions are a page or a CSV file, but --out is {target}. End its name in .html or .csv.")
    check_range("--per-class", per_class, ge=1, le=1000)
    table = Table.open(locate(results), "results")
    table.require_outside(target)
    job = ReviewedJob.of_results(table)
    assert job.model
    earlier = {} if is_page(target) else earlier_answers(target, table, job.model.renamed)
    questions = _questions(job, table, per_class, {name: listed_uris(rows) for name, rows in earlier.items()})
    if not questions:
        raise FuzzydistError(f"Every image of {table.location} has been answered, or has changed since it was scored.")
    rows = with_answers(questions, earlier)
    if is_page(target):
        page = questions_page(Provenance(table), job.model, questions)
        for note in page["notes"]:
            log.warning("%s", note)
        storage(target).write(target, render_page("audit", page))
    else:
        write_answers(target, rows)
    try:
        write_record(job.model.location, table.location, {}, questions, {})
    except StorageError as error:
        log.warning("The model has no record of these questions. Do not take their answers for an audit. %s", error)
    count, kept = (sum(map(len, each.values())) for each in (rows, earlier))
    return AskSummary(target, count, kept, {name: len(uris) for name, uris in questions.items()})


def _questions(job: ReviewedJob, results: Table, per_class: int, answered: dict[str, set[str]]) -> dict[str, list[str]]:
    label_log, questions = open_log(job.model_location, job.model), dict[str, list[str]]()
    learner, classes = Learner(job, Catalogue(job.index), label_log), job.classes(label_log)
    with progress("ask", "classes") as show:
        for number, name in enumerate(classes):
            if lesson := learner.learn(name, label_log):
                avoided = learner.catalogue.digests_of(answered.get(name, ()))
                questions[name] = list(learner.questions(lesson, per_class, avoided).values())
            learner.lessons.clear()  # a thousand would not fit in memory
            show(number + 1, len(classes))
    pictures = scored_pictures(results, {uri for uris in questions.values() for uri in uris})
    if replaced := replaced_images(results, pictures) if job.index.recipe.reads_images else ():
        log.warning(
            "%d images, such as %s, have changed since they were scored, and are left out.",
            len(replaced),
            min(replaced),
        )
    return {name: kept for name, uris in questions.items() if (kept := [uri for uri in uris if uri not in replaced])}
