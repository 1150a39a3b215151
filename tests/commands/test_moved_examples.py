"""What a model learns from after examples, corrected images and its own folder have moved."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import fuzzydist
from fuzzydist import FuzzydistError
from fuzzydist.models.model import Model
from fuzzydist.report.provenance import Provenance
from fuzzydist.tables.table import Table
from fuzzydist.training import kept_images
from fuzzydist.training.plan import TrainingPlan
from tests.support.collections import CHEAP, collection, picture, put, remove, rows
from tests.support.review import report

CORRECTIONS = "path,label\nphotos/red/20.png,blue\nphotos/green/20.png,\n"


def run(folder, **more):
    job = {"train": folder / "examples", "input": folder / "photos", "out": folder / "out"}
    return fuzzydist.run(**job | {"labels": folder / "fix.csv"} | more, **CHEAP)


@pytest.fixture(scope="module")
def original(in_process, tmp_path_factory):
    """A trained job, with a copy of its files to restore it from."""
    folder = tmp_path_factory.mktemp("original").resolve() / "job"
    collection(folder / "examples", 5)
    collection(folder / "photos", 4, first=20)
    put(folder / "fix.csv", CORRECTIONS)
    model = run(folder).train.model
    return folder, shutil.copytree(folder, folder.with_name("backup")), model


@pytest.fixture
def folder(original):
    folder, backup, _ = original
    shutil.rmtree(folder, ignore_errors=True)
    return shutil.copytree(backup, folder)


def examples(summary):
    return {name: figures["examples"] for name, figures in summary.train.classes.items()}


def test_refiled_examples_count_only_for_their_new_class(folder):
    (folder / "examples/red/0.png").rename(folder / "examples/green/was-red.png")
    assert run(folder, dry_run=True).train.would_train == ["green", "red"]
    done = run(folder)
    assert (done.train.trained, examples(done)) == (["green", "red"], {"blue": 6, "green": 6, "red": 4})
    assert run(folder, prune=True).train.model == done.train.model


def test_a_renamed_or_deleted_class_folder_stops_the_training(folder):
    (folder / "examples/red").rename(folder / "examples/crimson")
    shutil.rmtree(folder / "examples/green")
    for dry_run in (True, False):
        with pytest.raises(FuzzydistError, match="add --drop green,red"):
            run(folder, dry_run=dry_run)
    assert run(folder, drop="green,red", dry_run=True).train.would_train == ["crimson"]


def test_corrections_follow_their_images_through_a_move_and_a_prune(folder, original, caplog):
    photos = (folder / "photos").rename(folder / "photos2")
    moved = {"input": photos, "train": (folder / "examples").rename(folder / "examples2")}
    assert run(folder, **moved).train.model == original[2]
    assert run(folder, **moved, prune=True).train.model == original[2]
    remove(photos / "red/20.png")
    remove(photos / "green/20.png")
    assert run(folder, **moved, prune=True, dry_run=True).train.would_train == []
    assert run(folder, **moved, prune=True).train.model == original[2]
    assert "match no image" not in caplog.text
    assert report(folder / "out")[1]["checked"] == 17

    assert run(folder, **moved, refresh=True).train.examples == 17
    put(folder / "fix.csv", CORRECTIONS.replace("photos/red/20.png,blue\n", ""))
    assert run(folder, **moved, dry_run=True).train.would_train == ["blue"]


def test_a_label_file_that_is_new_to_the_model_may_name_old_paths(folder):
    photos = (folder / "photos").rename(folder / "photos2")
    run(folder, input=photos, prune=True)
    # As a download from the report does, it repeats the earlier rows, and corrects one of those images again.
    later = put(folder / "later.csv", f"{CORRECTIONS}photos/red/21.png,green\nphotos2/red/20.png,red\n")
    indexes = [str(folder / "out" / name) for name in ("train-index", "index")]
    plan = TrainingPlan(indexes, str(folder / "out/model"), {"labels": later})
    found = rows(folder / "out/index")
    stated = [plan.statements[found[f"{photos}/red/{n}.png"]["digest"]]["labels"] for n in (20, 21)]
    assert stated == [["red"], ["green"]]


def test_a_label_file_moves_with_the_whole_job(folder, original, tmp_path, caplog):
    moved = Path(shutil.move(folder, tmp_path / "moved"))
    remove(moved / "photos/red/20.png")
    retired = [folder / "photos", folder / "examples"]
    assert run(moved, retire=retired).train.model == original[2]
    assert "match no image" not in caplog.text
    again = Path(shutil.move(moved, tmp_path / "again"))
    assert Model.open(again / "out/model").label_files == [str(again / "fix.csv")]
    put(again / "fix.csv", CORRECTIONS.replace("photos/red/20.png,blue\n", ""))
    assert run(again, dry_run=True).train.would_train == ["blue"]
    assert f"{again}/fix.csv no longer names 1 images" in caplog.text


def test_a_training_set_that_a_file_labels_is_not_copied(folder, monkeypatch):
    named = "".join(f"examples/red/{n}.png,red\nphotos/blue/2{n}.png,blue\n" for n in range(3))
    indexes = [str(folder / "out" / name) for name in ("train-index", "index")]
    labels = [folder / "fix.csv", put(folder / "set.csv", f"path,label\n{named}")]
    plan = TrainingPlan(indexes, str(folder / "out/model"), {"labels": labels})
    assert {Path(each.statement.path).parent.name for each in kept_images._to_keep(plan)} == {"blue"}
    monkeypatch.setattr(kept_images, "MOST_PER_LABEL_FILE", 2)
    assert kept_images._to_keep(plan) == []


@pytest.mark.parametrize("how", ["moved", "copied", "moved, of format 1"])
def test_an_output_folder_keeps_working_elsewhere(folder, original, tmp_path, how, caplog):
    if how.endswith("1"):
        for file, key in (("model/model.json", "written_to"), ("results/_fuzzydist/origin.json", "results")):
            content = json.loads((folder / "out" / file).read_text())
            del content[key]
            put(folder / "out" / file, json.dumps(content))
    out = Path((shutil.copytree if how == "copied" else shutil.move)(folder / "out", tmp_path.resolve() / "tags"))
    summary, data = report(out)
    assert data["commands"] == {
        "before": [],
        "train": f"fuzzydist train {out}/train-index {out}/index {out}/model",
        "after": [f"fuzzydist classify {out}/model {out}/index {out}/results"],
    }
    assert summary.notes == []
    assert fuzzydist.status(out / "model").background["index"] == str(out / "index")
    fuzzydist.explain(out / "model", folder / "photos/red/21.png", tmp_path / "why.png")
    assert "out of reach" not in caplog.text
    done = run(folder, out=out, background=True)
    assert (done.train.model, done.train.trained, done.classify.processed) == (original[2], [], 0)


def test_an_audit_follows_its_images(folder):
    results, file = folder / "out/results", folder / "audit.csv"
    fuzzydist.audit(results, file)
    drawn = list(csv.DictReader(file.read_text().splitlines()))
    answers = (f"{row['path']},{row['class']},{Path(row['path']).parent.name == row['class']}\n" for row in drawn)
    put(file, "path,class,correct\n" + "".join(answers))
    before = fuzzydist.evaluate(results, audit=file).classes
    run(folder, input=(folder / "photos").rename(folder / "photos2"), prune=True)
    assert fuzzydist.evaluate(results, audit=file).classes == before
    again = fuzzydist.audit(results, file)
    assert again.rows == again.answered == len(drawn)
    assert fuzzydist.evaluate(results, audit=file).classes == before


def test_examples_of_a_source_that_the_job_no_longer_names_are_not_used_silently(folder, caplog):
    shutil.rmtree(folder / "examples")
    others = collection(folder / "others", 5, first=40)
    assert examples(run(folder, train=others))["red"] == 10
    assert f"still count as examples. To forget them, add --retire {folder}/examples." in caplog.text
    assert examples(run(folder, train=others, retire=folder / "examples"))["red"] == 5


@pytest.mark.parametrize("prune", [False, True])
def test_a_correction_stays_with_its_image_when_another_takes_its_path(folder, original, prune):
    (folder / "photos/red/20.png").rename(folder / "photos/red/kept.png")
    put(folder / "photos/red/20.png", picture("red", 99))
    assert [run(folder, prune=prune).train.model for _ in range(2)] == [original[2]] * 2
    put(folder / "fix.csv", CORRECTIONS.replace("blue", "green"))  # a new label is the new image's
    assert examples(run(folder)) == {"blue": 5, "green": 6, "red": 5}


def test_examples_that_a_file_labels_count_only_while_they_are_there(folder):
    named = [f"{path},{path.parent.name}" for path in (folder / "examples").glob("*/*.png")]
    job = {"labels": put(folder / "set.csv", "\n".join(["path,label", *named])), "out": folder / "other"}
    run(folder, **job)
    remove(f"{folder}/examples/red/0.png")
    assert examples(run(folder, **job))["red"] == 4


def test_true_labels_may_name_old_paths(folder):
    named = [f"{path},{path.parent.name}" for path in (folder / "photos").glob("*/*.png")]
    truth, results = put(folder / "truth.csv", "\n".join(["path,label", *named])), folder / "out/results"
    before = fuzzydist.evaluate(results, labels=truth)
    run(folder, input=(folder / "photos").rename(folder / "moved"), prune=True)
    assert fuzzydist.evaluate(results, labels=truth).confusion == before.confusion
    assert fuzzydist.report(results, folder / "page.html", labels=truth).rows == 12


def test_results_that_are_copied_beside_another_model_keep_their_own(folder):
    shutil.copytree(folder / "out", folder / "other")
    copy = shutil.copytree(folder / "out/results", folder / "other/results-a")
    assert Provenance(Table.open(str(copy))).model.location == f"{folder}/out/model"
