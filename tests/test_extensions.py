"""A descriptor and a source that are defined here and nowhere else work in every command."""

import base64
import json
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image

import fuzzydist
from fuzzydist.descriptors.recipe import Descriptors, Extractor, Recipe, normalise_rows
from fuzzydist.descriptors.registry import DESCRIPTORS
from fuzzydist.errors import ErrorKind, StorageError
from fuzzydist.sources.container import Container, Member
from fuzzydist.sources.container_registry import CONTAINERS
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import storage
from tests.support.collections import assert_same_rows, counts, picture, put, rows

COLOURS = ("red", "green", "blue")


@dataclass(frozen=True)
class QuadrantsRecipe(Recipe):
    """The mean colour of each quadrant of the picture's central square, stored as big-endian 16-bit numbers."""

    crop: float = 0.5  # a field that no other recipe has

    default_size, size_range, local_bytes = 16, (2, 64), 6

    def load_weights(self):
        return bytes([255, 200, 100])

    def extractor(self, weights):
        return Quadrants(self, weights)

    def local_values(self, data):
        return normalise_rows(np.frombuffer(data, ">u2").reshape(-1, 3).astype(np.float32))


class Quadrants(Extractor):
    def __init__(self, recipe, weights):
        super().__init__(recipe)
        self.gains, self.margin = np.array(list(weights)), (1 - recipe.crop) / 2

    def preprocess(self, picture):
        centre = np.array([self.margin, self.margin, 1 - self.margin, 1 - self.margin]) * (picture.pixels.size * 2)
        return np.asarray(picture.pixels.crop(tuple(centre)).resize((2, 2), Image.Resampling.BOX)).reshape(4, 3)

    def describe(self, batch):
        corners = np.array([(x, y, x + 1, y + 1) for y in range(2) for x in range(2)])
        boxes = (self.margin + corners * (0.5 - self.margin)).astype(np.float16)
        weighted = [(colours * self.gains).astype(">u2") for colours in batch]
        return [Descriptors(local.mean(axis=0, dtype=np.float32), local, boxes) for local in weighted]


class Album(Container):
    """A JSON object that has each member's bytes in Base64, by name."""

    description, suffixes = "an .album", (".album",)

    @classmethod
    def list_members(cls, file):
        for name, data in cls.members(file.uri).items():
            yield Member(name, digest(data), len(data)) if name.endswith(".png") else None

    @classmethod
    def read_member(cls, uri, name):
        return cls.members(uri)[name]

    @staticmethod
    def members(uri):
        try:
            return {name: base64.b64decode(text) for name, text in json.loads(storage(uri).read(uri)).items()}
        except ValueError as error:
            raise StorageError(ErrorKind.DAMAGED, "the album is damaged", uri, "Write it again") from error


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    """One line in each registry. Only this process gets them, and the workers do not."""
    monkeypatch.setitem(DESCRIPTORS, "quadrants", f"{__name__}:QuadrantsRecipe")
    CONTAINERS.append(f"{__name__}:Album")
    yield
    CONTAINERS.pop()


def album_of(members):
    return json.dumps({name: base64.b64encode(data).decode() for name, data in members.items()})


def pictures(seeds):
    return {f"{colour}/{seed}.png": picture(colour, seed) for colour in COLOURS for seed in seeds}


def test_a_new_descriptor_and_source_index_train_classify_and_explain(in_process, place, tmp_path, caplog):
    examples = put(f"{place}/examples.album", album_of(pictures(range(15)) | {"notes.txt": b"no image"}))
    indexed = fuzzydist.index(examples, f"{place}/index", descriptor="quadrants")
    assert (counts(indexed), indexed.passed_over) == ((45, 0, 0), 1)
    assert counts(fuzzydist.index(examples, f"{place}/index")) == (0, 0, 45)
    assert "index of quadrants at 16 px" in str(fuzzydist.status(f"{place}/index"))
    assert fuzzydist.train(f"{place}/index", f"{place}/model").trained == sorted(COLOURS)

    archive = put(f"{place}/photos/new.album", album_of(pictures([100, 101])))
    assert counts(fuzzydist.classify(f"{place}/model", f"{place}/photos", f"{place}/results")) == (6, 0, 0)
    results = rows(f"{place}/results")
    assert {uri: row["label"] for uri, row in results.items()} == {
        f"{archive}#{name}": name.partition("/")[0] for name in pictures([100, 101])
    }
    fuzzydist.index(f"{place}/photos", f"{place}/photo-index", descriptor="quadrants")
    fuzzydist.classify(f"{place}/model", f"{place}/photo-index", f"{place}/indexed-results")
    assert_same_rows(rows(f"{place}/indexed-results"), results)

    why = fuzzydist.explain(f"{place}/model", f"{archive}#red/100.png", tmp_path / "why.png", top=1)
    assert why.scores == pytest.approx(results[why.uri]["scores"], abs=1e-5)
    assert why.classes[0]["regions"][0]["box"] in [[x, y, x + 0.25, y + 0.25] for x in (0.25, 0.5) for y in (0.25, 0.5)]
    assert why.classes[0]["strong_rules"][0]["patches"]
    assert "out of reach" not in caplog.text  # the examples' patches were read from their album


def test_a_new_descriptor_gets_its_own_preprocessing_weights_and_bytes(in_process, tmp_path):
    framed = Image.new("RGB", (8, 8), "white")
    framed.paste((1, 2, 3), (2, 2, 6, 6))
    framed.save(tmp_path / "framed.png")
    fuzzydist.index(tmp_path / "framed.png", tmp_path / "index", descriptor="quadrants")
    [row] = rows(tmp_path / "index").values()
    assert (row["vector"], row["local"]) == ([255, 400, 300], bytes.fromhex("00ff 0190 012c") * 4)


def test_a_new_container_is_named_in_label_files_and_survives_damage(in_process, tmp_path):
    whole, index = album_of(pictures([0])), tmp_path / "index"
    archive = put(tmp_path / "photos/a.album", whole)
    fuzzydist.index(tmp_path / "photos", index, descriptor="quadrants")
    put(archive, whole[:100])
    damaged = fuzzydist.index(tmp_path / "photos", index, prune=True)
    assert (damaged.failures, damaged.removed) == ({"damaged": 1}, 0)
    put(archive, whole)
    fuzzydist.index(tmp_path / "photos", index)
    assert rows(index).keys() == {f"{archive}#{colour}/0.png" for colour in COLOURS}
    labels = put(tmp_path / "labels.csv", f"path,label\n{archive}#red/0.png,warm\n")
    assert fuzzydist.train(index, tmp_path / "model", labels=labels).trained == ["blue", "green", "warm"]
