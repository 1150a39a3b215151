"""The data of the page on which people review and correct results."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime

from fuzzydist.report.page.cards import Cards
from fuzzydist.report.page.contents import choose_contents
from fuzzydist.report.page.failures import failures_of, passed_over_by
from fuzzydist.report.page.scan import DOUBTFUL, UNKNOWN, ResultScan
from fuzzydist.report.page.thumbnails import DescribedThumbnails
from fuzzydist.report.page.training.commands import retraining_commands
from fuzzydist.report.provenance import Provenance
from fuzzydist.report.reasons import Json
from fuzzydist.sources.labels.files import time_text
from fuzzydist.sources.labels.truth import TruthFiles
from fuzzydist.tables.results import unrecorded_note
from fuzzydist.tables.table import Table


def results_page(provenance: Provenance, truth: TruthFiles, images: int) -> Json:
    made = time_text(datetime.now(UTC))
    scan, thumbnails = ResultScan(provenance, truth, images), DescribedThumbnails(provenance)
    contents = choose_contents(scan, thumbnails, images)
    cards, training, model = Cards(contents, thumbnails, images), contents.training, provenance.model
    provenance.notes += [*scan.notes, *thumbnails.notes(), *_notes_on_origin(scan, provenance)]
    return {
        "table": provenance.results,
        "results": provenance.results,
        "made": made,
        "hasResults": True,
        "models": [model_id for model_id, _ in scan.models.most_common()],
        "modelLocation": model.location if model else None,
        "hasPictures": thumbnails.recipe is None or thumbnails.recipe.reads_images,
        "scored": scan.scored,
        "unknown": scan.certainty.counts[UNKNOWN],
        "doubtful": scan.certainty.counts[DOUBTFUL],
        "unsureCounts": _unsure_counts(scan),
        "classes": _classes(scan, provenance),
        **contents.sections,
        **_unused_files(provenance),
        "withTruth": scan.accuracy.images if scan.has_truth else 0,
        "hasSeveralTruths": scan.accuracy.multi_label,
        "top1": round(scan.accuracy.top1(), 3) if scan.has_truth and scan.accuracy.images else None,
        "wrong": scan.wrong_images(),
        "figures": scan.figures(),
        "multiLabel": training.multi_label if training.examples else scan.accuracy.multi_label,
        "exampleCount": len(training.examples),
        "checked": len(contents.examples.checked.examples) if contents.examples.checked else 0,
        "fixedLabels": training.fixed_labels(),
        "leftOut": training.left_out,
        "earlier": training.listed(provenance, [card["id"] for card in cards.cards]),
        "withdrawn": list(training.log.withdrawn_at.items()) if training.log else [],
        "earlierCount": len(training.log.images) if training.log else None,
        "commands": asdict(retraining_commands(provenance)),
        "charts": cards.explanations.charts,
        "texts": list(cards.explanations.texts),
        "examples": cards.examples,
        "cards": cards.cards,
        "notes": provenance.notes,
    }


def _notes_on_origin(scan: ResultScan, provenance: Provenance) -> Iterator[str]:
    model = provenance.model
    if provenance.input and provenance.lacks_input:
        yield f"The input {provenance.input} is no longer there. If it is an index that has moved, give --index."
    if model and not model.method.is_calibrated:
        yield "The scores of a --paper model are mostly near 0, so most images count as doubtful."
    if model and (older := scan.scored - scan.models[model.id]):
        yield (
            f"{older:,} of the {scan.scored:,} images were not scored by model {model.id}, and may have other classes "
            "and thresholds. Run `fuzzydist classify` on their source again."
        )
    if scan.unsure_counts.unrecorded:
        yield unrecorded_note(scan.unsure_counts.unrecorded)


def _unsure_counts(scan: ResultScan) -> Json | None:
    """Return None if no row records what is unsure."""
    counts = scan.unsure_counts
    if counts.unrecorded and counts.unrecorded == scan.scored:
        return None
    return {"images": counts.images, "unknown": counts.unknown, "noneOfThese": counts.none_of_these}


def _classes(scan: ResultScan, provenance: Provenance) -> list[Json]:
    """The thresholds are those of the latest version of the model that has scored any row."""
    used = [each["id"] for each in provenance.model.versions if each["id"] in scan.models] if provenance.model else []
    version = provenance.model_version(used[-1]) if used else None
    classes = {
        name: {"name": name, "tags": scan.tag_count(name), "labelled": scan.labelled[name]}
        for name in sorted(scan.classes)
    }
    if version:
        model, scorer = version
        for number, name in enumerate(model.classes):
            promised = model.thresholds[name].precision if name in model.thresholds else None
            audit = str(model.audits[name]) if name in model.audits else None
            classes.get(name, {}).update(threshold=scorer.threshold(number), auditedPrecision=promised, audit=audit)
    return list(classes.values())


def _unused_files(provenance: Provenance) -> Json:
    tables = [table for table in (provenance.table, provenance.index) if table]
    failures, passed_over = failures_of(provenance.table), []
    with provenance.noting_failure("Unreadable examples are not listed"):
        first = provenance.model.indexes[0] if provenance.model else None
        if first and first not in (table.location for table in tables) and (examples := Table.find(first, "index")):
            failures += failures_of(examples, are_examples=True)
            tables.append(examples)
    with provenance.noting_failure("Files that were passed over are not counted"):
        passed_over = passed_over_by(tables)
    return {"failures": failures, "passedOver": passed_over}
