"""A worse model does not go live, and an earlier one can be made live again."""

import shlex
from pathlib import Path

import pytest

import fuzzydist
from fuzzydist import FuzzydistError
from fuzzydist.models.model import Model
from fuzzydist.training.trainer import Trainer
from tests.support.collections import put, remove
from tests.support.commands import command_line
from tests.support.nights import NightlyJob, ids_of

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def job(first_night):
    job = first_night.job()
    job.first = first_night.summary.train.model
    return job


def held_back(job, **more):
    with pytest.raises(FuzzydistError, match="The new model is worse") as failure:
        job.run(**more)
    return failure.value.summary


def live(job):
    return fuzzydist.status(job.model).id


def test_misfiled_examples_are_held_back_and_named_while_the_live_model_tags_the_night(place):
    job = NightlyJob(place)
    first = job.run().train.model
    moved = job.misfile()
    job.add_photos(["cat"], 5)
    done = held_back(job)
    assert set(done.train.worse) == {"cat", "dog"}
    for worse in done.train.worse.values():
        assert ids_of(worse.blamed) == set(moved)
        assert worse.new_f1 < worse.live_f1
    assert (done.train.model, done.classify.model, done.classify.processed) == (first, first, 5)
    assert {row["model"] for row in job.results().values()} == {first}
    status = fuzzydist.status(job.out)
    assert (status.runs[-1].outcome, status.runs[-1].held_back) == ("failed", done.train.held_back)
    assert [version["id"] for version in status.parts["model"].versions] == [first]
    assert "examples of cat -12, dog +12" in status.parts["model"].held_back["changes"]

    job.examples |= dict.fromkeys(moved, "cat")
    assert job.run().train.model == first
    assert fuzzydist.status(job.model).held_back is None
    assert fuzzydist.diff(job.model, f"{job.model}@{done.train.held_back}").changed


def test_every_night_fails_until_the_model_is_accepted_and_none_trains_again(job, monkeypatch):
    job.misfile()
    candidate = held_back(job).train.held_back
    monkeypatch.setattr(Trainer, "fit_class", None)
    assert held_back(job).train.held_back == candidate
    accepted = job.run(accept=True)
    assert (accepted.classify.model, set(accepted.train.worse)) == (candidate, {"cat", "dog"})
    assert fuzzydist.status(job.model).versions[-1]["by"] == "accept"
    assert job.run().train.model == candidate


def test_the_commands_exit_with_1_and_show_the_class_the_examples_and_a_diff_that_runs(job):
    job.misfile()
    flags = " ".join(f"--{key} {shlex.quote(value)}" for key, value in job.arguments().items())
    with command_line(job.folder) as run:
        for line in (f"fuzzydist run {flags}", "fuzzydist train out/train-index out/model"):
            printed = run(line, status=1)
            assert "cat is worse: F1" in printed
            assert "12 examples have a new label that looks wrong." in printed
            assert "examples.csv#cat-" in printed
        assert "examples of cat -12, dog +12" in run(printed.split("`")[-2])


def test_two_swapped_classes_are_held_back_although_each_is_as_tidy_as_before(job):
    job.examples = {name: {"cat": "dog", "dog": "cat"}.get(label, label) for name, label in job.examples.items()}
    assert {name: worse.new_f1 for name, worse in held_back(job).train.worse.items()} == {"cat": 0, "dog": 0}


def test_junk_among_new_examples_is_held_back(job):
    junk = [f"wolf-{n}" for n in range(14)]
    job.examples |= dict.fromkeys([*junk, "crab-50", "crab-51"], "crab")
    blamed = ids_of(held_back(job).train.worse["crab"].blamed)
    assert (blamed <= set(junk), len(blamed) >= 12) == (True, True)


def test_a_frozen_night_does_not_make_misfiled_examples_the_truth(job):
    job.misfile()
    job.run(freeze="all")
    assert set(held_back(job).train.worse) == {"cat", "dog"}


def test_new_examples_in_the_wrong_folder_are_held_back(job):
    job.examples |= {f"cat-{n}": "dog" for n in range(100, 112)}
    assert len(held_back(job).train.worse["dog"].blamed) >= 10


def test_a_list_may_clean_a_class_of_junk_but_not_empty_it(job):
    def nothing(names):
        return put(f"{job.folder}/list.csv", "\n".join(["path,label", *(f"examples.csv#{name}," for name in names)]))

    junk = [f"wolf-{n}" for n in range(12)]
    job.examples |= dict.fromkeys(junk, "crab")
    job.run(accept=True)
    assert job.run(labels=nothing(junk)).train.worse == {}
    assert list(held_back(job, labels=nothing([*junk, *(f"cat-{n}" for n in range(21))])).train.worse) == ["cat"]


def test_a_class_may_be_split(job):
    job.examples |= {f"cat-{n}": "kitten" for n in range(20)} | {f"cat-{n}": "kitten" for n in range(100, 130)}
    assert "kitten" in job.run().train.classes


@pytest.mark.parametrize(
    ("examples", "options"),
    [
        ({f"cat-{n}": "cat" for n in range(100, 140)}, {}),
        ({f"lynx-{n}": "lynx" for n in range(24)}, {}),
        ({"cat-0": "dog"}, {}),  # one slip is no reason to stop a night
        ({"cat-100": "cat"}, {"rename": "cat=feline"}),
        ({}, {"rename": "cat=dog"}),
        ({}, {"refresh": True, "seed": 1}),
    ],
)
def test_a_good_change_goes_live(job, examples, options):
    job.examples |= examples
    done = job.run(**options).train
    assert (done.worse, live(job)) == ({}, done.model)
    assert done.model != job.first


