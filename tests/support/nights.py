"""A nightly job on generated vectors, whose examples and input a test changes from night to night."""

import shutil

import fuzzydist
from tests.support.collections import put, rows
from tests.support.vectors import kind_of, points

KINDS = ("cat", "dog", "crab")


class NightlyJob:
    """It starts with 24 examples and 30 photos of each kind. An id such as `cat-3` stands for one vector."""

    def __init__(self, folder):
        self.folder, self.out, self.model = str(folder), f"{folder}/out", f"{folder}/out/model"
        self.examples = {f"{kind}-{n}": kind for kind in KINDS for n in range(24)}
        self.photos = {}
        self.add_photos(KINDS, 30)

    def add_photos(self, kinds, count, shift=0):
        """Add `count` photos of each kind. `shift` is added to each of their vectors."""
        first = 1000 + len(self.photos)
        self.photos |= {f"{kind}-{n}": shift for kind in kinds for n in range(first, first + count)}

    def misfile(self, kind="cat", under="dog", count=12):
        moved = [f"{kind}-{n}" for n in range(count)]
        self.examples |= dict.fromkeys(moved, under)
        return moved

    def arguments(self):
        def line(name, label, shift=0):
            kind, _, number = name.partition("-")
            return f"{name},{label},{' '.join(map(str, points(kind, [int(number)])[0] + shift))}"

        header = "id,label,embedding"
        examples = [header, *(line(name, label) for name, label in self.examples.items())]
        photos = [header, *(line(name, "", shift) for name, shift in self.photos.items())]
        return {
            "train": put(f"{self.folder}/examples.csv", "\n".join(examples)),
            "input": put(f"{self.folder}/photos.csv", "\n".join(photos)),
            "out": self.out,
            "descriptor": "vectors",
        }

    def run(self, **more):
        return fuzzydist.run(**self.arguments() | more)

    def results(self):
        return rows(f"{self.out}/results")

    def right_tags(self):
        found = self.results()
        return sum(row["labels"] == [kind_of(uri)] for uri, row in found.items()) / len(found)


def ids_of(uris):
    return {uri.rpartition("#")[2] for uri in uris}


class FirstNight:
    """Runs a job's first night once, and puts its folder back in that state for each test."""

    def __init__(self, folder):
        self.folder = folder / "job"
        self.summary = NightlyJob(self.folder).run()
        self._backup = shutil.copytree(self.folder, folder / "backup")

    def job(self):
        shutil.rmtree(self.folder)
        return NightlyJob(shutil.copytree(self._backup, self.folder))
