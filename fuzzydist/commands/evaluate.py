"""`evaluate`: results against the truth."""

from fuzzydist.options import Place, Places, check_range
from fuzzydist.report.evaluation import Evaluation, evaluate_table
from fuzzydist.sources.labels.files import LabelFiles
from fuzzydist.sources.labels.votes import Votes
from fuzzydist.storage.location import locate, locations
from fuzzydist.tables.table import Table


def evaluate(
    results: Place, *, labels: Places | None = None, votes: Place | None = None, alpha: float = 1
) -> Evaluation:
    """Compare results with their `source_labels`, or with label files, or with a file of `votes`.

    With label files, only the images that they name are counted. `alpha` is the harshness of the α-evaluation.
    """
    check_range("--alpha", alpha, ge=0)
    table = Table.open(locate(results), "results")
    return evaluate_table(table, LabelFiles(locations(labels)), None if votes is None else Votes(locate(votes)), alpha)
