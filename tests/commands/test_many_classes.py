"""The jobs with more classes than each can train on."""

import numpy as np
import pyarrow as pa
import pytest

import fuzzydist
from fuzzydist.labels.log import LabelLog
from fuzzydist.models.model import Model
from fuzzydist.settings import Settings
from fuzzydist.tables.table import Table
from fuzzydist.training import example_cache, example_set
from fuzzydist.training.example_cache import CachingReader
from fuzzydist.training.example_set import ExampleReader, ExampleSet
from fuzzydist.training.facts import read_facts
from fuzzydist.training.plan import plan_training
from tests.fuzzy.test_many_classes import fine_classes
from tests.support.collections import put

CLASSES = 56


def vector_file(file, classes, per_class, seed):
    features, truth = fine_classes(CLASSES + 1, per_class, seed)
    rows = enumerate(zip(features.vectors, truth.argmax(axis=1), strict=True))
    lines = [
        f"{file.stem}-{n},c{label},{' '.join(map(str, vector))}" for n, (vector, label) in rows if label in classes
    ]
    return put(file, "\n".join(["id,label,embedding", *lines]))


@pytest.fixture(scope="module")
def index(in_process, tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    for seed in (1, 2):
        fuzzydist.index(
            vector_file(folder / f"part{seed}.csv", range(CLASSES), 14, seed), folder / "index", descriptor="vectors"
        )
    return folder / "index"


@pytest.mark.parametrize("memory", [0, 1 << 30])
def test_a_worker_reads_each_shard_once_for_any_number_of_classes(index, tmp_path, monkeypatch, memory):
    plan = plan_training(read_facts([Table(str(index))], str(tmp_path), None, LabelLog(), Settings.of()), Settings.of())
    examples = ExampleSet.of(plan.examples, plan.classes, plan.facts.recipe)
    samples = [np.random.default_rng(seed).permutation(len(plan.examples))[:300] for seed in range(5)]
    expected = pa.concat_tables(ExampleReader(examples, ["digest", "vector"]).rows(each) for each in samples)
    reads, read_rows = [], example_set.read_shard_rows
    monkeypatch.setattr(
        example_set, "read_shard_rows", lambda one, *more: reads.append(one.uri) or read_rows(one, *more)
    )
    monkeypatch.setattr(example_cache, "_MEMORY_BYTES", memory)
    monkeypatch.setenv("FUZZYDIST_SPOOL", str(tmp_path / "spool"))
    reader = CachingReader(examples, ["digest", "vector"])
    assert pa.concat_tables(map(reader.rows, samples)).equals(expected)
    assert sorted(reads) == sorted(shard.uri for shard in examples.shards)
    assert (tmp_path / "spool").exists() == (memory == 0)

    monkeypatch.setattr(example_cache, "MOST_PER_CLASS", 3)  # the others are read from their shards
    assert pa.concat_tables(map(CachingReader(examples, ["digest", "vector"]).rows, samples)).equals(expected)


def test_many_fine_classes_are_told_apart_and_one_more_is_added_alone(index, tmp_path):
    model, results = tmp_path / "model", tmp_path / "results"
    summary = fuzzydist.train(index, model)
    assert Model.open(model).scorer().bank.space.whitening
    fuzzydist.classify(model, vector_file(tmp_path / "test.csv", range(CLASSES + 1), 10, 3), results)
    figures = fuzzydist.evaluate(results).classes
    for measured, held_out in (("label_recall", "recall"), ("tag_precision", "precision")):
        real = np.mean([figures[name][measured] for name in summary.classes])
        assert real > 0.85
        assert np.mean([each[held_out] for each in summary.classes.values()]) == pytest.approx(real, abs=0.1)

    fuzzydist.index(vector_file(tmp_path / "more.csv", [CLASSES], 20, 4), index)
    assert fuzzydist.train(index, model, freeze="all").trained == [f"c{CLASSES}"]
    fuzzydist.classify(model, tmp_path / "test.csv", results)
    assert fuzzydist.evaluate(results).classes[f"c{CLASSES}"]["tag_recall"] >= 0.9
    assert 0 < len(fuzzydist.train(index, model).trained) < CLASSES / 5