def test_putting_misfiled_examples_back_goes_live(job):
    moved = job.misfile()
    job.run(accept=True)
    job.examples |= dict.fromkeys(moved, "cat")
    assert job.run().train.worse == {}
    assert job.right_tags() > 0.9


def test_a_person_s_answers_are_believed(job):
    job.add_photos(["wolf"], 14)
    wolves = [name for name in job.photos if name.startswith("wolf")]
    answers = put(
        f"{job.folder}/answers.csv", "\n".join(["path,class,correct", *(f"photos.csv#{w},crab,yes" for w in wolves)])
    )
    assert job.run(labels=answers).train.classes["crab"]["examples"] == 24 + 14


def test_a_rollback_lasts_until_the_labels_change(place):
    job = NightlyJob(place)
    first = job.run().train.model
    moved = job.misfile()
    bad = job.run(accept=True).train.model
    back = fuzzydist.rollback(job.out)
    assert (back.model, back.replaced) == (first, bad)
    assert job.run(dry_run=True).train.would_train == []
    for _ in range(2):
        job.add_photos(["cat"], 1)
        night = job.run()
        assert (night.train.rolled_back, night.train.trained, night.classify.model) == (True, [], first)
    assert {row["model"] for row in job.results().values()} == {first}
    assert [each.get("by") for each in fuzzydist.status(job.model).versions] == [None, "accept", "rollback"]

    job.examples["crab-100"] = "crab"
    assert held_back(job).train.model == first
    job.examples |= dict.fromkeys(moved, "cat")
    assert job.run().train.trained == ["crab"]
    assert not fuzzydist.status(job.model).rolled_back


def test_each_rollback_goes_further_back_and_any_version_can_be_named(job):
    job.examples |= {f"lynx-{n}": "lynx" for n in range(24)}
    second = job.run().train.model
    third = job.run(rename="cat=feline").train.model
    assert [fuzzydist.rollback(job.out).model for _ in range(2)] == [second, job.first]
    with pytest.raises(FuzzydistError, match="is the first version"):
        fuzzydist.rollback(job.out)
    assert list(job.run(rename="cat=feline").train.classes) == ["cat", "crab", "dog"]
    assert fuzzydist.rollback(job.model, third).model == job.run().classify.model == third


def test_a_rollback_outlasts_the_options_that_a_job_repeats_and_takes_new_thresholds(job):
    options = {"threshold": {"cat": 0.999}, "miss_rate": 0.1}
    job.run(**options, accept=True)
    fuzzydist.rollback(job.out)
    assert job.run(**options).train.model == job.first
    planned = job.run(threshold={"cat": 0.4}, dry_run=True).classify.rescored
    done = job.run(threshold={"cat": 0.4})
    assert (done.train.trained, done.train.classes["cat"]["threshold"]) == ([], 0.4)
    assert planned == done.classify.processed == len(job.photos)
    assert job.run(**options, accept=True).train.trained == ["cat", "crab", "dog"]


def test_a_rolled_back_threshold_stays_away_after_a_training_without_it(job):
    job.run(threshold={"cat": 0.999})
    job.examples["dog-100"] = "dog"
    job.run()
    fuzzydist.rollback(job.out, job.first)
    assert job.run(threshold={"cat": 0.999}).train.model == job.first


def test_a_model_from_before_a_renaming_takes_a_threshold_by_either_name(job):
    second = job.run(rename="cat=feline").train.model
    fuzzydist.rollback(job.out)
    for name, score in (("cat", 0.6), ("feline", 0.7)):
        assert job.run(threshold={name: score}).train.classes["cat"]["threshold"] == score
    with pytest.raises(FuzzydistError, match="no class 'bird'"):
        job.run(threshold={"bird": 0.5})
    assert not fuzzydist.status(f"{job.model}@{job.first}").rolled_back
    assert fuzzydist.status(f"{job.model}@{second}").id == second


def test_naming_the_live_model_ends_the_failing_nights(job):
    job.misfile()
    candidate = held_back(job).train.held_back
    with pytest.raises(FuzzydistError, match="has never been live"):
        fuzzydist.rollback(job.out, candidate)
    fuzzydist.rollback(job.out, job.first)
    assert job.run().train.model == job.first


def test_a_rollback_that_cannot_work_changes_nothing(job):
    before = set(Path(job.model, "classes").iterdir())
    job.examples["cat-100"] = "cat"
    second = job.run().train.model
    with pytest.raises(FuzzydistError, match="There is no version"):
        fuzzydist.rollback(job.out, "../model")
    with pytest.raises(FuzzydistError, match="has no model of its own"):
        fuzzydist.rollback(f"{job.out}/results")
    kept = Model.open(job.model).classes.values()
    for file in before - {Path(job.model, each.file) for each in kept}:
        remove(file)
    with pytest.raises(FuzzydistError, match="damaged or missing"):
        fuzzydist.rollback(job.out)
    assert live(job) == second


def test_status_says_what_changed_in_each_version(job):
    job.examples |= {"cat-100": "cat"} | {f"wolf-{n}": "wolf" for n in range(24)}
    job.run()
    job.run(rename="cat=feline", threshold={"dog": 0.5}, drop="crab")
    first, second, third = fuzzydist.status(job.model).versions
    assert "changes" not in first
    assert second["changes"].startswith("added wolf; examples of cat +1; retrained cat")
    assert third["changes"] == "dropped crab; renamed cat to feline; threshold of dog default to 0.5"
    assert third["changes"] in str(fuzzydist.status(job.out))
