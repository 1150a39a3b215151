"""`explain`: why one image gets its scores, as figures and as a picture."""

import os
from dataclasses import replace

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.fuzzy.features import Features
from fuzzydist.models.model import Model
from fuzzydist.option_kinds import Names, Place, check_range, split_names
from fuzzydist.report.queries import image_uri, png_target, require_classes
from fuzzydist.report.reasons import TOP_CLASSES
from fuzzydist.settings import Settings, with_options
from fuzzydist.storage.location import locate, storage
from fuzzydist.tables.features import stored_features
from fuzzydist.tables.table import Table
from fuzzydist.tagging.explanation import ExplainSummary, require_drawable
from fuzzydist.tagging.inputs import ImageInput
from fuzzydist.tagging.tagger import Tagger


@with_options
def explain(
    model: Place,
    image: ImageInput,
    out: Place | None = None,
    *,
    top: int = TOP_CLASSES,
    class_: Names | None = None,
    index: Place | None = None,
    settings: Settings,
) -> ExplainSummary:
    """Split the scores of `image` for the `top` leading classes, or for those in `class_`, and draw them to `out`.

    `image` is a path, or an image in memory as a tagger takes it.
    For a model of vectors, it is a vector, or a row's key in `index` or else in the indexes that it was trained on.
    """
    check_range("--top", top, ge=1)
    opened = Model.open(model)
    require_classes(opened, asked := split_names(class_, list(opened.classes)))
    uri = image_uri(image, opened.recipe) if isinstance(image, str | os.PathLike) else None
    target = None if out is None else png_target(out, uri)
    if target:
        require_drawable(len(asked) or min(top, len(opened.classes)))
    if uri and not opened.recipe.reads_images:
        image = _stored_vector(opened, uri, index).vectors[0]
    elif index is not None:
        raise UsageError("--index is for models of vectors, and this one reads the image itself. Leave it out.")
    summary = Tagger(opened, None, opened.read_verdicts()).explain(image, top=top, class_=class_)
    summary = replace(summary, uri=summary.uri or uri, out=target)
    if target:
        storage(target).write(target, summary.png)
    return summary


def _stored_vector(model: Model, uri: str, index: Place | None) -> Features:
    if index is not None:
        tables = [Table.open(locate(index), "index")]
    else:
        tables = [table for location in model.indexes if (table := Table.find(location, "index"))]
    for table in tables:
        table.require_recipe(model.recipe, "name another index with --index")
        if (features := stored_features(table, uri)) is not None:
            return features
    raise FuzzydistError(
        f"The model reads {model.recipe}, not images, and {'its indexes have' if index is None else 'the index has'} "
        f"no vector {uri}. Give a row's `uri`, as FILE#ID or FILE#ROW, and its index with --index."
    )
