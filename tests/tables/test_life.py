"""A table's life: whatever happens to a folder, its index, results and examples follow."""

import os
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import fuzzydist
from fuzzydist.report.provenance import Provenance
from fuzzydist.sources.labels.files import LabelFiles
from fuzzydist.storage.base import digest
from fuzzydist.tables.table import Table
from fuzzydist.training.examples import find_examples
from tests.support.collections import CHEAP, collection, picture, put, rows

EVENTS = (
    "add",
    "change",
    "touch",
    "copy",
    "refile",
    "delete",
    "rename class",
    "move",
    "replace",
    "unmount",
    "move out",
)
NIGHTS = st.lists(st.tuples(st.sampled_from(EVENTS), st.integers(0, 9), st.booleans()), min_size=3, max_size=5)


class Life:
    """A folder of photos and its tables, beside plain dictionaries of what the tables should hold."""

    def __init__(self, root, model):
        self.root, self.out, self.count = root, root / "out", 0
        self.photos = Path(collection(root / "photos", 2))
        shutil.copytree(model, self.out / "model")
        self.rows = {}  # by key: the source and the digest
        self.gone, self.moved = set(), set()
        self.retire = []
        corrected = self.photos / "red/0.png"
        self.corrected, self.correction = str(corrected), digest(corrected.read_bytes())
        self.labels = put(root / "labels.csv", f"path,label\n{corrected},corrected\n")

    def files(self):
        return {str(path): digest(path.read_bytes()) for path in sorted(self.photos.rglob("*.png"))}

    def happen(self, event, number):
        self.count += 1
        files, name = list(self.files()), f"new{self.count}"
        file = Path(files[number % len(files)])
        match event:
            case "add":
                put(file.with_stem(name), picture("grey", self.count))
            case "change" if str(file) != self.corrected:
                put(file, picture("grey", self.count))
            case "touch":
                os.utime(file, (self.count, self.count))
            case "copy":
                put(self.photos / f"copies/{name}.png", file.read_bytes())
            case "refile":
                (self.photos / "refiled").mkdir(exist_ok=True)
                file.rename(self.photos / f"refiled/{name}.png")
            case "delete" if len(files) > 1:
                file.unlink()
            case "rename class":
                file.parent.rename(self.photos / name)
            case "move":
                self.photos = self.photos.rename(self.root / name)
            case "replace":
                shutil.rmtree(self.photos)
                self.retire.append(str(self.photos))
                self.photos = Path(collection(self.root / name, 1, first=10 * self.count))
            case "unmount":  # its copy is used from now on, and its mount point stays
                self.photos = self.photos.rename(self.root / name)
                Path(next(self.rows[key][0] for key in files)).mkdir()
            case "move out":
                self.out = self.out.rename(self.root / name)

    def night(self, prune):
        files, source = self.files(), str(self.photos)
        known = {each for _, each in self.rows.values()}
        done = fuzzydist.run(
            input=source, model=self.out / "model", out=self.out, prune=prune, retire=self.retire, **CHEAP
        )
        assert done.index.processed - done.index.reused == sum(each not in known for each in files.values())

        self.rows |= {key: (source, each) for key, each in files.items()}
        moved = {key for key, (old, _) in self.rows.items() if not os.path.exists(old) and old not in self.retire}
        deleted = {key for key, (old, _) in self.rows.items() if old == source and key not in files}
        leaving = {key for key, (old, _) in self.rows.items() if old in self.retire}
        for old in {self.rows[key][0] for key in moved} if prune else ():
            keys = {key for key in moved if self.rows[key][0] == old}
            twins = {key for key in keys if self.rows[key][1] in files.values()}
            leaving |= twins | (keys & self.gone) if twins else set()
        self.gone |= deleted
        for key in leaving | (deleted if prune else set()):
            del self.rows[key]
        self.moved = moved

    def check(self):
        index = self.out / "index"
        assert {key: (row["source"], row["digest"]) for key, row in rows(index).items()} == self.rows
        assert rows(self.out / "results").keys() == self.rows.keys()
        provenance = Provenance(Table(str(self.out / "results")))
        assert (provenance.model.location, provenance.input) == (str(self.out / "model"), str(index))

        expected = defaultdict(set)
        for key, (_, each) in self.rows.items():
            if key not in self.gone | self.moved:
                expected[each].add(Path(key).parent.name)
        if any(each == self.correction for _, each in self.rows.values()):
            expected[self.correction] = {"corrected"}
        files = LabelFiles([self.labels])
        files.may_match_nothing = {self.labels}
        found = find_examples([Table(str(index))], files, source_labels=True)
        assert {each.digest: each.labels for each in found} == expected


@pytest.fixture(scope="module")
def model(in_process, tmp_path_factory):
    folder = tmp_path_factory.mktemp("life")
    return fuzzydist.run(train=collection(folder / "examples", 3), out=folder / "out", **CHEAP).train.location


@settings(max_examples=3, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(NIGHTS)
@example([("touch", 0, False), ("copy", 4, False), ("refile", 5, False), ("move", 0, False), ("move out", 0, True)])
@example(
    [("delete", 0, False), ("move", 0, True), ("unmount", 0, True), ("rename class", 0, True), ("replace", 0, False)]
)
def test_tables_and_examples_follow_a_folder_through_its_life(model, nights):
    with tempfile.TemporaryDirectory() as folder:
        life = Life(Path(folder).resolve(), model)
        life.night(prune=False)
        for event, number, prune in nights:
            life.happen(event, number)
            life.night(prune)
            life.check()
