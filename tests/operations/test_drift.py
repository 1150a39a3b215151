"""A night whose images are unlike the job's usual ones gives a warning, whatever is trained meanwhile."""

from pathlib import Path

import numpy as np
import pytest

import fuzzydist
from fuzzydist import FuzzydistError, UsageError
from fuzzydist.commands.jobs import drift
from fuzzydist.commands.jobs.drift import DriftWatch
from tests.support.collections import put
from tests.support.days import pass_a_day
from tests.support.deployment import ROOT
from tests.support.nights import KINDS, NightlyJob

pytestmark = pytest.mark.usefixtures("in_process")

# Like a blur, it moves every image a little in one direction. Each stays as near to its class as many others are.
BLUR = 0.45 * np.random.default_rng(7).normal(size=48)


@pytest.fixture
def job(first_night):
    return first_night.job()


def night(job, kinds=KINDS, count=20, shift=0, **more):
    job.add_photos(kinds, count, shift)
    return job.run(**more).classify


def test_usual_nights_pass_and_blurred_or_foreign_ones_fail_after_saving(place):
    job = NightlyJob(place)
    assert job.run(max_drift="0%").classify.drift_share is None  # the first night is the baseline
    usual = night(job, max_drift="50%")
    assert (usual.drift, usual.drift_share < 0.25) == ([], True)
    for kinds, shift in ((KINDS, BLUR), (["tiger", "wolf", "puma"], 0)):
        with pytest.raises(FuzzydistError, match="above --max-drift 50%") as failure:
            night(job, kinds, shift=shift, max_drift="50%")
        odd, record = failure.value.summary.classify, fuzzydist.status(job.out).runs[-1]
        assert odd.drift == [f"{odd.drift_share:.0%} of the new images are unlike this job's usual ones."]
        assert (record.drift, record.drift_share, len(job.results())) == (odd.drift, odd.drift_share, len(job.photos))


def test_the_baseline_survives_a_retraining_a_rename_and_the_loss_of_its_images(job):
    assert night(job, rename="cat=feline", refresh=True).drift == []  # every image is scored again, and 60 are new
    job.photos = dict(list(job.photos.items())[-2:]) | {f"cat-{n}": 0 for n in range(500, 540)}
    job.run(prune=True, max_gone="100%")
    assert night(job, shift=BLUR, refresh=True, accept=True).drift


def test_unusual_nights_stay_unusual_until_they_are_accepted(job):
    assert all(night(job, shift=BLUR).drift for _ in range(2))
    assert job.run(accept_drift=True, max_drift="10%").classify.drift == []
    assert night(job, shift=BLUR).drift == night(job).drift == []


def test_accepting_takes_one_batch_and_judges_the_other(job):
    assert night(job, ["tiger"], 60).drift
    assert night(job).drift == []
    assert night(job, shift=BLUR).drift
    assert night(job, shift=-1, accept_drift=True).drift  # it accepts the blurred night, and not this one
    assert night(job, shift=BLUR).drift == []
    assert night(job, ["tiger"], 60).drift


def test_a_baseline_that_has_taken_in_very_different_images_still_judges(job):
    assert night(job, shift=1, accept_drift=True).drift == []
    assert night(job, shift=-1).drift


def test_a_night_above_a_low_limit_is_unusual_too(job):
    job.add_photos(["tiger"], 15)
    with pytest.raises(FuzzydistError, match="above --max-drift 15%") as failure:
        night(job, max_drift="15%")
    assert failure.value.summary.classify.drift_share < 0.35
    assert failure.value.summary.classify.drift


def test_small_nights_are_judged_together(job):
    shares = [night(job, ["tiger"], 12, max_drift="100%").drift_share for _ in range(4)]
    assert shares[:2] == [None, None]
    assert (shares[2] > 0.5, shares[3]) == (True, None)


def test_a_run_that_is_killed_leaves_its_images_to_the_next(job, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(DriftWatch, "measure", interrupt)
        night(job, shift=BLUR)
    again = job.run().classify
    assert (again.processed, bool(again.drift)) == (0, True)
    assert job.run().classify.drift_share is None


@pytest.mark.parametrize("content", [None, b"cut short"])
def test_a_job_without_a_baseline_draws_it_from_its_earlier_images(job, content):
    for file in Path(job.out, "results/_fuzzydist/drift").iterdir():
        file.unlink() if content is None else put(file, content)
    assert night(job, shift=BLUR).drift


def test_the_shipped_job_passes_on_an_archive_of_mostly_other_things(job, tmp_path, monkeypatch):
    archive = NightlyJob(tmp_path / "archive")
    others = ["tiger", "wolf"]
    archive.photos = {}
    variables = {"MODEL": job.model, "MODEL_ID": fuzzydist.status(job.model).id, "OUT": archive.out}
    for name, value in (variables | {"IMAGES": archive.arguments()["input"]}).items():
        monkeypatch.setenv(name, value)
    nights = []
    for count in (60, 30, 1):
        archive.add_photos(others, count, 3 * BLUR)
        archive.arguments()
        nights.append(fuzzydist.run(ROOT / "jobs/nightly.yaml").classify)
    assert min(each.unknown_share for each in nights) > 0.5
    assert "unlike those that the model was trained with" in nights[0].drift[0]
    assert nights[1].drift == nights[2].drift == []


def test_the_limit_is_a_share_of_a_job_that_classifies(tmp_path):
    arguments = NightlyJob(tmp_path).arguments()
    with pytest.raises(UsageError, match="percentage such as 50%"):
        fuzzydist.run(**arguments, max_drift=50)
    with pytest.raises(UsageError, match=r"classifies nothing\. Leave out --max-drift"):
        fuzzydist.run(**arguments | {"train": None}, max_drift="50%")


def test_a_night_is_judged_although_the_shards_of_the_last_run_have_been_deleted(job):
    job.photos["cat-1000"] = 0.01
    fuzzydist.index(job.arguments()["input"], f"{job.out}/index")
    for _ in range(8):
        pass_a_day(Path(job.out))
    assert fuzzydist.compact(f"{job.out}/index").files_deleted
    assert night(job, shift=BLUR).drift


def test_copies_of_a_file_take_one_place_in_the_baseline(tmp_path, monkeypatch):
    monkeypatch.setattr(drift, "BASELINE", 60)
    job = NightlyJob(tmp_path)
    arguments = job.arguments()
    header, *lines = Path(arguments["input"]).read_text().splitlines()
    put(arguments["input"], "\n".join([header, *(f"copy{n}-{line}" for n in range(5) for line in lines)]))
    fuzzydist.run(**arguments)
    job.photos = {}
    assert night(job, ["tiger"], 40, max_gone="100%").drift
