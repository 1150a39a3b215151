"""The recipe to which a job is being reindexed.

Its indexes and its model cannot change in one step. So before the first of them does, the job notes the recipe in a
file. Any run that finds this file finishes the reindex.
"""

from collections.abc import Callable

from fuzzydist.commands.index import recipe_options
from fuzzydist.descriptors.recipe import Recipe, as_flags
from fuzzydist.descriptors.registry import renewed_recipe, stored_recipe
from fuzzydist.errors import FuzzydistError
from fuzzydist.settings import Settings
from fuzzydist.storage.location import storage

_FILE = "reindex.json"


def choose_target(folder: str, recipes: Callable[[], list[Recipe]], settings: Settings) -> Recipe | None:
    """Return the recipe that the whole job has to have after this run, or None if nothing is to be reindexed.

    The first of its `recipes` supplies what the options leave open.
    """
    uri, asked = f"{folder}/{_FILE}", recipe_options(settings)
    noted = stored_recipe(storage(uri).read(uri).decode(errors="replace"), uri) if storage(uri).stat(uri) else None
    if settings.recipe.reindex and (current := noted or next(iter(recipes()), None)):
        return renewed_recipe(current, asked)
    if noted and not noted.matching(asked):
        raise FuzzydistError(
            f"{folder} is halfway through a reindex to {noted}, and cannot take {' '.join(as_flags(asked))}. "
            "Leave that out to finish it, or add --reindex."
        )
    return noted


def note_target(folder: str, target: Recipe) -> None:
    storage(folder).write(f"{folder}/{_FILE}", target.to_json().encode())


def forget_target(folder: str) -> None:
    if storage(folder).stat(uri := f"{folder}/{_FILE}"):
        storage(folder).delete(uri)
