"""`audit`, `evaluate --audit` and the thresholds of `train`, on generated vectors."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

import fuzzydist
from fuzzydist import FuzzydistError, UsageError
from fuzzydist.audits.answers import read_answers, write_answers
from tests.support.collections import put, rows
from tests.support.commands import command, command_line
from tests.support.vectors import kind_of, vector_file

PHOTOS = {"cat": 600, "dog": 12, "tiger": 300, "fox": 30}


def make_job(folder, out):
    """Without a background, most tigers are tagged as cats."""
    examples = vector_file(folder / "examples.csv", {"cat": 25, "dog": 25})
    photos = vector_file(folder / "photos.csv", PHOTOS, first=100)
    job = {"train": examples, "input": photos, "out": out, "descriptor": "vectors", "background": False}
    fuzzydist.run(**job)
    return job


@pytest.fixture
def job(in_process, tmp_path):
    return make_job(tmp_path, tmp_path / "out")


@pytest.fixture(scope="module")
def results(in_process, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    return make_job(folder, folder / "out")["out"] / "results"


def lines(file):
    with open(file, newline="", encoding="utf-8-sig") as opened:
        return list(csv.reader(opened))


def answer(file):
    """Fill in an audit truthfully."""
    header, *rest = lines(file)
    with open(file, "w", newline="") as opened:
        csv.writer(opened).writerows(
            [header, *([path, name, "yes" if kind_of(path) == name else "no"] for path, name, _ in rest)]
        )
    return file


def audited(results, file, **more):
    return answer(fuzzydist.audit(results, file, **more).file)


def true_precision(results, name):
    tags = [kind_of(uri) for uri, row in rows(results).items() if name in row["labels"]]
    return tags.count(name) / len(tags)


def test_a_sample_is_spread_repeatable_and_grows_without_losing_answers(results, tmp_path):
    summary = fuzzydist.audit(results, tmp_path / "audit.csv", per_class=40)
    header, *first = lines(summary.file)
    assert (header, summary.classes, len({tuple(row) for row in first})) == (
        ["path", "class", "correct"],
        {"cat": 40, "dog": 40},
        80,
    )
    found = rows(results)
    scores = [
        found[path]["scores"][name] * (name in found[path]["possible"]) for path, name, _ in first if name == "cat"
    ]
    assert min(scores) < 0.05 and max(scores) > 0.9 and scores not in (sorted(scores), sorted(scores)[::-1])
    assert lines(fuzzydist.audit(results, tmp_path / "again.csv", per_class=40).file)[1:] == first
    assert lines(fuzzydist.audit(results, tmp_path / "other.csv", per_class=40, seed=1).file)[1:] != first

    given = lines(answer(summary.file))
    larger = fuzzydist.audit(results, summary.file, per_class=60)
    assert (larger.rows, larger.answered) == (120, 80)
    assert [row for row in lines(summary.file) if row[2]] == given


def test_evaluate_estimates_precision_and_the_true_count(results, tmp_path):
    file = audited(results, tmp_path / "audit.csv")
    summary = fuzzydist.evaluate(results, audit=file, plot=tmp_path / "curves.png")
    for name, figures in summary.classes.items():
        assert figures["precision_low"] <= true_precision(results, name) <= figures["precision_high"]
        assert figures["true_count_low"] <= PHOTOS[name] <= figures["true_count_high"]
    assert summary.classes["cat"]["precision_high"] < 0.9
    assert "90% interval" in str(summary)
    assert Image.open(summary.plot).width > 500
    assert json.loads(command("evaluate", results, "--audit", file, "--json").stdout)["classes"] == summary.classes


def test_evaluate_shows_tags_beside_the_label_and_draws_curves(results, tmp_path):
    summary = fuzzydist.evaluate(results, plot=tmp_path / "curves.png")
    assert summary.classes["cat"]["tag_precision"] == pytest.approx(true_precision(results, "cat"))
    assert summary.classes["cat"]["label_precision"] == summary.classes["cat"]["precision"]
    assert "tags: precision" in str(summary)
    assert (37, 99, 201) in {colour for _, colour in Image.open(summary.plot).convert("RGB").getcolors(1 << 20)}
    with pytest.raises(UsageError, match=r"--plot is .*curves\.pdf"):
        fuzzydist.evaluate(results, plot=tmp_path / "curves.pdf")


def test_a_promise_is_made_kept_through_the_nights_and_lost_by_retraining(job, tmp_path, caplog):
    results = job["out"] / "results"
    promising = job | {"audit": audited(results, tmp_path / "audit.csv"), "precision": 0.9}
    assert fuzzydist.run(**promising, dry_run=True).classify.rescored == sum(PHOTOS.values())
    first = fuzzydist.run(**promising).train
    assert (first.trained, first.examples, first.classes["cat"]["promised_precision"]) == ([], 50, 0.9)
    assert "at a promised precision of 0.9" in str(fuzzydist.status(job["out"] / "model"))
    assert true_precision(results, "cat") >= 0.9
    # Twelve dogs are too few to show a precision of 0.9.
    assert (first.audit["dog"]["promised"], first.classes["dog"]["threshold"]) == (False, None)
    assert "does not show a precision of 0.9 for dog. " in caplog.text
    assert "tags are too few to rule out chance. That would take about" in str(fuzzydist.status(job["out"] / "model"))
    assert "The promise costs about" in first.classes["cat"]["audit"] in str(first)

    vector_file(job["input"], PHOTOS | {"tiger": 400}, first=100)
    assert [fuzzydist.run(**each).train.model for each in (promising, promising, job)] == [first.model] * 3

    vector_file(job["train"], {"cat": 26, "dog": 25})
    for _ in range(2):  # on the second night, the results are those of the retrained class
        cat = fuzzydist.run(**promising).train.classes["cat"]
        assert (cat["promised_precision"], cat["threshold"]) == (None, first.classes["cat"]["threshold"])
    assert caplog.text.count("their audited precision is no longer promised: cat") == 1
    assert list(fuzzydist.evaluate(results, audit=promising["audit"]).classes) == ["dog"]
    audited(results, promising["audit"], per_class=150)
    assert fuzzydist.run(**promising).train.classes["cat"]["promised_precision"] == 0.9


def test_another_models_audit_promises_nothing_on_any_night(job, tmp_path):
    file = audited(job["out"] / "results", tmp_path / "audit.csv")
    for _ in range(2):
        summary = fuzzydist.run(**job | {"out": tmp_path / "other", "audit": file, "precision": 0.9, "seed": 1})
        assert not summary.train.audit["cat"]["promised"]


def test_a_threshold_by_hand_outlasts_the_same_audit_and_so_does_a_prune(job, tmp_path, caplog):
    promising = job | {"audit": audited(job["out"] / "results", tmp_path / "audit.csv"), "precision": 0.9}
    fuzzydist.run(**promising)
    fuzzydist.run(**promising, threshold={"cat": 0.9999})
    assert fuzzydist.run(**promising).train.classes["cat"]["threshold"] == 0.9999
    vector_file(job["input"], {"cat": 5}, first=5000)
    assert [fuzzydist.run(**promising, prune=True, max_gone="100%").classify.seen for _ in range(2)] == [5, 5]
    assert "match no image" in caplog.text
    assert "cat is no tag: it scores below its threshold of 0.9999" in str(
        fuzzydist.explain(
            job["out"] / "model",
            min(rows(job["out"] / "results").values(), key=lambda row: row["scores"]["cat"])["uri"],
            index=job["out"] / "index",
        )
    )


def test_answers_from_a_smaller_collection_are_kept_and_do_not_bias_a_new_draw(job, tmp_path, caplog):
    results, file = job["out"] / "results", tmp_path / "audit.csv"
    audited(results, file)
    vector_file(job["input"], PHOTOS | {"tiger": 3000}, first=100)
    fuzzydist.run(**job)
    assert len(lines(audited(results, file))) > 250
    cat = fuzzydist.evaluate(results, audit=file).classes["cat"]
    assert cat["answers"] == 100
    assert "do not count" in caplog.text
    assert cat["precision_low"] <= true_precision(results, "cat") <= cat["precision_high"]


def test_too_few_answers_say_how_many_more_and_those_suffice(job, tmp_path, caplog):
    out, file = job["out"], tmp_path / "audit.csv"

    def train():
        return fuzzydist.train(out / "train-index", out / "model", audit=file, precision=0.9).audit["cat"]

    audited(out / "results", file, per_class=20)
    more = train()["more_answers"]
    assert f"needs about {more} more answers: run `audit` with --per-class {20 + more}" in caplog.text
    audited(out / "results", file, per_class=20 + more)
    assert train()["promised"]


def test_a_draw_that_is_never_answered_costs_no_answer_of_another(job, tmp_path, caplog):
    results = job["out"] / "results"
    file = audited(results, tmp_path / "full.csv")
    for seed in (0, 1):
        fuzzydist.audit(results, tmp_path / f"small-{seed}.csv", per_class=10, seed=seed)
    assert fuzzydist.evaluate(results, audit=file).answers == 200
    assert "do not count" not in caplog.text


def test_an_answer_about_a_picture_that_has_been_replaced_does_not_count_and_is_named(job, tmp_path, caplog):
    file = audited(job["out"] / "results", tmp_path / "audit.csv")
    row = next(path for path, name, _ in lines(file) if name == "cat").rpartition("#")[2]
    put(job["input"], re.sub(f"(?m)^({row},\\w+,)\\S+", r"\g<1>0.5", Path(job["input"]).read_text()))
    fuzzydist.run(**job)
    assert fuzzydist.evaluate(job["out"] / "results", audit=file).classes["cat"]["answers"] == 99
    assert "do not count (1 of cat" in caplog.text


def test_train_finds_results_that_lie_elsewhere_and_on_s3(in_process, bucket, tmp_path):
    make_job(tmp_path, f"{bucket}/out")
    fuzzydist.classify(f"{bucket}/out/model", f"{bucket}/out/index", tmp_path / "tags")
    shutil.copy(audited(tmp_path / "tags", tmp_path / "audit.csv"), tmp_path / "renamed.csv")
    summary = fuzzydist.train(
        f"{bucket}/out/train-index", f"{bucket}/out/model", audit=tmp_path / "renamed.csv", precision=0.9
    )
    assert summary.audit["cat"] == {"answers": 100, "promised": True, "more_answers": None}
    assert fuzzydist.audit(f"{bucket}/out/results", f"{bucket}/audit.csv").rows == 200


def test_a_threshold_by_hand_from_a_flag_and_from_a_job_file(job, tmp_path):
    out = job["out"]
    with command_line(out) as run:
        run("fuzzydist train train-index model --threshold cat=0.97")
    summary = fuzzydist.run(put(tmp_path / "job.yaml", "threshold: {dog: 0.6}"), **job)
    assert (summary.train.trained, [each["threshold"] for each in summary.train.classes.values()]) == ([], [0.97, 0.6])
    found = rows(out / "results").values()
    assert 0 < sum("cat" in row["labels"] for row in found) < sum(row["scores"]["cat"] > 0.25 for row in found)
    for row in found:
        assert ("cat" in row["labels"]) == (row["scores"]["cat"] >= 0.97 and "cat" in row["possible"])
        assert row["label"] == next(iter(row["labels"]), None)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"threshold": {"cats": 0.5}}, "no class 'cats' to set a threshold for. Did you mean 'cat'"),
        ({"threshold": {"cat": 50}}, "--threshold of cat must be at least 0 and at most 1"),
        ({"precision": 0.9}, "--audit and --precision go together"),
        ({"precision": 90, "audit": "audit.csv"}, "--precision must be above 0 and below 1"),
        ({"precision": 0.9, "audit": "nowhere.csv"}, "nowhere.csv: no such file"),
    ],
)
def test_bad_thresholds_change_nothing(results, choices, message):
    model = results.parent / "model"
    before = (model / "model.json").read_bytes()
    with pytest.raises(FuzzydistError, match=message):
        fuzzydist.train(results.parent / "train-index", model, **choices)
    assert (model / "model.json").read_bytes() == before


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("{uri},cat,maybe", "line 2: expected yes or no under correct, found 'maybe'"),
        ("{uri},cat,yes\n{uri},cat,no", "line 3: .* has both yes and no for cat"),
        ("{uri},,yes", "line 2: expected one class"),
        ("{uri},cat,", "has no answers yet"),
        ("{uri},Cat,yes", "the model has no such class"),
        ("elsewhere.jpg,cat,yes", "1 of the 1 paths .* match no image"),
    ],
)
def test_a_bad_audit_file_is_refused_by_its_cause(results, tmp_path, row, message):
    file = put(tmp_path / "audit.csv", "path,class,correct\n" + row.format(uri=next(iter(rows(results)))))
    with pytest.raises(FuzzydistError, match=message):
        fuzzydist.evaluate(results, audit=file)


def test_audit_overwrites_no_other_file(results, tmp_path):
    file = put(tmp_path / "labels.csv", "path,label\na.jpg,cat\n")
    with pytest.raises(FuzzydistError, match="no header with the columns path, class and correct"):
        fuzzydist.audit(results, file)
    assert Path(file).read_text() == "path,label\na.jpg,cat\n"
    with pytest.raises(FuzzydistError, match="line 2: this row has a note"):
        fuzzydist.audit(results, put(file, "path,class,correct,why\na.jpg,cat,no,too dark\n"))


def test_answers_are_read_as_spreadsheets_save_them(tmp_path):
    saved = "Path;Class;Correct;Note\r\n/a.jpg;cat; Yes ;fine\r\n/b.jpg;cat;FALSE;\r\n/c.jpg;cat;;\r\n;;;\r\n"
    file = put(tmp_path / "audit.csv", saved.encode("utf-16"))
    assert read_answers(file) == {"cat": {"/a.jpg": True, "/b.jpg": False, "/c.jpg": None}}


@pytest.mark.parametrize("name", ["=1+1", "-5", "'=x", "a,b", 'say "hi"', "猫", "007"])
def test_a_class_name_stays_text_and_comes_back(tmp_path, name):
    answers = {name: {"/photos/a, b.jpg": True, "/photos/é.jpg": None}}
    write_answers(str(tmp_path / "audit.csv"), answers)
    assert read_answers(str(tmp_path / "audit.csv")) == answers
    assert not any(cell.startswith(("=", "-")) for row in lines(tmp_path / "audit.csv") for cell in row)
