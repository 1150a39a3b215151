"""Labels are given once, stay with their pictures, and decide those pictures' tags."""

import os
import shutil

import pytest

import fuzzydist
from fuzzydist import FuzzydistError
from fuzzydist.training import driver
from tests.support.collections import picture, put, remove, rows

MONDAY, TUESDAY, FRIDAY = (f"2026-01-0{day}T09:00:00.000Z" for day in (5, 6, 9))
ANSWERS = "path,class,correct"


def test_corrections_hold_without_their_file(small):
    file = small.download("d.csv", f"photos/red/20.png,blue,{MONDAY},", f"photos/green/20.png,,{MONDAY},")
    first = small.run(labels=file)
    os.remove(file)
    again = small.run()
    assert (again.train.model, again.train.trained, again.classify.processed) == (first.train.model, [], 0)
    assert small.decided() == {"red/20.png": ["blue"], "green/20.png": []}
    assert (small.row("red/20.png")["label"], small.row("green/20.png")["label"]) == ("blue", None)
    assert small.row("red/21.png")["tagged_by"] == "model"


@pytest.mark.parametrize("refresh", [False, True])
def test_an_empty_class_folder_is_refused_and_corrections_stay(small, refresh):
    small.run(labels=small.file("fix.csv", "photos/red/20.png,blue"))
    aside = shutil.move(small.examples / "blue", small.folder / "aside")
    (small.examples / "blue").mkdir()
    for dry_run in (True, False):
        with pytest.raises(FuzzydistError, match="would lose blue"):
            small.run(refresh=refresh, dry_run=dry_run)
    os.rename(aside, small.examples / "blue")
    small.run(refresh=refresh)
    assert (small.examples_of()["blue"], small.decided()) == (6, {"red/20.png": ["blue"]})


@pytest.mark.parametrize("named_again", [False, True])
def test_a_label_stays_with_its_picture_when_two_swap_names(small, named_again):
    file = small.file("fix.csv", "photos/red/20.png,blue", "photos/red/21.png,green")
    model = small.run(labels=file).train.model
    put(small.photos / "red/20.png", picture("red", 21))
    put(small.photos / "red/21.png", picture("red", 20))
    assert small.run(labels=file if named_again else None).train.model == model
    assert small.decided() == {"red/20.png": ["green"], "red/21.png": ["blue"]}


def test_a_download_finds_its_picture_by_its_digest(small):
    digest = small.row("red/20.png")["digest"]
    file = small.file("d.csv", f"photos/red/21.png,blue,{MONDAY},{digest}", header="path,label,corrected_at,digest")
    small.run(labels=file)
    assert small.decided() == {"red/20.png": ["blue"]}


def test_an_unlikely_label_gives_the_same_model_and_tag_whenever_it_is_given(small):
    file = small.file("fix.csv", "photos/red/20.png,blue")
    small.run(labels=file)
    second = small.row("red/20.png")
    refreshed = small.run(refresh=True).train.model
    shutil.rmtree(small.out)
    assert small.run(labels=file).train.model == refreshed
    assert (small.row("red/20.png")["labels"], second["labels"]) == (["blue"], ["blue"])


def test_the_scores_stay_the_models_and_evaluate_does_not_credit_it(small):
    before, truth = small.row("red/20.png"), small.file("fix.csv", "photos/red/20.png,blue")
    assert "blue" not in before["labels"]
    assert small.run(labels=truth, freeze="all").train.trained == []
    after = small.row("red/20.png")
    assert (after["scores"], after["model_labels"], after["labels"]) == (before["scores"], before["labels"], ["blue"])
    assert fuzzydist.evaluate(small.out / "results", labels=truth).top1 == 0
    why = fuzzydist.explain(small.out / "model", small.photos / "red/20.png")
    assert (why.labels, why.tagged_by) == (["blue"], "person")
    lines = [f"{uri},blue,{'yes' if '/blue/' in uri else 'no'}" for uri in rows(small.out / "results")]
    audited = fuzzydist.evaluate(small.out / "results", audit=small.file("a.csv", *lines, header=ANSWERS))
    own = (
        row["labels"] if row["model_labels"] is None else row["model_labels"]
        for row in rows(small.out / "results").values()
    )
    assert audited.classes["blue"]["tags"] == sum("blue" in labels for labels in own)


def test_results_without_an_index_follow_the_labels_too(small):
    small.run(labels=small.file("fix.csv", "photos/red/20.png,blue"))
    fuzzydist.classify(small.out / "model", small.photos, small.folder / "direct")
    assert rows(small.folder / "direct")[f"{small.photos}/red/20.png"]["labels"] == ["blue"]


