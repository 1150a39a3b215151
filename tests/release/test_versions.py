"""A model that a release stored is guarded by the gate, can be compared, and can be made live again."""

import re

import pytest

import fuzzydist
from tests.release.recordings import add, jobs, read, write

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.mark.parametrize("job", [*jobs("sift"), *jobs("corrections")], ids=str)
def test_a_rollback_to_a_released_model_keeps_its_id_and_all_labels(job, s3):
    job.upload(s3)
    labels = fuzzydist.labels(job.out).labels
    add(s3, job.keywords["train"], "red", [200, 201])
    assert fuzzydist.run(**job.keywords).train.model != job.model_id
    assert "examples of red +2" in fuzzydist.status(f"{job.out}/model").versions[-1]["changes"]
    assert fuzzydist.diff(f"{job.out}/model").before["model"] == job.model_id
    assert fuzzydist.rollback(job.out).model == fuzzydist.run(**job.keywords).classify.model == job.model_id
    assert fuzzydist.labels(job.out).labels == labels
    add(s3, job.keywords["train"], "red", [202])
    assert "red" in fuzzydist.run(**job.keywords).train.trained


@pytest.mark.parametrize("job", jobs("corrections"), ids=str)
def test_a_rollback_before_any_other_run_loses_no_label(job, s3):
    job.upload(s3)
    labels, earlier = fuzzydist.labels(job.out).labels, fuzzydist.status(f"{job.out}/model").versions[-2]["id"]
    assert labels
    assert fuzzydist.rollback(job.out).model == fuzzydist.run(**job.keywords).classify.model == earlier
    assert fuzzydist.labels(job.out).labels == labels


@pytest.mark.parametrize("job", jobs("default"), ids=str)
def test_junk_does_not_replace_a_released_model(job, s3):
    job.upload(s3)
    for number, key in enumerate(add(s3, "s3://fuzzydist-release/elsewhere", "green", range(300, 312))):
        source, (bucket, _, folder) = (
            key.removeprefix("s3://"),
            job.keywords["train"].removeprefix("s3://").partition("/"),
        )
        s3.copy_object(Bucket=bucket, Key=f"{folder}/red/junk-{number}.png", CopySource=source)
    for _ in range(2):
        with pytest.raises(fuzzydist.FuzzydistError, match=f"worse for red, so model {job.model_id} stays live"):
            fuzzydist.run(**job.keywords)


@pytest.mark.parametrize("job", jobs("vectors"), ids=str)
def test_a_released_model_knows_its_labels_well_enough_to_refuse_a_swap_and_allow_a_merge(job, s3):
    job.upload(s3)
    file = job.keywords["train"]
    text = read(s3, file).decode()
    write(s3, file, re.sub(r",(red|green)\b(?!-)", lambda found: ",red" if found[1] == "green" else ",green", text))
    with pytest.raises(fuzzydist.FuzzydistError, match="worse for green, red"):
        fuzzydist.run(**job.keywords)
    write(s3, file, text)
    assert "green" not in fuzzydist.run(**job.keywords, rename="green=red").train.classes
