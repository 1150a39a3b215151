"""A model follows from its labels and options, as classes are added, frozen, renamed and dropped."""

import csv
import os
import shutil

import pytest

import fuzzydist
from fuzzydist import FuzzydistError, UsageError
from fuzzydist.audits.answers import read_answers
from fuzzydist.models.model import Model
from tests.support.collections import collection, put, rows
from tests.support.vectors import kind_of, vector_file

pytestmark = pytest.mark.usefixtures("in_process")
FIRST = {"cat": 30, "dog": 30, "crab": 30}


def files(out):
    return {name: each.file for name, each in Model.open(out / "model").classes.items()}


@pytest.fixture
def animals(tmp_path):
    """Run a job on vectors, with these examples."""
    photos = vector_file(tmp_path / "photos.csv", dict.fromkeys([*FIRST, "lynx"], 40), first=100)

    def run(examples, **more):
        job = {"train": vector_file(tmp_path / "examples.csv", examples), "input": photos, "out": tmp_path / "out"}
        return fuzzydist.run(**job | more, descriptor="vectors", background=False)

    return run


def lynxes_tagged_cat(out):
    return sum(kind_of(uri) == "lynx" and "cat" in row["labels"] for uri, row in rows(out / "results").items())


def test_a_new_class_retrains_just_those_that_would_tag_its_examples(animals, tmp_path):
    animals(FIRST)
    before, out = files(tmp_path / "out"), tmp_path / "out"
    assert lynxes_tagged_cat(out) > 20
    forecast = animals(FIRST | {"lynx": 30}, dry_run=True).train
    assert (forecast.would_train, forecast.may_train) == (["lynx"], ["cat", "crab", "dog"])
    assert animals(FIRST | {"lynx": 30}).train.trained == ["cat", "lynx"]
    assert [name for name in before if files(out)[name] == before[name]] == ["crab", "dog"]
    animals(FIRST | {"lynx": 30}, out=tmp_path / "fresh")
    assert lynxes_tagged_cat(out) <= lynxes_tagged_cat(tmp_path / "fresh") + 1


@pytest.mark.parametrize("freeze", ["all", "cat,dog"])
def test_a_frozen_class_is_trained_once_it_is_no_longer_frozen(animals, tmp_path, freeze):
    animals(FIRST)
    before = files(tmp_path / "out")
    done = animals(FIRST | {"lynx": 30, "dog": 31}, freeze=freeze).train
    assert (done.trained, done.refresh_advised) == (["lynx"], True)
    assert before.items() <= files(tmp_path / "out").items()
    with pytest.raises(UsageError, match="none can be frozen"):
        animals(FIRST | {"lynx": 30}, freeze=freeze, seed=1)
    with pytest.raises(FuzzydistError, match=r"no class 'cta' to freeze\. Did you mean 'cat'"):
        animals(FIRST | {"lynx": 30}, freeze="cta")
    assert animals(FIRST | {"lynx": 30, "dog": 31}).train.trained == ["cat", "dog"]


def test_a_model_that_has_outgrown_its_first_examples_is_trained_afresh(animals, tmp_path):
    animals(dict.fromkeys(FIRST, 5))
    grown = {"cat": 30, "dog": 5, "crab": 5}
    assert animals(grown).train.model == animals(grown, out=tmp_path / "fresh").train.model


def test_a_renamed_folder_is_one_class_with_its_threshold_and_corrections(small):
    small.run(labels=small.file("fix.csv", "photos/blue/20.png,red"), threshold={"red": 0.6})
    before = files(small.out)
    (small.examples / "red").rename(small.examples / "crimson")
    with pytest.raises(FuzzydistError, match=r"would lose red, .* --rename red=crimson"):
        small.run()
    assert small.run(rename="red=crimson", dry_run=True).train.would_train == []
    for more in ({"rename": {"red": "crimson"}}, {"rename": "red=crimson", "labels": small.folder / "fix.csv"}, {}):
        done = small.run(**more)
        assert (done.train.trained, done.classify.drift, done.train.classes["crimson"]["threshold"]) == ([], [], 0.6)
    assert files(small.out) == {"blue": before["blue"], "crimson": before["red"], "green": before["green"]}
    assert (small.examples_of()["crimson"], small.decided()) == (6, {"blue/20.png": ["crimson"]})
    assert not any("red" in run.classes for run in fuzzydist.status(small.out).runs)
    assert fuzzydist.evaluate(small.out / "results").classes["crimson"]["images"] == 4
    small.run(rename="crimson=red")
    assert files(small.out) == before


def test_a_rename_keeps_an_audit_and_its_promise(animals, tmp_path):
    animals(FIRST)
    results, sheet = tmp_path / "out/results", tmp_path / "audit.csv"
    fuzzydist.audit(results, sheet)
    drawn = csv.DictReader(sheet.read_text().splitlines())
    put(
        sheet,
        "path,class,correct\n"
        + "".join(f"{row['path']},{row['class']},{kind_of(row['path']) == row['class']}\n" for row in drawn),
    )
    animals(FIRST, audit=sheet, precision=0.8)
    figures = fuzzydist.evaluate(results, audit=sheet).classes["dog"]
    done = animals(FIRST, audit=sheet, precision=0.8, rename="dog=hound")
    assert done.train.classes["hound"]["promised_precision"] == 0.8
    assert fuzzydist.evaluate(results, audit=sheet).classes["hound"] == figures


def test_a_rename_merges_into_a_class_that_exists(small):
    small.run(labels=small.file("fix.csv", "photos/red/20.png,green"), threshold={"green": 0.6})
    done = small.run(rename="green=blue")
    assert (small.examples_of(), done.train.classes["blue"]["threshold"]) == ({"blue": 11, "red": 5}, 0.6)
    assert (small.decided(), small.run().train.trained) == ({"red/20.png": ["blue"]}, [])


