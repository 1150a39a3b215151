"""The background, one class alone, and groups, through the commands and on generated vectors."""

import numpy as np
import polars
import pytest

import fuzzydist
from fuzzydist import FuzzydistError, UsageError
from fuzzydist.models.model import Model
from fuzzydist.tables.table import Table
from fuzzydist.training.background import MAX_IMAGES, draw_sample
from tests.release.recordings import add, jobs
from tests.support.collections import CHEAP, collection, picture, put, rows
from tests.support.commands import command
from tests.support.vectors import LOOK_ALIKES, kind_of, points, vector_file


@pytest.fixture
def job(in_process, tmp_path):
    examples = vector_file(tmp_path / "examples.csv", {"cat": 25, "dog": 25})
    photos = vector_file(tmp_path / "photos.csv", {"cat": 10, "dog": 10} | dict.fromkeys(LOOK_ALIKES, 60), first=100)
    return {"train": examples, "input": photos, "out": tmp_path / "out", "descriptor": "vectors"}


def wrong_labels(job, classes=("cat", "dog")):
    found = rows(job["out"] / "results")
    assert all(row["label"] == next(iter(row["labels"]), None) for row in found.values())
    return sum(row["label"] != (kind_of(uri) if kind_of(uri) in classes else None) for uri, row in found.items())


def test_the_background_is_drawn_frozen_drawn_again_and_turned_off(job):
    first = fuzzydist.run(**job).train
    assert first.background == 260
    assert wrong_labels(job) <= 10
    assert "260 background images" in str(first)
    assert fuzzydist.status(job["out"] / "model").background == {"index": str(job["out"] / "index"), "images": 260}

    vector_file(job["input"], {"cat": 15, "dog": 15} | dict.fromkeys(LOOK_ALIKES, 60), first=100)
    assert fuzzydist.run(**job, dry_run=True).train.would_train == []
    night = fuzzydist.run(**job)
    assert (night.train.model, night.train.trained, night.classify.processed) == (first.model, [], 10)
    assert fuzzydist.run(**job, refresh=True).train.background == 270

    assert fuzzydist.run(**job, background=False, dry_run=True).train.would_train == ["cat", "dog"]
    assert fuzzydist.run(**job, background=False).train.background == 0
    assert wrong_labels(job) > 30
    assert fuzzydist.run(**job, refresh=True).train.background == 0
    assert fuzzydist.run(**job, background=True).train.background == 270


def test_a_class_added_later_uses_the_stored_sample_and_changes_no_other(job, tmp_path):
    fuzzydist.run(**job)
    before = Model.open(job["out"] / "model")
    (job["out"] / "index").rename(tmp_path / "elsewhere")
    vector_file(job["train"], {"cat": 25, "dog": 25, "lynx": 25})
    fuzzydist.index(job["train"], job["out"] / "train-index")
    assert fuzzydist.train(job["out"] / "train-index", job["out"] / "model", freeze="all").trained == ["lynx"]
    after = Model.open(job["out"] / "model")
    assert (after.background, after.classes["cat"].file) == (before.background, before.classes["cat"].file)
    fuzzydist.classify(job["out"] / "model", tmp_path / "elsewhere", job["out"] / "results")
    assert wrong_labels(job, ("cat", "dog", "lynx")) <= 5


def test_train_takes_a_background_as_run_does(job, tmp_path):
    expected = fuzzydist.run(**job).train.model
    places, background = (job["out"] / "train-index", tmp_path / "model"), job["out"] / "index"
    assert fuzzydist.train(*places, background=background).model == expected
    assert fuzzydist.train(*places, background=background).trained == []
    assert fuzzydist.train(*places, background=False).background == 0
    flags = ["--background", background, "--no-background"]
    assert "turned off at once" in command("train", *places, *flags, status=2).stderr


def test_a_job_file_turns_the_background_off(job, tmp_path):
    file = put(tmp_path / "job.yaml", "background: no\n")
    assert fuzzydist.run(file, **job).train.background == 0


def test_one_class_is_enough_with_a_background_or_negatives(job, tmp_path):
    vector_file(job["train"], {"cat": 25})
    with pytest.raises(FuzzydistError, match="only one class, 'cat', and nothing to tell it from"):
        fuzzydist.run(**job, background=False)
    assert not job["out"].exists()
    assert fuzzydist.run(**job).train.classes["cat"]["least_recall"] > 0
    assert wrong_labels(job, ("cat",)) <= 3
    assert fuzzydist.report(job["out"] / "results", tmp_path / "report.html").close_calls == 0

    negatives = [f"photos.csv#{kind}-{100 + n}," for kind in LOOK_ALIKES for n in range(25)]
    labels = put(tmp_path / "negatives.csv", "\n".join(["path,label", *negatives]))
    assert fuzzydist.run(**job, labels=labels, background=False).train.examples == 125
    assert wrong_labels(job, ("cat",)) <= 6


