"""Tag large image collections on Ray. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fuzzydist.errors import BusyError, FuzzydistError, UsageError

if TYPE_CHECKING:
    from fuzzydist.commands.audit import audit
    from fuzzydist.commands.classify import classify
    from fuzzydist.commands.compact import compact
    from fuzzydist.commands.compare import compare
    from fuzzydist.commands.demo import demo
    from fuzzydist.commands.evaluate import evaluate
    from fuzzydist.commands.explain import explain
    from fuzzydist.commands.export import export
    from fuzzydist.commands.index import index
    from fuzzydist.commands.report import report
    from fuzzydist.commands.run import run
    from fuzzydist.commands.search import search
    from fuzzydist.commands.status import status
    from fuzzydist.commands.submit import submit
    from fuzzydist.commands.train import train
    from fuzzydist.fuzzy.estimators.fqrc import FQRCClassifier
    from fuzzydist.fuzzy.estimators.rules import BoostedRulesClassifier

__all__ = [
    "BoostedRulesClassifier",
    "BusyError",
    "FQRCClassifier",
    "FuzzydistError",
    "UsageError",
    "audit",
    "classify",
    "compact",
    "compare",
    "demo",
    "evaluate",
    "explain",
    "export",
    "index",
    "report",
    "run",
    "search",
    "status",
    "submit",
    "train",
]

_ESTIMATORS = {"BoostedRulesClassifier": "fuzzy.estimators.rules", "FQRCClassifier": "fuzzy.estimators.fqrc"}

if not TYPE_CHECKING:
    # The verb `report` shares its name with a subpackage. Python binds the name to the subpackage only on its first
    # import, so import it now and unbind the name.
    import_module("fuzzydist.report")
    del report

    def __getattr__(name: str) -> Any:
        """Import a public name when it is first used, so that a quick command loads no heavy library."""
        if name not in __all__:
            raise AttributeError(f"module 'fuzzydist' has no attribute {name!r}")
        return getattr(import_module("fuzzydist." + _ESTIMATORS.get(name, f"commands.{name}")), name)


def __dir__() -> list[str]:
    return __all__
