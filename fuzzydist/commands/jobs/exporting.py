"""The exports that a job asks for. They are checked before any work, and made after each run."""

from dataclasses import asdict

from fuzzydist.commands.export import ExportSummary, check_exports, export
from fuzzydist.errors import UsageError
from fuzzydist.exports.links import require_place_for_links
from fuzzydist.settings import Settings
from fuzzydist.storage.location import locate, locations


def check_job_exports(folder: str, settings: Settings) -> None:
    job, asked = settings.job, settings.exports
    file, links = (None if place is None else locate(place) for place in (job.export, asked.links))
    check_exports(file, asked, "--export FILE")
    sources = locations([place for place in (job.input, job.train) if place])
    if file in (*sources, *locations(settings.training.labels)):
        raise UsageError(f"--export would overwrite {file}, which the job reads. Name another file.")
    for own in (f"{folder}/{name}" for name in ("train-index", "model", "index", "results")):
        if inside := next((place for place in (file, links) if f"{place}/".startswith(f"{own}/")), None):
            raise UsageError(f"{inside} lies inside {own}. Name a place outside it.")
    if links:
        require_place_for_links(links, sources, copies=asked.copy)


def make_exports(results: str, settings: Settings) -> ExportSummary | None:
    if not (settings.job.export or settings.exports.xmp or settings.exports.links):
        return None
    summary: ExportSummary = export(results, settings.job.export, **asdict(settings.exports))
    return summary
