"""The data of the served page. It is the report's page, which starts without its images so as to open at once."""

from collections.abc import Collection
from datetime import UTC, datetime

from fuzzydist.labels.log import LabelLog
from fuzzydist.report.page.index_page import index_page
from fuzzydist.report.page.results_page import results_page
from fuzzydist.report.page.training.labels import TrainingLabels
from fuzzydist.report.provenance import Provenance
from fuzzydist.report.reasons import Json
from fuzzydist.review.job import ReviewedJob
from fuzzydist.sources.labels.files import time_text
from fuzzydist.sources.labels.truth import TruthFiles


def with_images(job: ReviewedJob, truth: Collection[str], images: int) -> Json:
    if job.results and job.results.shards():
        return results_page(Provenance(job.results), TruthFiles(list(truth)), images)
    return index_page(job.index, images)


def served_page(job: ReviewedJob, log: LabelLog, report: Json | None, served: Json) -> Json:
    """`report` is what `with_images` has returned, if that has been called. The labels are always the log's latest."""
    bare: Json = {key: [] for key in ("cards", "failures", "fixedLabels", "leftOut", "notes")}
    bare |= {
        "hasResults": bool(job.results),
        "classes": [{"name": name} for name in job.model.classes] if job.model else [],
    }
    data = report or bare
    return data | {
        "table": job.results_location if job.results else job.index.location,
        "results": job.results_location,
        "made": time_text(datetime.now(UTC)),
        "earlier": TrainingLabels.of_log(log).listed(None, [card["id"] for card in data["cards"]]),
        "earlierCount": len(log.images),
        "withdrawn": [],
        "served": served
        | {"hasImages": report is not None, "classes": list(job.classes(log)), "renamed": list(log.renamed.items())},
    }
