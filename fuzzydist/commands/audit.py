"""`audit`: a random sample of the results, for a person to check."""

import logging

from fuzzydist.audits.answers import earlier_answers, with_answers, write_answers
from fuzzydist.audits.pictures import replaced_images, scored_pictures
from fuzzydist.audits.population import Population
from fuzzydist.audits.records import write_record
from fuzzydist.errors import FuzzydistError, StorageError, UsageError
from fuzzydist.option_kinds import Place, check_range
from fuzzydist.report.page.audit_page import audit_page
from fuzzydist.report.page.render import is_page, render_page
from fuzzydist.report.provenance import Provenance
from fuzzydist.storage.location import locate, storage
from fuzzydist.summary import Summary
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)


class AuditSummary(Summary):
    file: str
    rows: int
    answered: int  # rows whose answers were in the file already
    classes: dict[str, int]  # how many images were drawn for each

    def __str__(self) -> str:
        if is_page(self.file):
            return f"{self.file}: {self.rows:,} questions. Open it in a browser."
        kept = f", {self.answered:,} of them answered already" if self.answered else ""
        return (
            f"{self.file}: {self.rows:,} rows for {len(self.classes):,} classes{kept}. "
            "Under `correct`, write yes if the image shows the class, and no if it does not."
        )


def audit(results: Place, out: Place, *, per_class: int = 100, seed: int = 0) -> AuditSummary:
    """Write `per_class` random images of `results` for each class, spread over its scores, to `out`.

    That is a page that asks about one image at a time, or a CSV file to fill in. If the CSV file exists, its answers
    are kept. A larger `per_class` with the same `seed` then only adds rows.
    """
    target = locate(out)
    if not (is_page(target) or target.lower().endswith(".csv")):
        raise UsageError(f"An audit is a page or a CSV file, but --out is {target}. End its name in .html or .csv.")
    check_range("--per-class", per_class, ge=10, le=10_000)
    table = Table.open(locate(results), "results")
    table.require_outside(target)
    provenance = Provenance(table)
    model = provenance.scoring_model()
    earlier = {} if is_page(target) else earlier_answers(target, table, model.renamed if model else {})
    sample = Population(table, model).draw(per_class, seed)
    if not sample:
        raise FuzzydistError(f"{table.location} has no scored images. Run `fuzzydist classify` first.")
    pictures = scored_pictures(table, {uri for uris in sample.values() for uri in uris})
    if replaced := replaced_images(table, pictures) if model is None or model.recipe.reads_images else ():
        problem = f"{len(replaced):,} of the images drawn, such as {min(replaced)}, have changed since they were scored"
        if len(replaced) == len(pictures):
            raise FuzzydistError(f"{problem}. Run the job again first.")
        log.warning("%s. They are left out.", problem)
        sample = {name: [uri for uri in uris if uri not in replaced] for name, uris in sample.items()}
    page = audit_page(provenance, model, sample, seed) if is_page(target) else None
    if model:
        try:
            write_record(model.location, table.location, model.class_files(model.id), sample, pictures)
        except StorageError as error:
            log.warning("The model has no record of this audit, so `train --audit` may not find its results. %s", error)
    rows = with_answers(sample, earlier)
    if page:
        for note in page["notes"]:
            log.warning("%s", note)
        storage(target).write(target, render_page("audit", page))
    else:
        write_answers(target, rows)
    count, kept = (sum(map(len, each.values())) for each in (rows, earlier))
    return AuditSummary(target, count, kept, {name: len(uris) for name, uris in sample.items()})
