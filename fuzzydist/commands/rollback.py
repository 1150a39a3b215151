"""`rollback`: make an earlier version of a model the live one."""

import shlex

from fuzzydist.errors import FuzzydistError
from fuzzydist.models.changes import model_changes
from fuzzydist.models.model import Model
from fuzzydist.option_kinds import Place
from fuzzydist.storage.location import locate
from fuzzydist.summary import Summary
from fuzzydist.tables.table import Table
from fuzzydist.training.gate.rollback import restore


class RollbackSummary(Summary):
    location: str  # of the model
    model: str  # the id that is live now
    replaced: str
    changes: list[str]

    def __str__(self) -> str:
        what = "stays live" if self.model == self.replaced else f"is live again, in place of {self.replaced}"
        lines = [f"{self.location}: model {self.model} {what}", *(f"  {change}" for change in self.changes)]
        return "\n".join([*lines, "The next run tags with it, and runs keep it until the labels change."])


def rollback(out: Place, id: str | None = None) -> RollbackSummary:
    """Make the version `id` the live model of `out`, which is a `run` folder or a model.

    By default that is the version before the live one. Later runs train nothing until the labels change.
    """
    location = locate(out)
    current = Model.find(location) or Model.find(f"{location}/model")
    if current is None:
        raise FuzzydistError(
            f"{location} has no model of its own. Name a model, or the folder of the job that trains it, "
            "and then the version's id."
        )
    if (wanted := id or current.earlier_id()) is None:
        raise FuzzydistError(f"Model {current.id} is the first version of {current.location}. There is none before it.")
    version = current.version(wanted)
    if wanted not in (each["id"] for each in current.versions):
        raise FuzzydistError(f"Model {wanted} was held back, and has never been live. Run the job with --accept.")
    version.verify()
    _require_usable(version, current)
    return RollbackSummary(current.location, restore(current, version).id, current.id, model_changes(current, version))


def _require_usable(version: Model, current: Model) -> None:
    if version.recipe != current.recipe and any(Table.find(index, "index") for index in current.indexes):
        raise FuzzydistError(
            f"Model {version.id} needs {version.recipe.told_from(current.recipe)}, and the job has been reindexed "
            f"since. Run it with --reindex {shlex.join(version.recipe.flags())} first."
        )
