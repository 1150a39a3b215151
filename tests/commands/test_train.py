"""`train`, on generated vectors wherever pixels do not matter."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fuzzydist
from fuzzydist import BusyError, FuzzydistError
from fuzzydist.models.model import Model
from tests.support.collections import CHEAP, collection, picture, put, rows


def vectors(folder, sizes, name="vectors"):
    """Index a cloud of points per class, and return the index."""
    lines = ["id,label," + ",".join(f"x{n}" for n in range(12))]
    for label, size in sizes.items():
        random = np.random.default_rng(list(label.encode()))
        points = random.normal(size=12) * 3 + random.normal(size=(size, 12))
        lines += [f"{label}{n},{label}," + ",".join(map(str, point)) for n, point in enumerate(points)]
    file = put(folder / f"{name}.csv", "\n".join(lines))
    return fuzzydist.index(file, folder / f"{name}-index", descriptor="vectors", prune=True).location


def files(model):
    opened = Model.open(model)
    return {name: Path(opened.location, entry.file).read_bytes() for name, entry in opened.classes.items()}


@pytest.fixture(scope="module")
def trained(in_process, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    index = vectors(folder, {"a": 25, "b": 25, "c": 5, "d": 25, "e": 25})
    return index, fuzzydist.train(index, folder / "model")


@pytest.fixture
def model(trained, tmp_path):
    return shutil.copytree(trained[1].location, tmp_path / "model")


def test_more_classes_than_cores_are_trained_and_described(trained):
    summary = trained[1]
    assert summary.trained == list("abcde")
    assert summary.too_small == ["c"]
    assert [entry["examples"] for entry in summary.classes.values()] == [25, 25, 5, 25, 25]
    assert min(entry["precision"] for entry in summary.classes.values()) > 0.9
    assert "confused with" in str(summary)


def test_the_id_depends_on_neither_place_nor_workers(trained, tmp_path):
    index = vectors(tmp_path, {"e": 25, "d": 25, "c": 5, "b": 25, "a": 25})
    assert fuzzydist.train(index, tmp_path / "model", workers=1).model == trained[1].model


def test_classes_come_and_go_alone(trained, model, tmp_path, caplog):
    before = files(model)
    assert fuzzydist.train(trained[0], model).trained == []
    index = vectors(tmp_path, {"a": 25, "b": 26, "c": 5, "d": 25, "f": 25, "g": 25, "h": 25})
    with pytest.raises(FuzzydistError, match=r"would lose e, .* --drop e"):
        fuzzydist.train(index, model)
    summary = fuzzydist.train(index, model, drop="e", freeze="a")
    assert (summary.trained, summary.kept, summary.dropped) == (list("bfgh"), list("acd"), ["e"])
    assert [name for name, content in files(model).items() if content == before.get(name)] == list("acd")
    assert summary.refresh_advised
    assert caplog.text.count("too few examples to catch foreign images") == 1
    assert files(f"{model}@{trained[1].model}") == before
    assert fuzzydist.train(index, model, freeze="a").model == summary.model


def test_a_model_supplies_its_own_options(trained, model):
    symbols = fuzzydist.train(trained[0], model, much_higher=0.3)
    assert (symbols.trained, symbols.model != trained[1].model) == ([], True)
    assert fuzzydist.train(trained[0], model, miss_rate=0.1).trained == list("abcde")
    assert fuzzydist.train(trained[0], model).trained == []
    options = fuzzydist.status(model).options
    assert (options["miss_rate"], options["much_higher"]) == (0.1, 0.3)


def test_corrections_need_neither_their_file_nor_their_index_again(trained, model, tmp_path):
    extra = vectors(tmp_path, {"a": 27}, "extra")
    labels = put(tmp_path / "labels.csv", "path,label\nextra.csv#a25,b\nextra.csv#a26,\n")
    summary = fuzzydist.train([trained[0], extra], model, labels=labels)
    assert summary.trained == ["a", "b"]  # b gained an example; a had claimed both
    assert fuzzydist.train([trained[0], extra], model, labels=labels).trained == []
    assert fuzzydist.train(trained[0], model).model == summary.model


def test_fqrc_as_printed_learns_the_users_attributes(trained, tmp_path):
    order = put(tmp_path / "order.csv", "attribute,a,b,c,d,e\nwet,1,2,3,4,5\nwild,5,1,4,2,3\n")
    fuzzydist.train(trained[0], tmp_path / "model", paper=True, method="fqrc", attributes=order)
    assert Model.open(tmp_path / "model").scorer().attribute_names == ("wet", "wild")
    assert fuzzydist.train(trained[0], tmp_path / "model").trained == []
    fuzzydist.classify(tmp_path / "model", trained[0], tmp_path / "results")
    assert fuzzydist.evaluate(tmp_path / "results").top1 > 0.8


def test_labels_come_from_the_first_index_and_the_last_file(in_process, tmp_path):
    source = collection(tmp_path / "photos", 5, ["red", "green"])
    put(f"{source}/green/copy.png", picture("red", 0))
    archive = put(tmp_path / "archive/2019/0.png", picture("blue", 0))
    indexes = [
        fuzzydist.index(tmp_path / name, tmp_path / f"{name}-index", **CHEAP).location for name in ("photos", "archive")
    ]
    early = put(tmp_path / "early.csv", f"path,label\n{archive},red\nphotos/red/1.png,\n")
    late = put(tmp_path / "late.csv", f"path,label\n{archive},green\n")
    summary = fuzzydist.train(indexes, tmp_path / "model", labels=[early, late], method="rules", paper=True)
    assert {name: entry["examples"] for name, entry in summary.classes.items()} == {"green": 7, "red": 4}
    assert summary.examples == 11
    fuzzydist.classify(tmp_path / "model", indexes[0], tmp_path / "results")
    assert all(row["scores"].keys() == {"green", "red"} for row in rows(tmp_path / "results").values())


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"classes": "a"}, "only one class, 'a'"),
        ({"classes": "a,bb"}, "No example has the label 'bb'. Did you mean 'b'"),
        ({"source_labels": False}, "has no labelled images"),
        ({"paper": True, "method": "merged"}, "Neither paper merges"),
        ({"method": "rules"}, "need local descriptors"),
        ({"miss_rate": 2}, "--miss-rate must be at least"),
        ({"labels": "nowhere.csv"}, "nowhere.csv: no such file"),
    ],
)
def test_bad_input_writes_nothing(trained, tmp_path, choices, message):
    with pytest.raises(FuzzydistError, match=message):
        fuzzydist.train(trained[0], tmp_path / "model", **choices)
    assert not (tmp_path / "model").exists()


def test_a_folder_with_other_files_is_no_model(trained, tmp_path):
    put(tmp_path / "model/classes/timetable.txt", "mine")
    with pytest.raises(FuzzydistError, match="holds other files"):
        fuzzydist.train(trained[0], tmp_path / "model")


def test_of_two_trainings_the_later_stops_and_mixes_nothing(trained, model, monkeypatch):
    save = Model.save

    def overtaken(self, previous, **_):
        monkeypatch.undo()
        fuzzydist.train(trained[0], model, much_higher=0.3)
        return save(self, previous)

    monkeypatch.setattr(Model, "save", overtaken)
    with pytest.raises(BusyError, match="Another run has trained"):
        fuzzydist.train(trained[0], model, much_higher=0.4)
    assert Model.open(model).ranking.much_higher == 0.3


def test_an_interrupted_training_keeps_its_finished_classes(trained, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(Model, "save", None)
        fuzzydist.train(trained[0], tmp_path / "model")
    assert fuzzydist.train(trained[0], tmp_path / "model").model == trained[1].model
    assert "5 classes are taken over" in caplog.text


@pytest.mark.parametrize(
    ("damage", "message"),
    [("newer", "has format version 4"), ("edited", "model.json is damaged"), ("class", "classes/.* is damaged")],
)
def test_a_damaged_model_is_refused_by_name(trained, model, tmp_path, damage, message):
    described = json.loads((model / "model.json").read_text())
    if damage == "class":
        put(model / described["classes"]["a"]["file"], "junk")
    else:
        put(model / "model.json", json.dumps(described | ({"format": 4} if damage == "newer" else {"shared": "x"})))
    with pytest.raises(FuzzydistError, match=message):
        fuzzydist.classify(model, trained[0], tmp_path / "results")
    assert not (tmp_path / "results").exists()
    if damage == "class":
        mended = fuzzydist.train(trained[0], model)
        assert (mended.trained, mended.model) == (["a"], trained[1].model)
