"""The page's data, and the HTML file that holds it with its styles and scripts."""

import base64
import hashlib
import json
import shlex
from importlib.resources import files

from fuzzydist.report.page.cards import Cards
from fuzzydist.report.page.contents import Contents
from fuzzydist.report.page.scan import DOUBTFUL, UNKNOWN, ResultScan
from fuzzydist.report.page.training_labels import retraining_commands
from fuzzydist.report.provenance import Provenance
from fuzzydist.report.reasons import Json

_SCRIPTS = ("elements", "corrections", "labelling", "explanation", "galleries", "views", "main")


def page_data(scan: ResultScan, provenance: Provenance, contents: Contents, cards: Cards) -> Json:
    training, model = contents.training, provenance.model
    # The name includes the model's id, so that a download does not replace that of an earlier round.
    file = f"corrections-{model.id}.csv" if model else "corrections.csv"
    return contents.sections | {
        "results": provenance.results,
        "models": [model_id for model_id, _ in scan.models.most_common()],
        "notes": provenance.notes,
        "scored": scan.scored,
        "unknown": scan.certainty.counts[UNKNOWN],
        "doubtful": scan.certainty.counts[DOUBTFUL],
        "failed": scan.failures.counts.total(),
        "withTruth": scan.accuracy.images if scan.has_truth else 0,
        "figures": scan.figures(),
        "allCells": len(scan.confusion.counts) == len(contents.sections["cells"]),
        "multiLabel": training.multi_label if training.checked else scan.accuracy.multi_label,
        "checked": training.checked,
        "file": file,
        "earlierLabels": list(training.earlier_labels.items()),
        "commands": retraining_commands(provenance, training, file),
        "leftOut": [[name, shlex.quote(f"--drop={name}")] for name in training.left_out],
        "charts": cards.charts,
        "cards": cards.cards,
    }


def render_page(data: Json) -> str:
    from jinja2 import Environment, StrictUndefined

    def read(name: str) -> str:
        return (files("fuzzydist.report.page") / "assets" / name).read_text(encoding="utf-8")

    def csp_hash(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    style, script = read("page.css"), "\n".join(read(f"{name}.js") for name in _SCRIPTS)
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(read("page.html"))
    return template.render(
        data=data,
        # Without "<", no name can end the script element or open a comment in it.
        json=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        style=style,
        script=script,
        policy=f"default-src 'none'; img-src data:; style-src {csp_hash(style)}; script-src {csp_hash(script)}",
    )
