"""`--words` as people type and save them."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fuzzydist
from fuzzydist.commands.jobs.settings import gather_settings
from fuzzydist.settings import Settings
from fuzzydist.sources.labels.words import MAX_DESCRIPTIONS, read_words
from tests.support.collections import collection, put

WORDS = {"café": ["a café", "people, drinking coffee"], "tall_building": ["tall building"]}
CLEAN = 'label,description\ncafé,a café\ncafé,"people, drinking coffee"\ntall_building,\n'


def test_a_name_describes_itself():
    assert read_words([" open_country , cafe\u0301,", "007"]) == {
        "007": ["007"],
        "café": ["café"],
        "open_country": ["open country"],
    }


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("é", "e\u0301").encode(),
        'Description;Label;Note\npeople, drinking coffee;café;\n;tall_building\n\n"a\n café";café ;x\n;café;'.encode(),
    ],
)
def test_a_file_gives_the_same_words_however_it_was_saved(tmp_path, content):
    assert read_words([put(tmp_path / "words.CSV", content)]) == WORDS


def test_parquet_may_list_the_descriptions(tmp_path):
    pq.write_table(pa.table({"label": list(WORDS), "description": [WORDS["café"], []]}), tmp_path / "words.parquet")
    assert read_words([str(tmp_path / "words.parquet")]) == WORDS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("coast\nforest\n", "no header with the columns label and description"),
        ("label,prompt\ncoast,a beach\n", "the column prompt, but none named description"),
        ("label,description\ncoast,a beach\n,a cliff\n", "line 3: the label is empty"),
        ("label,description\ncoast,sand, and sea\n", "Put quotes around"),
        ("label,description\n", "names no class"),
        ("```csv\nlabel,description\ncoast,a beach\n```\n", "has no word for the teacher to read"),
        ("label\ncoast\nCoast\n", "differ only in letter case"),
        ("label,description\ncoast,a beach\nshore,A beach\n", "the same description"),
        ("label\n" + "\n".join(map(str, range(MAX_DESCRIPTIONS + 1))), "at most 2,000"),
    ],
    ids=lambda value: value[:30],
)
def test_an_unclear_file_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(fuzzydist.FuzzydistError, match=cause):
        read_words([put(tmp_path / "words.csv", content)])


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("words.xlsx", "Save it as CSV"),
        ("words.csv,coast", "of its own"),
        ("coast,words.csv", "of its own"),
        ("missing.csv", "no such file"),
        (" , ", "names no class"),
    ],
)
def test_a_file_name_never_becomes_a_class(typed, cause):
    with pytest.raises(fuzzydist.FuzzydistError, match=cause):
        read_words([typed])


def test_in_a_job_file_only_files_start_at_its_folder(tmp_path):
    job = put(tmp_path / "job.yaml", "words: [no, more/words.csv]\nteacher: hf:./mine\ninput: photos\nout: out\n")
    settings = gather_settings(job, None, Settings.of()).values()
    assert (settings["words"], settings["teacher"]) == (["no", f"{tmp_path}/more/words.csv"], f"hf:{tmp_path}/mine")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"words": "coast", "model": "model"}, "either --words or --model"),
        ({"words": "coast", "teacher": "timm:resnet18"}, "must be hf:NAME"),
        ({"teacher_images": 100}, "Add --train or --words"),
        ({"words": "coast", "teacher_images": 5001}, "at most 5000"),
    ],
)
def test_wrong_options_are_refused_before_any_work(tmp_path, options, cause):
    with pytest.raises(fuzzydist.UsageError, match=cause):
        fuzzydist.run(input=collection(tmp_path / "photos", 1), out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