def test_a_background_of_nothing_but_the_examples_is_empty(job):
    same = job | {"input": job["train"]}
    assert fuzzydist.run(**same).train.background == 0
    assert fuzzydist.run(**same).train.trained == []
    with pytest.raises(FuzzydistError, match="only one class"):
        fuzzydist.run(**same, classes="cat", drop="dog", labels=None, refresh=True, background=False)


def test_a_correction_of_a_background_image_holds(job, tmp_path):
    fuzzydist.run(**job)
    labels = put(tmp_path / "labels.csv", "path,label\nphotos.csv#lynx-100,cat\nphotos.csv#dog-100,\n")
    fuzzydist.run(**job, labels=labels)
    found = rows(job["out"] / "results")
    assert [found[f"{job['input']}#{name}"]["label"] for name in ("lynx-100", "dog-100")] == ["cat", None]


def test_in_a_collection_that_looks_otherwise_no_member_is_none_of_these_and_the_printed_ranges_hold(job):
    vector_file(job["input"], {"cat": 40, "dog": 40, "crab": 240}, first=100, shift=0.4)
    trained = fuzzydist.run(**job).train
    real = fuzzydist.evaluate(job["out"] / "results").classes
    for name, printed in trained.classes.items():
        assert real[name]["tag_or_unsure_recall"] >= 0.9
        assert 0 < printed["least_recall"] <= real[name]["tag_recall"]
        assert f"{printed['least_recall']:.2f} to 1" in str(trained)
        assert f"{printed['recall']:.3f}" not in str(trained)
    assert fuzzydist.run(**job, threshold={"cat": 0.9}).train.classes["cat"]["least_recall"] is None
    assert " to 1" not in str(fuzzydist.run(**job, background=False).train)


def test_an_answer_about_one_class_leaves_its_image_in_the_background_of_the_others(job, tmp_path):
    answers = put(tmp_path / "answers.csv", "path,class,correct\nphotos.csv#lynx-100,cat,no\n")
    assert fuzzydist.run(**job, labels=answers).train.background == 260
    cat, dog = Model.open(job["out"] / "model").scorer().classes
    assert [len(each["examples.digests"]) for each in (cat, dog)] == [51, 50]
    assert [len(each["background.checksums"]) for each in (cat, dog)] == [259, 260]


def test_an_outgrown_background_is_drawn_again_once(job):
    vector_file(job["input"], {"cat": 2, "fox": 3}, first=100)
    assert fuzzydist.run(**job).train.background == 5
    vector_file(job["input"], {"cat": 2, "fox": 200}, first=100)
    assert fuzzydist.run(**job, dry_run=True).train.would_train == ["cat", "dog"]
    assert fuzzydist.run(**job).train.background == 202
    assert fuzzydist.run(**job).train.trained == []


def test_the_sample_is_bounded_and_ignores_shards(in_process, tmp_path):
    for count in (400, 900, 1500):
        fuzzydist.index(vector_file(tmp_path / "all.csv", {"fox": count}), tmp_path / "index", descriptor="vectors")
    digests = sorted(row["digest"] for row in rows(tmp_path / "index").values())
    sample = draw_sample([Table(str(tmp_path / "index"))], digests[:7])
    assert [each.digest for each in sample] == digests[7 : 7 + MAX_IMAGES]


def test_bad_backgrounds_are_refused_before_any_model_is_written(job, tmp_path):
    examples = fuzzydist.index(job["train"], tmp_path / "index", descriptor="vectors").location
    pictures = fuzzydist.index(collection(tmp_path / "pictures", 1), tmp_path / "other", **CHEAP).location
    for choices, message in [
        ({"background": tmp_path / "nowhere"}, "nowhere is not an index"),
        ({"background": pictures}, "other was built with orb"),
        ({"background": True}, "no input to draw a background from"),
        ({"background": examples, "method": "fqrc", "paper": True}, "Neither paper learns from a background"),
    ]:
        with pytest.raises(FuzzydistError, match=message):
            fuzzydist.train(examples, tmp_path / "model", **choices)
    assert not (tmp_path / "model").exists()


