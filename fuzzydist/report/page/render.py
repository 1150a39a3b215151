"""The page's data, and the HTML file that holds it with its styles and scripts."""

import base64
import hashlib
import json
import shlex
from importlib.resources import files

from fuzzydist.report.page.cards import Cards
from fuzzydist.report.page.contents import Contents
from fuzzydist.report.page.origin import Origin
from fuzzydist.report.page.survey import DOUBTFUL, UNKNOWN, Survey
from fuzzydist.report.page.training_labels import commands
from fuzzydist.report.reasons import Data

_SCRIPTS = ("elements", "corrections", "labelling", "explanation", "galleries", "views", "main")


def page_data(survey: Survey, origin: Origin, contents: Contents, cards: Cards) -> Data:
    numbers = {card["uri"]: number for number, card in enumerate(cards.cards)}

    def numbered(part: Data) -> Data:
        return part | {"images": [numbers[uri] for uri in part["images"]]} if "images" in part else part

    training, model = contents.training, origin.model
    # Each round has a name of its own, so that no download replaces an earlier one.
    file = f"corrections-{model.id}.csv" if model else "corrections.csv"
    return {
        name: numbered(section) if isinstance(section, dict) else list(map(numbered, section))
        for name, section in contents.sections.items()
    } | {
        "results": origin.results,
        "models": [model_id for model_id, _ in survey.models.most_common()],
        "notes": origin.notes,
        "scored": survey.scored,
        "unknown": survey.sureness.counts[UNKNOWN],
        "doubtful": survey.sureness.counts[DOUBTFUL],
        "failed": survey.failures.counts.total(),
        "judged": survey.accuracy.images if survey.has_truth else 0,
        "figures": survey.figures(),
        "allCells": len(survey.confusion.counts) == len(contents.sections["cells"]),
        "multiLabel": training.multi_label if training.checked else survey.accuracy.multi_label,
        "checked": training.checked,
        "suspects": numbered({"count": training.suspected, "images": [each.uri for each in training.suspects]}),
        "file": file,
        "carried": list(training.carried.items()),
        "commands": commands(origin, training, file),
        "leftOut": [[name, shlex.quote(f"--drop={name}")] for name in training.left_out],
        "shapes": cards.shapes,
        "cards": cards.cards,
    }


def render_page(data: Data) -> str:
    from jinja2 import Environment, StrictUndefined

    def read(name: str) -> str:
        return (files("fuzzydist.report.page") / "assets" / name).read_text(encoding="utf-8")

    def source(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    style, script = read("page.css"), "\n".join(read(f"{name}.js") for name in _SCRIPTS)
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(read("page.html"))
    return template.render(
        data=data,
        # Without "<", no name can end the script element or open a comment in it.
        json=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        style=style,
        script=script,
        policy=f"default-src 'none'; img-src data:; style-src {source(style)}; script-src {source(script)}",
    )