@pytest.mark.parametrize("how", ["download", "command"])
def test_after_a_withdrawal_the_original_label_counts_again(small, how):
    original = small.file("set.csv", "photos/red/20.png,green")
    small.run(labels=[original, small.download("d1.csv", f"photos/red/20.png,blue,{MONDAY},")])
    assert small.decided() == {"red/20.png": ["blue"]}
    if how == "command":
        assert fuzzydist.labels(small.out, withdraw=small.photos / "red/20.png").withdrawn == 1
    withdrawal = small.download("d2.csv", f"photos/red/20.png,,{TUESDAY},yes") if how == "download" else None
    for _ in range(2):
        small.run(labels=withdrawal)
        assert (small.decided(), small.examples_of()) == ({"red/20.png": ["green"]}, {"blue": 5, "green": 6, "red": 5})


def test_an_old_download_undoes_nothing(small, caplog):
    small.run(labels=small.file("set.csv", "photos/red/21.png,red"))
    small.run(labels=small.download("d.csv", f"photos/red/20.png,blue,{FRIDAY},", f"photos/red/21.png,blue,{FRIDAY},"))
    small.run(labels=small.download("d.csv", f"photos/red/20.png,green,{MONDAY},", "photos/red/21.png,red,,"))
    assert small.decided() == {"red/20.png": ["blue"], "red/21.png": ["blue"]}
    assert "2 labels in" in caplog.text and "change nothing" in caplog.text


def test_a_file_may_be_edited_and_given_again(small):
    small.run(labels=small.file("fix.csv", "photos/red/20.png,blue", "photos/red/21.png,blue"))
    small.run(labels=small.download("d.csv", f"photos/red/23.png,blue,{MONDAY},"))
    small.run(labels=small.file("fix.csv", "photos/red/20.png,green", "photos/red/22.png,"))
    small.run(labels=small.download("d.csv", f"photos/red/23.png,green,{MONDAY},"))
    assert small.decided() == {"red/20.png": ["green"], "red/22.png": [], "red/23.png": ["green"]}


def test_an_answer_says_nothing_of_the_other_classes(small):
    before = {name: small.row(name)["labels"] for name in ("green/20.png", "red/20.png")}
    file = small.file(
        "a.csv", "photos/green/20.png,red,no", "photos/red/20.png,blue,Y", "photos/red/21.png,red,", header=ANSWERS
    )
    done = small.run(labels=file)
    assert (done.train.trained, small.examples_of()) == (["blue", "red"], {"blue": 6, "green": 5, "red": 5})
    decided = small.decided()
    assert decided.keys() == before.keys() and "red" not in decided["green/20.png"] and "blue" in decided["red/20.png"]
    assert ("green" in decided["green/20.png"]) == ("green" in before["green/20.png"])


def test_an_answer_that_a_later_audit_repeats_undoes_no_correction(small):
    small.run(labels=small.file("audit-1.csv", line := "photos/red/20.png,blue,yes", header=ANSWERS))
    small.run(labels=small.download("d.csv", f"photos/red/20.png,red,{MONDAY},"))
    small.run(labels=small.file("audit-2.csv", line, header=ANSWERS))
    assert small.decided() == {"red/20.png": ["red"]}


def test_a_person_may_change_their_mind_twice(small):
    for number, answer in enumerate(["yes", "no", "yes"]):
        small.run(labels=small.file(f"{number}.csv", f"photos/red/20.png,blue,{answer}", header=ANSWERS))
        assert ("blue" in small.decided()["red/20.png"]) == (answer == "yes")


def test_a_withdrawal_brings_back_what_was_overruled(small):
    small.run(labels=small.download("d1.csv", f"photos/red/20.png,blue,{MONDAY},"))
    small.run(labels=(withdrawal := small.download("d2.csv", f"photos/red/20.png,,{TUESDAY},yes")))
    assert fuzzydist.labels(small.out, withdraw_file=withdrawal).withdrawn == 1
    small.run(labels=small.file("bad.csv", "photos/red/20.png,green"))
    fuzzydist.labels(small.out, withdraw=small.photos / "red/20.png")
    small.run()
    assert small.decided() == {"red/20.png": ["blue"]}


def test_the_export_says_what_the_log_says(small):
    small.run(labels=small.file("f.csv", "photos/red/20.png,blue"))
    small.run(labels=small.file("a.csv", "photos/red/20.png,blue,no", "photos/red/20.png,red,yes", header=ANSWERS))
    fuzzydist.labels(small.out, small.folder / "all.csv")
    shutil.rmtree(small.out)
    small.run(labels=small.folder / "all.csv")
    assert small.decided() == {"red/20.png": ["red"]}