def test_a_paper_model_gets_no_background_and_no_thresholds(job):
    labels = put(
        job["out"].parent / "groups.csv", "path,label,group\nexamples.csv#cat-0,cat,a\nexamples.csv#cat-1,cat,a\n"
    )
    assert fuzzydist.run(**job, method="fqrc", paper=True, labels=labels).train.background == 0
    assert fuzzydist.run(**job, labels=labels).train.trained == []
    with pytest.raises(UsageError, match="tags as its paper does"):
        fuzzydist.run(**job, labels=labels, threshold={"cat": 0.5})


def test_refresh_draws_from_the_index_that_the_user_named(job, tmp_path):
    other = fuzzydist.index(vector_file(tmp_path / "other.csv", {"fox": 30}), tmp_path / "other", descriptor="vectors")
    fuzzydist.run(**job, background=other.location)
    assert fuzzydist.run(**job, refresh=True).train.background == 30


@pytest.mark.parametrize("stored", jobs("vectors")[:1], ids=str)
def test_a_released_model_gets_its_background_from_refresh_alone(stored, in_process, s3):
    stored.upload(s3)
    add(s3, stored.keywords["train"], "grey", range(5))
    assert fuzzydist.run(**stored.keywords).train.background == 0
    assert fuzzydist.run(**stored.keywords, refresh=True).train.background > 0


def test_distinct_examples_are_counted_also_past_a_classes_sample(in_process, tmp_path):
    random = np.random.default_rng(0)
    lines = ["label,embedding"]
    for kind, count in (("cat", 5), ("dog", 110)):
        frames = np.repeat(points(kind, range(count)), 4, axis=0)
        lines += [f"{kind},{' '.join(map(str, each))}" for each in frames + 0.02 * random.normal(size=frames.shape)]
    index = fuzzydist.index(put(tmp_path / "bursts.csv", "\n".join(lines)), tmp_path / "index", descriptor="vectors")
    classes = fuzzydist.train(index.location, tmp_path / "model").classes
    assert [(each["examples"], each["distinct"]) for each in classes.values()] == [(20, 5), (440, 110)]


def test_groups_come_from_manifests_and_label_files(in_process, tmp_path, caplog):
    collection(tmp_path, 6, ["red", "green"])

    def manifest(name, group):
        lines = [f"{colour}/{n}.png,{colour},{group(colour, n)}" for colour in ("red", "green") for n in range(6)]
        return put(tmp_path / name, "\n".join(["path,label,Group", *lines]))

    def distinct(**more):
        summary = fuzzydist.train(tmp_path / "index", tmp_path / "model", **more)
        return summary.trained, [each["distinct"] for each in summary.classes.values()]

    fuzzydist.index(manifest("list.csv", lambda colour, n: ""), tmp_path / "index", **CHEAP)
    assert distinct() == (["green", "red"], [6, 6])
    source = manifest("list.csv", lambda colour, n: f"camera {n // 2}" if colour == "red" else "")
    changed = fuzzydist.index(source, tmp_path / "index")
    assert (changed.processed, changed.updated) == (0, 6)
    assert fuzzydist.index(source, tmp_path / "index").updated == 0
    assert polars.read_delta(str(tmp_path / "index"))["group"].n_unique() == 4
    assert distinct() == (["red"], [6, 3])
    assert distinct(labels=manifest("labels.csv", lambda colour, n: f"{colour} {n // 3}"))[1] == [2, 2]

    lines = [
        f"{put(tmp_path / f'new{n}.png', picture('red', 50 + n))},red,{group}"
        for n, group in enumerate(["red 0", "other"])
    ]
    fuzzydist.classify(
        tmp_path / "model", put(tmp_path / "test.csv", "\n".join(["path,label,group", *lines])), tmp_path / "results"
    )
    assert fuzzydist.evaluate(tmp_path / "results").copies_of_examples == 1
    assert "1 of the 2 test images are examples of the model" in caplog.text


def test_evaluate_warns_of_near_copies_and_of_nothing_else(job, caplog):
    fuzzydist.run(**job)
    assert fuzzydist.evaluate(job["out"] / "results").copies_of_examples == 0
    assert "too good" not in caplog.text
    with open(job["input"], "a") as file:
        file.writelines(
            f"\ncat-copy{n},cat,{' '.join(map(str, each + 0.01))}" for n, each in enumerate(points("cat", range(3)))
        )
    fuzzydist.run(**job)
    assert fuzzydist.evaluate(job["out"] / "results").copies_of_examples == 3
    assert "cat-copy" in caplog.text
