"""Tag large image collections on Ray. Only the names in `__all__` are public."""

from importlib import import_module
from typing import Any

# The module of each public name. `__init__.pyi` is written from this.
_MODULES = {
    **dict.fromkeys(("BusyError", "FuzzydistError", "UsageError"), "errors"),
    "BoostedRulesClassifier": "fuzzy.estimators.rules",
    "FQRCClassifier": "fuzzy.estimators.fqrc",
    **dict.fromkeys(("ask", "AskSummary"), "commands.ask"),
    **dict.fromkeys(("audit", "AuditSummary"), "commands.audit"),
    "classify": "commands.classify",
    **dict.fromkeys(("compact", "CompactSummary"), "commands.compact"),
    **dict.fromkeys(("compare", "CompareSummary"), "commands.compare"),
    **dict.fromkeys(("demo", "DemoSummary"), "commands.demo"),
    **dict.fromkeys(("diff", "DiffSummary"), "commands.diff"),
    "evaluate": "commands.evaluate",
    "explain": "commands.explain",
    **dict.fromkeys(("export", "ExportSummary"), "commands.export"),
    "index": "commands.index",
    **dict.fromkeys(("inspect", "InspectSummary"), "commands.inspect"),
    **dict.fromkeys(("labels", "LabelsSummary"), "commands.labels"),
    **dict.fromkeys(("metrics", "MetricsSummary"), "commands.metrics"),
    **dict.fromkeys(("report", "ReportSummary"), "commands.report"),
    **dict.fromkeys(("review", "ReviewSummary"), "commands.review"),
    **dict.fromkeys(("rollback", "RollbackSummary"), "commands.rollback"),
    "run": "commands.run",
    **dict.fromkeys(("search", "SearchSummary"), "commands.search"),
    **dict.fromkeys(("status", "FolderStatus", "ModelStatus", "TableStatus"), "commands.status"),
    **dict.fromkeys(("submit", "SubmitSummary"), "commands.submit"),
    "train": "commands.train",
    **dict.fromkeys(("DryRun", "ClassifyDryRun", "IndexDryRun", "TrainDryRun"), "commands.jobs.dry_run"),
    "RunSummary": "commands.jobs.recorder",
    **dict.fromkeys(("load", "Tagger"), "tagging.tagger"),
    **dict.fromkeys(("Prediction", "Predictions"), "tagging.predictions"),
    "ExplainSummary": "tagging.explanation",
    "RunRecord": "tables.runs",
    "TableSummary": "execution.tally",
    "TrainSummary": "training.outcome",
    "WorseClass": "training.gate.judging",
    "Evaluation": "report.evaluation",
    "AuditEvaluation": "report.audit_figures",
    "Summary": "summary",
}
__all__ = sorted(_MODULES)

# Three verbs share their names with subpackages. Python binds such a name to the subpackage only on its first import,
# so import them now and unbind the names.
for _name in ("labels", "report", "review"):
    import_module(f"fuzzydist.{_name}")
    del globals()[_name]


def __getattr__(name: str) -> Any:
    """Import a public name when it is first used, so that a quick command loads no heavy library."""
    if name not in _MODULES:
        raise AttributeError(f"module 'fuzzydist' has no attribute {name!r}")
    return getattr(import_module(f"fuzzydist.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
