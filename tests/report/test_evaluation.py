"""`evaluate` and `export`, on a result table small enough to work its figures out on paper."""

import csv
import json

import pyarrow as pa
import pytest

import fuzzydist
from fuzzydist import FuzzydistError
from fuzzydist.tables.commits import Change, Writer
from fuzzydist.tables.schema import RESULTS
from fuzzydist.tables.shards import write_shard
from fuzzydist.tables.table import Table
from tests.support.collections import put, rows


def results_of(folder, records):
    table = Table.create(f"{folder}/results", "results", None)
    Writer(table).commit([Change([write_shard(table.location, pa.Table.from_pylist(records, RESULTS))])])
    return table.location


@pytest.fixture
def results(tmp_path):
    def row(name, truth, labels, cat, dog):
        return {
            "uri": f"{tmp_path}/{name}",
            "source_labels": [truth],
            "label": next(iter(labels), None),
            "labels": labels,
            "scores": {"cat": cat, "dog": dog},
            "confidences": {name: (name in labels) / max(len(labels), 1) for name in ("cat", "dog")},
        }

    records = [
        row("1", "cat", ["cat"], 0.875, 0.125),
        row("2", "cat", ["dog", "cat"], 0.5, 0.75),
        row("3", "dog", ["dog"], 0.625, 0.875),
        row("4", "dog", [], 0.125, 0.25),
        {"uri": f"{tmp_path}/5", "source_labels": ["dog"], "error": "empty", "error_kind": "empty"},
    ]
    return results_of(tmp_path, records)


def test_single_label_figures(results):
    evaluation = fuzzydist.evaluate(results)
    assert (evaluation.images, evaluation.failed) == (4, 1)
    assert (evaluation.top1, evaluation.unknown_rate, evaluation.ruled_out_rate) == (0.5, 0.25, 0.25)
    assert [(each["precision"], each["recall"]) for each in evaluation.classes.values()] == [(1, 0.5), (0.5, 0.5)]
    assert evaluation.confusion == {"cat": {"cat": 1, "dog": 1}, "dog": {"(unknown)": 1, "dog": 1}}
    assert "top-1 50.00%" in str(evaluation)


def test_multi_label_figures_from_a_label_file(results, tmp_path):
    labels = put(tmp_path / "truth.csv", "path,label\n1,cat\n1,dog\n2,cat\n3,dog\n4,\n")
    evaluation = fuzzydist.evaluate(results, labels=labels)
    assert evaluation.multi_label
    assert evaluation.top1 == 0.75
    assert evaluation.alpha_evaluation == (0.5 + 0.5 + 1 + 1) / 4
    assert evaluation.micro_f1 == 0.75
    assert evaluation.mean_average_precision == pytest.approx(((1 + 2 / 3) / 2 + (1 + 2 / 4) / 2) / 2)


def test_figures_against_votes(results, tmp_path):
    votes = put(tmp_path / "votes.csv", "path,label,votes\n1,cat,3\n1,dog,4\n1,cow,0\n")
    expected = {"images": 1, "alpha_evaluation": 0.5, "cosine": 0.6, "error": 4 / 7, "error_deviation": 0}
    assert fuzzydist.evaluate(results, votes=votes).votes == pytest.approx(expected)


def test_a_truth_that_matches_nothing_is_refused(results, tmp_path):
    with pytest.raises(FuzzydistError, match="1 of the 1 paths"):
        fuzzydist.evaluate(results, labels=put(tmp_path / "truth.csv", "path,label\nother,cat\n"))


def test_jsonl_holds_the_tables_rows(results, tmp_path):
    fuzzydist.export(results, tmp_path / "rows.jsonl")
    exported = map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines())
    assert {row["uri"]: row for row in exported} == rows(results)


def test_no_csv_cell_is_a_formula(tmp_path):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", 'plain, "é" ≫\nx']
    results = results_of(tmp_path, [{"uri": text, "label": text, "labels": [text]} for text in texts])
    fuzzydist.export(results, tmp_path / "rows.csv")
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="") as file:
        exported = list(csv.DictReader(file))
    assert [row["label"] for row in exported] == ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "'\t'=1", "' =1", texts[-1]]
    assert [json.loads(row["labels"]) for row in exported] == [[text] for text in texts]