def test_an_example_that_is_edited_takes_its_row_with_it(small, caplog):
    shutil.rmtree(small.out)
    file = small.file("set.csv", *(f"examples/{name}/{n}.png,{name}" for name in ("red", "blue") for n in range(5)))
    small.run(labels=file, source_labels=False)
    fuzzydist.labels(small.out, withdraw=small.examples / "red/0.png")
    for number in range(3):
        put(small.examples / f"red/{number}.png", picture("red", 50 + number))
    small.run()
    assert small.examples_of()["red"] == 2 and "2 examples, such as" in caplog.text
    small.run(labels=file)
    assert small.examples_of()["red"] == 4 and "no longer names" not in caplog.text
    assert small.run(labels=file).train.trained == []


def test_a_photo_that_takes_the_path_of_a_labelled_one_is_not_labelled(small, caplog):
    small.run(labels=(file := small.file("fix.csv", "photos/red/20.png,blue")))
    put(small.photos / "red/20.png", picture("red", 77))
    small.run(labels=file)
    assert (small.decided(), small.examples_of()["blue"]) == ({}, 6) and "other pictures now" in caplog.text
    assert fuzzydist.labels(small.out, withdraw=small.photos / "red/20.png").withdrawn == 1


def test_labels_that_an_interrupted_run_has_logged_are_learnt(small):
    small.run_until(driver, "_fit", labels=small.file("fix.csv", "photos/red/20.png,blue"))
    small.run()
    assert small.examples_of()["blue"] == 6


def test_a_refused_file_leaves_nothing_in_the_log(small):
    with pytest.raises(FuzzydistError, match="differ only in letter case"):
        small.run(labels=small.file("fix.csv", "photos/red/20.png,Blue"))
    assert small.run().train.trained == []


def test_labels_are_listed_exported_and_withdrawn_by_file(small):
    first = small.file("first.csv", "photos/red/20.png,'=odd", "photos/red/21.png,")
    small.run(labels=[first, small.file("second.csv", "photos/blue/20.png,red,no", header=ANSWERS)])
    (small.photos / "red/20.png").rename(small.photos / "red/moved.png")
    small.run()
    decided, listed = small.decided(), fuzzydist.labels(small.out, small.folder / "all.csv")
    assert (listed.images, listed.by) == (3, {"file": 2, "person": 1})
    assert [row["path"] for row in fuzzydist.labels(small.out, class_="=odd").labels] == [
        f"{small.photos}/red/moved.png"
    ]
    assert "(none of these)" in str(fuzzydist.labels(small.out / "model"))
    assert fuzzydist.labels(small.out, withdraw_file=first).withdrawn == 2
    assert small.run(labels=first).train.dropped == ["=odd"]
    assert small.decided().keys() == {"blue/20.png"}
    with pytest.raises(FuzzydistError, match="has no label in the log"):
        fuzzydist.labels(small.out, withdraw=small.photos / "red/21.png")
    shutil.rmtree(small.out)
    small.run(labels=small.folder / "all.csv")
    assert {name: set(tags) & {"=odd", "red"} for name, tags in small.decided().items()} == {
        name: set(tags) & {"=odd", "red"} for name, tags in decided.items()
    }


def test_a_damaged_log_is_never_passed_over(small):
    for number in range(2):
        small.run(labels=small.file(f"{number}.csv", f"photos/red/2{number}.png,blue"))
    put(first := small.out / "model/label-log/00000000.parquet", "junk")
    with pytest.raises(FuzzydistError, match="is damaged"):
        small.run(refresh=True)
    remove(first)
    with pytest.raises(FuzzydistError, match="lacks its file"):
        small.run(refresh=True)


def test_a_job_that_began_with_named_groups_tags_new_photos(small):
    job = {"input": small.photos, "out": small.folder / "fresh", "descriptor": "orb", "size": 32}
    fuzzydist.run(**job)
    named = (f"photos/{name}/2{n}.png,is {name},{MONDAY}," for name in ("red", "green") for n in range(4))
    fuzzydist.run(**job, labels=small.download("d.csv", *named))
    new = put(small.photos / "new.png", picture("red", 99))
    done = fuzzydist.run(**job)
    assert (done.train.trained, done.classify.processed) == ([], 1)
    assert rows(small.folder / "fresh/results")[new]["scores"].keys() == {"is red", "is green"}


def test_a_job_that_names_no_examples_goes_on_with_its_model(small):
    put(small.photos / "new.png", picture("red", 99))
    assert small.run(train=None).classify.processed == 1
    small.run(train=None, labels=small.file("fix.csv", "photos/new.png,blue"))
    assert small.examples_of() == {"blue": 6, "green": 5, "red": 5}
    fuzzydist.labels(small.out, withdraw=small.photos / "new.png")
    small.run(train=None)
    assert (small.examples_of()["blue"], small.decided()) == (5, {})
