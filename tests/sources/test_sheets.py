"""Manifests, label files, vectors and class orders, as people save and type them."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fuzzydist import FuzzydistError
from fuzzydist.options import SourceOptions
from fuzzydist.sources.labels.files import read_label_file, require_distinct
from fuzzydist.sources.labels.ranks import read_ranks
from fuzzydist.sources.labels.truth import TruthFiles
from fuzzydist.sources.manifest import Manifest
from fuzzydist.sources.vectors import VectorTable
from tests.support.collections import put
from tests.support.listings import listed

CLEAN = 'path,label\na/1.jpg,007\na/1.jpg,NA\n"b/x; y,é#.jpg",1.10\nb/2.jpg,\n'
EXPECTED = {"a/1.jpg": {"007", "NA"}, "b/x; y,é#.jpg": {"1.10"}, "b/2.jpg": set()}
FORMS = {
    "clean": CLEAN,
    "excel": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": 'sep=;\nPath;LABEL\na/1.jpg;007\na/1.jpg;NA\n"b/x; y,é#.jpg";1.10\nb/2.jpg;\n',
    "tabs": "label\tpath\n007\ta/1.jpg\nNA\ta/1.jpg\n1.10\tb/x; y,é#.jpg\n\tb/2.jpg",
    "title and gaps": "Photos, spring,\n,,\n" + CLEAN.replace("\n", ",\n\n,,\n"),
    "typed": 'path, label\n.\\a\\1.jpg, 007\n./a/1.jpg , NA \n "b/x; y,é#.jpg", 1.10\nb/2.jpg\n',
    "unicode text": CLEAN.replace(",", "\t").replace("y\té", "y,é").encode("utf-16"),
    "joined": CLEAN + "\ufeff" + CLEAN,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_one(tmp_path, form):
    expected = {put(tmp_path / path, "image"): labels for path, labels in EXPECTED.items()}
    file = put(tmp_path / "list.csv", FORMS[form])
    assert {statement.path: statement.labels for statement in read_label_file(file)} == expected
    assert {row["uri"]: set(row["source_labels"]) for row in listed(Manifest(file))} == expected


def test_a_parquet_manifest_may_hold_lists_and_numbers(tmp_path):
    columns = {"Path": ["s3://b/x.jpg"], "label": [[3, 12]], "id": [7], "version": ["v1"]}
    pq.write_table(pa.table(columns), tmp_path / "list.parquet")
    [row] = listed(Manifest(str(tmp_path / "list.parquet")))
    assert (row["uri"], row["source_labels"], row["id"], row["version"]) == ("s3://b/x.jpg", ["12", "3"], "7", "v1")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,class\na.jpg,x\n", "has no header with the columns path and label"),
        ("", "has no header"),
        ("path,label\na.jpg,x\nb, c.jpg,y\n", "line 3: expected 2 cells, found 3"),
        ("path,label\n\n,x\n", "line 3: the path is empty"),
        ('path,label\na.jpg,"x\nb.jpg,y\n', "line 2: a quote opens here"),
        ('path,label\na.jpg,"x\nb.jpg,y', "line 2: a quote opens here"),
        ("path,label,Label\na.jpg,x,y\n", "2 columns named label"),
        ("path,label\nhttps://example.org/a.jpg,x\n", "only paths and s3://"),
        ("path,label\ncafé.jpg,x\n".encode("cp1252"), "is not UTF-8"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(FuzzydistError, match=message):
        TruthFiles([put(tmp_path / "labels.csv", content)])


def test_near_identical_labels_get_a_message(tmp_path, caplog):
    found = read_label_file(put(tmp_path / "labels.csv", "path,label\na.jpg,cat\nb.jpg,cat \n"))
    assert {row.labels for row in found} == {frozenset({"cat"})}
    assert "'cat' and 'cat '" in caplog.text
    for other in ("Cat", "cat "):
        with pytest.raises(FuzzydistError, match="differ only in letter case or outer spaces"):
            require_distinct(["cat", "dog", other])


def test_a_label_file_finds_images_through_links_and_accents(tmp_path, caplog):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    files = TruthFiles([put(tmp_path / "labels.csv", "path,label\nlink/caf\u00e9.jpg,x\ntypo.jpg,y\n")])
    assert files.about(f"{tmp_path}/real/cafe\u0301.jpg").labels == {"x"}
    files.report_unmatched("the index")
    assert "1 of the 2 paths" in caplog.text
    assert f"match no image in the index, such as {tmp_path}/typo.jpg" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        "id,x,y,sea,town\na,0.5,-2,1,0\nb,1e3,4,1,1\n",
        "My vectors;;;;\nID;x;y;Sea;Town\na;0,5;-2;TRUE;FALSE\nb;1000;4;1;1\n",
        "Exported, May\n\nid,x,y,sea,town\na,0.5,-2,1,0\nb,1e3,4,1,1\n",
        "town,y,id,remarks,x,sea\n0,-2,a,fine,0.5,1\n1,4,b,,1e3,1\n",
        ",id,x,y,sea,town\n0,a,0.5,-2,1,0\n1,b,1e3,4,1.0,1\n",
        'id,embedding,sea,town,note\na,"[0.5, -2]",1,,hi\nb,[1000 4],1,1,ho\n',
    ],
)
def test_label_columns_never_become_features(tmp_path, content):
    file = put(tmp_path / "vectors.csv", content)
    found = [
        (row["uri"], row["vector"], row["source_labels"])
        for row in listed(VectorTable(file, SourceOptions(["sea", "town"])))
    ]
    assert found == [(f"{file}#a", [0.5, -2], ["sea"]), (f"{file}#b", [1000, 4], ["sea", "town"])]


def test_a_bad_vector_is_an_error_row(tmp_path):
    pq.write_table(pa.table({"embedding": [[1, 2], [1.0], None, [1, float("nan")], [3, 4]]}), tmp_path / "v.parquet")
    found = listed(VectorTable(str(tmp_path / "v.parquet"), SourceOptions()))
    assert [row["error_kind"] for row in found] == [None, "bad_vector", "bad_vector", "bad_vector", None]
    assert (found[1]["uri"], found[1]["error"]) == (f"{tmp_path}/v.parquet#2", "expected 2 numbers, found 1")


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ('x,y\n"1,200",2\n', [], "has no row of numbers"),
        ("x,y\n1,2\n", ["sea"], "has no column 'sea'"),
        ("x,y,sea\n1,2,3\n", ["sea"], "line 2: expected 0 or 1 under sea"),
        ("id,x,y\na,1,2\na,3,4\n", [], "the id 'a' to different vectors"),
        ("0.1,0.2\n0.3,0.4\n", [], "has no header"),
    ],
)
def test_an_ambiguous_table_of_vectors_is_refused(tmp_path, content, flags, message):
    with pytest.raises(FuzzydistError, match=message):
        listed(VectorTable(put(tmp_path / "vectors.csv", content), SourceOptions(flags)))


def test_class_orders_keep_the_users_names(tmp_path):
    file = put(tmp_path / "order.csv", "Ranks\nattribute;Sea;town;other\nwet;2;1;9\nBuilt up;;1,5;9\n")
    assert read_ranks(file, ["sea", "town"]) == {"wet": {"sea": 2, "town": 1}, "Built up": {"town": 1.5}}
    with pytest.raises(FuzzydistError, match="line 2: expected a rank under sea, found 'high'"):
        read_ranks(put(file, "attribute,sea,town\nwet,high,1\n"), ["sea", "town"])


def test_a_label_file_gives_back_outer_spaces_and_the_keys_of_members(tmp_path):
    file = put(tmp_path / "labels.csv", "path,label\n/v.csv#http://x//1,'cat \n/a.tar#b/../c.jpg, dog \n")
    labels = {statement.path: statement.labels for statement in read_label_file(file)}
    assert labels == {"/v.csv#http://x//1": {"cat "}, "/a.tar#b/../c.jpg": {"dog"}}


def test_a_withdrawn_row_cancels_only_what_earlier_files_say(tmp_path):
    time, by_pandas = "2030-01-02T03:04:05.678Z", "2030-01-02 04:04:05.678000+01:00"
    texts = [
        "path,label,withdrawn\n/a.jpg,cat,\n/b.jpg,cat,yes\n/c.jpg,cat,\n",  # without a time, the column is the user's
        f"Path,Label,Corrected At,Withdrawn\n/a.jpg,,{time},Yes\n/c.jpg,,{time},TRUE\n/d.jpg,dog,{by_pandas},\n",
        "path,label,corrected_at\n/c.jpg,cow,2/1/2030\n",
    ]
    files = TruthFiles([put(tmp_path / f"{number}.csv", text) for number, text in enumerate(texts)])
    assert {each.path: (*each.labels, each.corrected_at) for each in map(files.about, files.uris())} == {
        "/b.jpg": ("cat", None),
        "/c.jpg": ("cow", None),
        "/d.jpg": ("dog", time),
    }
    with pytest.raises(FuzzydistError, match="line 2: expected yes or no under withdrawn, found 'maybe'"):
        TruthFiles([put(tmp_path / "bad.csv", "path,label,corrected_at,withdrawn\n/a.jpg,,,maybe\n")])