@pytest.mark.parametrize("is_merged_first", [False, True])
def test_a_no_denies_a_merged_class_only_if_it_denies_both(small, is_merged_first):
    answers = {
        "photos/blue/20.png": ["green,no"],
        "photos/blue/21.png": ["blue,yes", "green,no"],
        "photos/blue/22.png": ["green,yes", "blue,no"],
        "photos/blue/23.png": ["green,no", "blue,no"],
        "examples/blue/0.png": ["green,no"],
        "examples/green/0.png": ["green,no"],
    }
    lines = (f"{path},{answer}" for path, each in answers.items() for answer in each)
    steps = [{"labels": small.file("a.csv", *lines, header="path,class,correct")}, {"rename": "green=blue"}]
    for step in steps[::-1] if is_merged_first else steps:
        small.run(**step)
    is_blue = {path: "blue" in labels for path, labels in small.decided().items()}
    assert is_blue == {"blue/21.png": True, "blue/22.png": True, "blue/23.png": False}
    assert small.examples_of()["blue"] == 5 + 4 + 2
    assert small.run().train.trained == []
    fuzzydist.labels(small.out, withdraw_file=small.folder / "a.csv")
    small.run()
    assert (small.examples_of()["blue"], small.decided()) == (10, {})


def test_a_no_outlasts_a_rename(small):
    small.run(labels=small.file("a.csv", "photos/blue/20.png,blue,no", header="path,class,correct"))
    (small.examples / "blue").rename(small.examples / "navy")
    small.run(rename="blue=navy")
    assert "navy" not in small.decided()["blue/20.png"]


def test_files_may_go_on_using_the_old_names(small):
    results, sheet = small.out / "results", small.folder / "audit.csv"
    fuzzydist.audit(results, sheet)
    drawn = csv.DictReader(sheet.read_text().splitlines())
    lines = [f"{row['path']},{row['class']},{'/' + row['class'] + '/' in row['path']}" for row in drawn]
    small.file(sheet.name, *lines, header="path,class,correct")
    ranks = small.file("ranks.csv", "warm,3,2,1", header="attribute,red,green,blue")
    votes = small.file("votes.csv", "photos/red/20.png,red", "photos/blue/20.png,blue")
    small.run(attributes=ranks)
    figures = fuzzydist.evaluate(results, votes=votes).votes
    assert small.run(attributes=ranks, rename="red=crimson").train.trained == []
    assert fuzzydist.evaluate(results, votes=votes).votes == pytest.approx(figures)
    small.run(rename="green=blue", audit=sheet, precision=0.8)
    answers = read_answers(str(sheet), fuzzydist.labels(small.out).renamed)["blue"]
    assert answers == {uri: "/red/" not in uri for uri in rows(results)}


def test_an_emptied_folder_does_not_count_against_the_class_that_it_became(small):
    for number in range(4):
        os.renames(small.examples / f"red/{number}.png", small.examples / f"crimson/renamed-{number}.png")
    os.remove(small.examples / "red/4.png")
    assert small.run(rename="red=crimson", dry_run=True).train.would_drop == []
    assert "crimson" in small.run(rename="red=crimson").train.classes


def test_a_rename_neither_loses_a_class_nor_brings_one_back(small):
    small.run(drop="blue")
    assert list(small.run(rename="blue=navy").train.classes) == ["green", "red"]
    for new, message in {"navy": "has been dropped", "blue": "stands for 'navy'"}.items():
        with pytest.raises(FuzzydistError, match=message):
            small.run(rename={"red": new})
    assert list(small.run(restore="navy").train.classes) == ["green", "navy", "red"]


def test_a_freeze_does_not_hide_that_a_folder_has_vanished(small):
    small.run(labels=small.file("fix.csv", "photos/blue/20.png,blue"))
    shutil.rmtree(small.examples / "blue")
    small.run(freeze="all")
    with pytest.raises(FuzzydistError, match="would lose blue"):
        small.run()


def test_a_damaged_class_cannot_be_frozen(small):
    os.remove(small.out / "model" / files(small.out)["red"])
    with pytest.raises(UsageError, match="red has to be trained again"):
        small.run(freeze="all")


def test_a_refused_run_drops_nothing(small):
    fuzzydist.index(small.photos, small.folder / "other", descriptor="orb", size=48)
    with pytest.raises(FuzzydistError, match="another --background"):
        small.run(drop="blue", background=small.folder / "other")
    assert "blue" in small.run().train.classes


@pytest.mark.parametrize(
    ("rename", "message"),
    [("rde=pink", "Did you mean 'red'"), ("red", "takes OLD=NEW"), (["red=blue", "blue=red"], "on both sides")],
)
def test_a_rename_that_makes_no_sense_changes_nothing(small, rename, message):
    with pytest.raises(FuzzydistError, match=message):
        small.run(rename=rename)
    assert fuzzydist.labels(small.out).renamed == {}


def test_a_class_stays_dropped_until_it_is_restored(small):
    assert small.run(drop="green").train.dropped == ["green"]
    for more in ({}, {"refresh": True}):
        assert list(small.run(**more).train.classes) == ["blue", "red"]
    assert "green" in small.run(restore="green").train.trained


def test_a_large_class_folder_that_is_deleted_is_not_trained_on(small):
    collection(small.examples, 12, ["green"], first=40)
    small.run()
    shutil.rmtree(small.examples / "green")
    with pytest.raises(FuzzydistError, match="would lose green"):
        small.run()
    assert small.run(drop="green").train.dropped == ["green"]
    with pytest.raises(FuzzydistError, match="no examples to be restored from"):
        small.run(restore="green", max_gone="100%")
