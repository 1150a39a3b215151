"""Two models or two nights side by side, and the earlier tags in an export."""

import json
import time
from collections import Counter
from datetime import UTC, date, datetime, timedelta, timezone

import pytest

import fuzzydist
from fuzzydist import FuzzydistError, UsageError
from fuzzydist.tables.table import Table
from tests.support.collections import remove
from tests.support.nights import NightlyJob

pytestmark = pytest.mark.usefixtures("in_process")


class TwoNights:
    """On the second night a worse model goes live, five photos come and one goes."""

    def __init__(self, folder):
        self.job = job = NightlyJob(folder)
        self.first, self.before = job.run(), job.results()
        self.between = datetime.now(UTC)
        time.sleep(0.01)
        job.misfile(count=18)
        job.add_photos(["cat"], 5)
        del job.photos["crab-1000"]
        self.second = job.run(accept=True)
        self.after = {uri: row for uri, row in job.results().items() if not row["gone_at"]}
        job.run()  # a night with nothing to do

    def moves(self, earlier, later):
        shared = earlier.keys() & later.keys()
        return Counter(name for uri in shared for name in set(later[uri]["labels"]) - set(earlier[uri]["labels"]))


@pytest.fixture(scope="module")
def nights(in_process, tmp_path_factory):
    return TwoNights(tmp_path_factory.mktemp("nights"))


def column(summary, key):
    return +Counter({name: row[key] or 0 for name, row in summary.classes.items()})


def test_a_job_alone_gives_its_latest_night(place):
    nights = TwoNights(place)
    found = fuzzydist.diff(nights.job.out)
    assert column(found, "gained") == nights.moves(nights.before, nights.after) != Counter()
    assert column(found, "lost") == nights.moves(nights.after, nights.before) != Counter()
    assert column(found, "tags_after") == Counter(name for row in nights.after.values() for name in row["labels"])
    assert (found.before["model"], found.after["model"]) == (nights.first.train.model, nights.second.train.model)
    assert (found.before["images"], found.after["images"], found.shared) == (90, 94, 89)
    assert (found.classes["cat"]["examples_before"], found.classes["cat"]["examples_after"]) == (24, 6)
    assert "5 images are new, and 1 are gone" in str(found)


def test_a_night_is_named_by_its_version_its_time_or_its_date(nights):
    out, expected = nights.job.out, fuzzydist.diff(nights.job.out).classes
    version = nights.first.classify.version
    assert fuzzydist.diff(f"{out}/results@{version}", f"{out}/results").classes == expected
    assert fuzzydist.diff(f"{out}@{nights.between.isoformat()}").classes == expected
    day = nights.between.date()
    assert fuzzydist.diff(f"{out}@{day - timedelta(1)}", f"{out}@{day}").before["images"] == 0
    assert fuzzydist.diff(f"{out}@{datetime.now(UTC).date()}").changed == 0


@pytest.mark.parametrize("workers", [None, 1])
def test_two_models_tag_the_same_images_as_classify_does(nights, tmp_path, workers):
    job, earlier = nights.job, f"{nights.job.model}@{nights.first.train.model}"
    scored = fuzzydist.classify(earlier, f"{job.out}/index", tmp_path / "results").to_arrow().to_pylist()
    before = {row["uri"]: row for row in scored}
    found = fuzzydist.diff(earlier, job.model, workers=workers)
    assert column(found, "gained") == nights.moves(before, nights.after)
    assert column(found, "lost") == nights.moves(nights.after, before)
    assert found.before["unknown"] == sum(not row["labels"] for row in scored)
    assert found.shared == 94
    assert fuzzydist.diff(job.model).classes == found.classes
    assert fuzzydist.diff(f"{job.out}@{nights.first.train.model}", job.out).classes == found.classes
    assert column(fuzzydist.diff(tmp_path / "results", job.out), "gained") == column(found, "gained")


def test_a_renaming_changes_no_tag(tmp_path):
    job = NightlyJob(tmp_path)
    job.run()
    job.run(rename="cat=feline")
    for found in (fuzzydist.diff(job.out), fuzzydist.diff(job.model)):
        assert (found.changed, found.model_changes) == (0, ["renamed cat to feline"])
        assert found.classes["feline"]["tags_before"] == found.classes["feline"]["tags_after"] > 20
    fuzzydist.rollback(job.out)
    job.run()
    for found in (fuzzydist.diff(job.out), fuzzydist.diff(job.model)):
        assert (found.changed, found.model_changes) == (0, ["renamed feline to cat"])


def test_what_cannot_be_compared_is_refused_with_its_cause(nights, tmp_path):
    out = nights.job.out
    for arguments, message in [
        ((f"{out}/model", f"{out}/results"), "Name two models, or two nights"),
        ((f"{out}@yesterday",), "neither a version nor a date"),
        ((f"{out}@99",), "has no version 99"),
        ((f"{out}/model@0123456789ab",), "There is no version"),
        ((tmp_path,), "is not a model, a result table or a `run` folder"),
        ((f"{out}/index",), "is an index"),
    ]:
        with pytest.raises(FuzzydistError, match=message):
            fuzzydist.diff(*arguments)
    with pytest.raises(UsageError, match=r"End its name in \.html"):
        fuzzydist.diff(out, out=tmp_path / "changes.csv")


def test_a_night_that_has_been_cleaned_up_is_too_old(tmp_path):
    nights = TwoNights(tmp_path)
    table = Table(f"{nights.job.out}/results", nights.first.classify.version)
    remove(table.shards()[0].uri)
    with pytest.raises(FuzzydistError, match="too old to compare with"):
        fuzzydist.diff(nights.job.out)


def test_an_export_since_a_date_has_the_earlier_tags(nights, tmp_path):
    def exported(since, **more):
        fuzzydist.export(f"{nights.job.out}/results", tmp_path / "changes.jsonl", since=since, **more)
        return {row["uri"]: row for row in map(json.loads, (tmp_path / "changes.jsonl").read_text().splitlines())}

    found = exported(nights.between)
    assert found == exported(nights.first.classify.version) == exported(nights.between.strftime("%Y-%m-%d %H:%M:%S.%f"))
    assert {row["change"] for row in found.values()} == {"new", "changed", "removed"}
    for uri, row in found.items():
        earlier = nights.before.get(uri, {})
        assert (row["previous_label"], row["previous_labels"]) == (earlier.get("label"), earlier.get("labels"))
    assert exported(nights.between, columns="uri,previous_labels").keys() == found.keys()
    assert exported(nights.between.date()).keys() == exported("2020-01-01").keys() == nights.after.keys()
    assert exported(nights.between.astimezone(timezone(timedelta(hours=2)))) == found
    for mistake, message in (
        (date(2999, 1, 1), "in the future"),
        ("2026-03-31+02:00", "nor a date"),
        ("31.3.26", "nor a date"),
    ):
        with pytest.raises(UsageError, match=message):
            exported(mistake)


def test_images_that_are_gone_do_not_decide_a_nights_model(tmp_path):
    job = NightlyJob(tmp_path)
    job.run()
    job.photos = dict(list(job.photos.items())[::3])
    job.run(max_gone="100%")
    job.run(rename="cat=feline")
    assert (fuzzydist.diff(job.out).changed, fuzzydist.diff(job.out).model_changes) == (0, ["renamed cat to feline"])


def test_undoing_a_merge_adds_a_class(tmp_path):
    job = NightlyJob(tmp_path)
    job.run()
    job.run(rename="cat=dog")
    assert fuzzydist.rollback(job.out).changes[0] == "added cat"
    assert fuzzydist.diff(job.model).classes["cat"]["gained"] > 20
