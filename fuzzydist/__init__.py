"""Tag large image collections on Ray. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fuzzydist.errors import BusyError, FuzzydistError, UsageError

if TYPE_CHECKING:
    from fuzzydist.fuzzy.fqrc_estimator import FQRCClassifier
    from fuzzydist.fuzzy.rules_estimator import BoostedRulesClassifier
    from fuzzydist.pipeline.classifying import classify
    from fuzzydist.pipeline.compacting import compact
    from fuzzydist.pipeline.demo import demo
    from fuzzydist.pipeline.indexing import index
    from fuzzydist.pipeline.running import run
    from fuzzydist.pipeline.searching import search
    from fuzzydist.pipeline.submitting import submit
    from fuzzydist.pipeline.training import train
    from fuzzydist.report.evaluation import evaluate
    from fuzzydist.report.explaining import explain
    from fuzzydist.report.exporting import export
    from fuzzydist.report.overview import status
    from fuzzydist.report.reporting import report

__all__ = [
    "BoostedRulesClassifier",
    "BusyError",
    "FQRCClassifier",
    "FuzzydistError",
    "UsageError",
    "classify",
    "compact",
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

# Each is imported when it is first used, so that a quick command loads no heavy library.
_MODULES = {
    "BoostedRulesClassifier": "fuzzy.rules_estimator",
    "FQRCClassifier": "fuzzy.fqrc_estimator",
    "classify": "pipeline.classifying",
    "compact": "pipeline.compacting",
    "demo": "pipeline.demo",
    "evaluate": "report.evaluation",
    "explain": "report.explaining",
    "export": "report.exporting",
    "index": "pipeline.indexing",
    "report": "report.reporting",
    "run": "pipeline.running",
    "search": "pipeline.searching",
    "status": "report.overview",
    "submit": "pipeline.submitting",
    "train": "pipeline.training",
}

if not TYPE_CHECKING:
    # The verb `report` has a subpackage's name. Python binds that name only when it first imports the subpackage.
    import_module("fuzzydist.report")
    del report

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'fuzzydist' has no attribute {name!r}")
        return getattr(import_module(f"fuzzydist.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
