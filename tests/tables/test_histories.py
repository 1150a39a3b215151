"""Whatever happens to a folder and its labels, a job holds what plain dictionaries say it should."""

from collections import Counter, defaultdict
from contextlib import nullcontext
from dataclasses import replace

import pytest

import fuzzydist
from fuzzydist.labels.importing import Pictures, import_files
from fuzzydist.labels.log import LabelLog
from fuzzydist.labels.wishes import import_wishes
from fuzzydist.options import TrainingOptions
from fuzzydist.sources.labels.files import LabelRow
from fuzzydist.storage.base import digest
from fuzzydist.tables.locations.decisions import Census, Location, Unreachable, steps
from tests.support.collections import CHEAP, collection, picture, put, rows
from tests.support.histories import History

SOURCE = "/photos"


class JobInMemory:
    """The product's decisions, with a dictionary for its table."""

    def __init__(self):
        self.table, self.log, self.classes = {}, LabelLog(), {"red", "green", "blue"}  # by key: picture and Location

    def run(self, night, number):
        listed = {f"{SOURCE}/{path}": each for path, each in night.files.items()}
        before = sum(row.state != "gone" for _, row in self.table.values())
        for uri, (each, row) in self.table.items():
            self.table[uri] = each, replace(row, state="gone" if row.state == "gone" else "missing")
        for uri, each in listed.items():
            is_known = uri in self.table and self.table[uri][0] == each
            self.table[uri] = each, Location(uri, SOURCE, "present" if is_known else "new")
        pictures = defaultdict(list)
        for each, row in self.table.values():
            pictures[each].append(row)
        census = Census([SOURCE], {SOURCE: before}, Census.with_parents(uri.rpartition("/")[0] for uri in listed))
        folders = {f"{SOURCE}/{name}" for name in night.folders}
        unreachable = Unreachable.find(pictures.values(), census, None, folders.__contains__)
        for step in list(steps(pictures.values(), unreachable, prune=night.prune)):
            if step.action == "marked":
                self.table[step.row.uri] = self.table[step.row.uri][0], replace(step.row, state="gone")
            elif step.action in ("moved", "removed"):
                del self.table[step.row.uri]
        file = [
            LabelRow(path, frozenset(filter(None, [label])), corrected_at=time or None, is_withdrawal=bool(withdrawn))
            for path, label, time, withdrawn in night.label_rows
        ]
        found = Pictures({path: str(each) for path, each in night.files.items()})
        import_files(self.log, {f"{number}.csv": file}, lambda _: found)
        classes = set(map(self.log.name, self.classes))
        import_wishes(self.log, TrainingOptions(rename=night.rename), classes, classes)
        return bool(unreachable.listed_folders)

    def pictures(self, *, gone):
        found = self.table.items()
        return {uri.removeprefix(f"{SOURCE}/"): each for uri, (each, row) in found if (row.state == "gone") == gone}


def test_hundreds_of_histories():
    seen = Counter()
    for seed in range(400):
        history, job = History(seed), JobInMemory()
        for number, night in enumerate(history.nights(12)):
            assert job.run(night, number) == history.is_held, seed
            assert (job.pictures(gone=False), job.pictures(gone=True)) == (history.rows, history.gone), seed
            for log in (job.log, LabelLog(job.log.unsaved)):
                assert {int(key): min(log.verdict(key).labels) for key in log.images} == history.tags(), seed
            seen.update(held=history.is_held, gone=bool(history.gone), labelled=bool(history.tags()), nights=1)
    assert min(seen.values()) > seen["nights"] / 10


def live_through(seed, nights, folder):
    history, photos, out = History(seed), folder / "photos", folder / "out"
    job, before = {"train": collection(folder / "examples", 4), "input": photos, "out": out}, {}
    for number, night in enumerate(history.nights(nights)):
        for name in night.folders:
            (photos / name).mkdir(parents=True, exist_ok=True)
        for path in before.keys() - night.files.keys():
            (photos / path).unlink()
        for path, each in night.files.items() - before.items():
            put(photos / path, picture("grey", each))
        before = night.files
        lines = "".join(f"photos/{','.join(cells)}\n" for cells in night.label_rows)
        labels = put(folder / f"{number}.csv", f"path,label,corrected_at,withdrawn\n{lines}") if lines else None
        fails = history.is_held and night.prune
        with pytest.raises(fuzzydist.FuzzydistError, match="Nothing was pruned") if fails else nullcontext():
            fuzzydist.run(**job, labels=labels, rename=night.rename, prune=night.prune, **CHEAP)
        (folder / f"{number}.csv").unlink(missing_ok=True)
        expected = {
            str(photos / path): (digest(picture("grey", each)), path in history.gone)
            for path, each in (history.rows | history.gone).items()
        }
        for table in ("index", "results"):
            assert {uri: (row["digest"], bool(row["gone_at"])) for uri, row in rows(out / table).items()} == expected
        said, results = history.tags(), rows(out / "results")
        decided = {
            uri: row["labels"] for uri, row in results.items() if row["tagged_by"] == "person" and not row["gone_at"]
        }
        assert decided == {str(photos / path): [said[each]] for path, each in history.rows.items() if each in said}
        assert fuzzydist.status(out / "model").classes.keys() == set(history.classes)


@pytest.mark.parametrize("seed", [1, 2])
def test_histories_through_whole_runs(in_process, tmp_path, seed):
    live_through(seed, 8, tmp_path.resolve())


def test_a_history_on_ray(ray, tmp_path):
    live_through(3, 4, tmp_path.resolve())
