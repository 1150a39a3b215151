"""`demo`: the main job, on images that the command draws itself."""

import io

from fuzzydist.commands.jobs.recorder import RunSummary
from fuzzydist.commands.run import run_job
from fuzzydist.option_kinds import Place
from fuzzydist.report.figures.sketches import SCENES, sketch
from fuzzydist.settings import Settings, with_options
from fuzzydist.storage.location import locate, require_vacant, storage
from fuzzydist.summary import grid

_EXAMPLES = 30
_INCOMING = [*SCENES, "coast+mountain", "city+forest", "chequers"]


class DemoSummary(RunSummary):
    def __str__(self) -> str:
        rows = []
        for row in self.to_arrow().sort_by("uri").to_pylist():
            label = row["label"] or ("failed" if row["error"] else "unknown")
            rows.append([row["uri"].rpartition("/")[2], label, row["ranking"] or row["error"]])
        return f"{super().__str__()}\n\n{grid(['image', 'label', 'ranking'], rows)}"


@with_options
def demo(out: Place = "fuzzydist-demo", *, settings: Settings) -> DemoSummary:
    """Draw examples of four kinds of scene and a few more pictures into `out`, and run the main job on them."""
    folder = locate(out)
    require_vacant(folder, "the demo's folder", ("drawn-", "train-index", "model", "index", "results", "report", "why"))
    examples, incoming = f"{folder}/drawn-examples", f"{folder}/drawn-incoming"
    for scene in SCENES:
        for number in range(_EXAMPLES):
            _draw(f"{examples}/{scene}/{number:02}.jpg", scene, number)
    for scene in _INCOMING:
        _draw(f"{incoming}/{scene.replace('+', '-and-')}.jpg", scene, _EXAMPLES)
    return DemoSummary(**vars(run_job(settings.having(train=examples, input=incoming, out=folder))))


def _draw(uri: str, scene: str, seed: int) -> None:
    if not storage(uri).stat(uri):
        data = io.BytesIO()
        sketch(scene, seed).save(data, "JPEG", quality=90)
        storage(uri).write(uri, data.getvalue())
