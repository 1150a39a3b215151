"""Records a release: run `python -m tests.release.record v2` once with its code, and check in the new folder.

The jobs run on a MinIO on loopback, under fixed `s3://` addresses. The stored keys then hold no local path, and
the stored versions are ETags, which an upload of the same files gives again. A recorded folder is never changed.
"""

import csv
import getpass
import io
import itertools
import json
import os
import re
import shutil
import socket
import sys
import tarfile
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
import pyarrow.parquet as pq
from PIL import ExifTags, Image

import fuzzydist
from fuzzydist.report.figures.sketches import sketch
from tests.release import surface
from tests.release.recordings import BUCKET, ROOT, TABLES, Job, add, digested, etags, exported, key_of, read, write
from tests.support.collections import picture
from tests.support.servers import KEY, MINIO, aws_settings, free_port, s3_server, wait_until

CLASSES = ("red", "green", "blue")
EXAMPLES, PHOTOS = f"{ROOT}/pictures/examples", f"{ROOT}/pictures/photos"
PICTURES = {"train": EXAMPLES, "input": PHOTOS}


def encoded(image, kind, **options):
    data = io.BytesIO()
    image.save(data, kind, **options)
    return data.getvalue()


def draw(s3):
    """Write the examples, and photos with a tar, a broken file, a JPEG on its side and a transparent corner."""
    for colour in CLASSES:
        add(s3, EXAMPLES, colour, range(5))
        add(s3, PHOTOS, colour, [100])
    write(s3, f"{PHOTOS}/red/broken.png", b"This is not a picture.")

    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    wide = Image.open(io.BytesIO(picture("green", 101))).resize((48, 32))
    write(s3, f"{PHOTOS}/green/on its side.jpg", encoded(wide, "JPEG", exif=exif, quality=90))

    clear = Image.open(io.BytesIO(picture("blue", 101))).convert("RGBA")
    clear.paste((0, 0, 0, 0), (0, 0, 12, 12))
    write(s3, f"{PHOTOS}/blue/transparent.png", encoded(clear, "PNG"))

    data = io.BytesIO()
    members = {"a.png": picture("red", 102), "a.cls": b"red", "b.png": picture("blue", 102)}
    with tarfile.open(fileobj=data, mode="w") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    write(s3, f"{PHOTOS}/more.tar", data.getvalue())


class Recording:
    """The runs of one job, and what the release says of their outcome. `image` is the one that tests explain."""

    def __init__(self, name, image=f"{PHOTOS}/red/100.png", **keywords):
        self.name, self.image, self.keywords = name, image, keywords | {"out": f"{ROOT}/{name}/tables"}
        self.scored, self.corrections = {}, {}

    def run(self, **more):
        self.keywords |= more
        summary = fuzzydist.run(**self.keywords)
        self.scored[summary.train.model] = exported(summary.classify.location)
        return self.scored[summary.train.model]

    def expected(self):
        out = self.keywords["out"]
        *earlier, _ = self.scored
        return {
            "keywords": self.keywords,
            "image": self.image,
            "corrections": self.corrections,
            "status": fuzzydist.status(out).to_dict(),
            "versions": {each: fuzzydist.status(f"{out}/model@{each}").to_dict() for each in self.scored},
            "evaluation": fuzzydist.evaluate(f"{out}/results").to_dict(),
            "rows": {table: digested(exported(f"{out}/{table}")) for table in TABLES},
            "earlier_results": {each: self.scored[each] for each in earlier},
        }


def default(s3):
    recording = Recording("default", **PICTURES)
    recording.run()
    return recording


def sift(s3):
    """As printed. One photo goes between its two runs, so its index is pruned."""
    recording = Recording("sift", **PICTURES, descriptor="sift", method="rules", paper=True)
    [gone] = add(s3, PHOTOS, "red", [103])
    assert gone in recording.run()
    s3.delete_object(Bucket=BUCKET, Key=key_of(gone))
    assert gone not in recording.run(prune=True)
    return recording


def vectors(s3):
    """With relative attributes, and a vector that has a gap."""
    train, photos, ranks = (f"{ROOT}/vectors/{name}.csv" for name in ("examples", "photos", "attributes"))
    header = "id,label,f1,f2,f3,f4\n"
    write(s3, train, header)
    write(s3, photos, f"{header}gap,red,1,,3,4\n")
    write(s3, ranks, "attribute,red,green,blue,grey\nwarm,4,2,1,3\nleafy,1,3,1,2\n")
    for colour in CLASSES:
        add(s3, train, colour, range(20))
    for colour in (*CLASSES, "grey"):
        add(s3, photos, colour, range(100, 103))
    recording = Recording("vectors", f"{photos}#red-100", train=train, input=photos, descriptor="vectors")
    recording.run(attributes=ranks)
    return recording


def corrections(s3):
    """A first training, and then a label file that relabels one photo and says "none of these" of another."""
    recording = Recording("corrections", f"{PHOTOS}/blue/100.png", **PICTURES, descriptor="orb", size=32)
    stated = recording.corrections = {f"{PHOTOS}/blue/100.png": "green", f"{PHOTOS}/green/100.png": None}
    before = recording.run()
    labels = f"{ROOT}/corrections/labels.csv"
    write(s3, labels, "path,label\n" + "".join(f"{uri},{label or ''}\n" for uri, label in stated.items()))
    after = recording.run(labels=labels)
    for uri, label in stated.items():
        assert before[uri]["label"] != label == after[uri]["label"], (before[uri], after[uri])
    return recording


def audited(s3):
    """With a background, a threshold set by hand, and a precision that an audit has promised."""
    train, photos, sheet = (f"{ROOT}/audited/{name}.csv" for name in ("examples", "photos", "audit"))
    for file in (train, photos):
        write(s3, file, "id,label,f1,f2,f3,f4\n")
    for colour in CLASSES:
        add(s3, train, colour, range(20))
    for colour in (*CLASSES, "grey"):
        add(s3, photos, colour, range(100, 130))
    recording = Recording("audited", f"{photos}#red-100", train=train, input=photos, descriptor="vectors")
    recording.run()
    fuzzydist.audit(f"{recording.keywords['out']}/results", sheet, per_class=60)
    drawn = [row for row in csv.DictReader(io.StringIO(read(s3, sheet).decode())) if row["class"] == "red"]
    answers = (f"{row['path']},red,{'yes' if '#red' in row['path'] else 'no'}\n" for row in drawn)
    write(s3, sheet, "path,class,correct\n" + "".join(answers))
    recording.run(audit=sheet, precision=0.8, threshold={"blue": 0.5})
    assert fuzzydist.status(f"{recording.keywords['out']}/model").classes["red"]["promised_precision"] == 0.8
    return recording


def rounds(s3):
    """Two downloads over a label file. Corrected images move, go and are withdrawn, and at last the photos move."""
    examples, photos, moved = (f"{ROOT}/rounds/{name}" for name in ("examples", "photos", "photos-moved"))
    for colour in CLASSES:
        add(s3, examples, colour, range(6))
        add(s3, photos, colour, range(100, 103))
    write(s3, f"{examples}/notes.txt", "This is passed over.")
    first, second, third = (f"{ROOT}/rounds/{name}.csv" for name in ("labels", "download-1", "download-2"))
    write(s3, first, f"path,label\n{photos}/red/100.png,red\n")
    recording = Recording("rounds", f"{moved}/red/100.png", train=examples, input=photos, descriptor="orb", size=32)
    recording.run(labels=[first])

    def move(old, new=None):
        if new:
            write(s3, new, read(s3, old))
        s3.delete_object(Bucket=BUCKET, Key=key_of(old))

    header, time = "path,label,corrected_at,withdrawn\n", "2026-01-01T00:00:00.000Z"
    said = {"red/100.png": "green", "green/100.png": "blue", "blue/100.png": "", "blue/101.png": "red"}
    rows = [f"{photos}/{name},{label},{time},\n" for name, label in said.items()]
    write(s3, second, header + "".join(rows))
    recording.run(labels=[second])
    move(f"{photos}/green/100.png", f"{photos}/green/renamed.png")
    move(f"{photos}/blue/100.png")
    write(s3, third, header + "".join(rows[:3]) + f"{photos}/blue/101.png,,2026-01-02T00:00:00.000Z,yes\n")
    recording.run(labels=[third], prune=True)
    move(f"{examples}/red/5.png")
    for key in [key for key in etags(s3) if key.startswith(f"{key_of(photos)}/")]:
        move(f"{ROOT}/{key}", f"{ROOT}/{key}".replace(photos, moved))
    recording.run(input=moved, prune=False)
    recording.corrections = {f"{moved}/red/100.png": "green", f"{moved}/green/renamed.png": "blue"}
    return recording


def words(s3):
    """Two words beside a class from examples."""
    examples, photos = f"{ROOT}/words/examples", f"{ROOT}/words/photos"
    for source, scenes, seeds in ((examples, ["city"], range(3)), (photos, ["coast", "forest"], range(10, 15))):
        for scene, seed in itertools.product(scenes, seeds):
            write(s3, f"{source}/{scene}/{seed}.jpg", encoded(sketch(scene, seed).resize((96, 96)), "JPEG"))
    recording = Recording("words", f"{photos}/coast/10.jpg", train=examples, input=photos, size=56)
    recording.run(words=["coast", "forest"])
    return recording


@contextmanager
def empty_bucket(folder):
    assert MINIO, "put minio on PATH"
    port = free_port()
    for name in [name for name in os.environ if name.startswith("AWS_") or name == "RAY_ADDRESS"]:
        del os.environ[name]
    os.environ.update(aws_settings(port))
    with s3_server(folder, port):
        s3 = boto3.client("s3")

        def created():
            with suppress(s3.exceptions.ClientError):
                return s3.create_bucket(Bucket=BUCKET)

        wait_until(created, what="the S3 server")
        yield s3


def text_of(path):
    """Return the text in a file. Its numbers and pixels are left out, since they may spell a short name by chance."""
    data = path.read_bytes()
    if data.startswith(b"PAR1"):
        file = pq.ParquetFile(path)
        columns = [name for name in file.schema_arrow.names if name not in ("local", "positions")]
        return f"{file.metadata.metadata} {file.read(columns).to_pylist()}"
    if path.suffix == ".safetensors":
        return data[8 : 8 + int.from_bytes(data[:8], "little")].decode()
    return "" if path.suffix in (".png", ".jpg", ".tar") else data.decode()


def require_anonymous(folder):
    """Refuse a file that tells of the machine that wrote it."""
    places = [Path.cwd(), Path.home(), tempfile.gettempdir(), sys.prefix]
    words = [*map(str, places), socket.gethostname(), f"{getpass.getuser()}@", "127.0.0.1", "localhost", "file:/", KEY]
    telling = re.compile("|".join(rf"(?<!\w){re.escape(word)}" for word in words))
    for path in filter(Path.is_file, folder.rglob("*")):
        assert not (found := telling.search(text_of(path))), f"{path} holds {found[0]!r}"


def save(path, content):
    """Write JSON with each innermost list or dictionary on one line."""

    def text(value, indent):
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
        line = json.dumps(value, ensure_ascii=False)
        if len(line) < 100 or not any(isinstance(item, dict | list) for item in items):
            return line
        if isinstance(value, list):
            return "[\n" + ",\n".join(f"{indent} {text(item, f'{indent} ')}" for item in value) + f"\n{indent}]"
        lines = (f"{indent} {text(key, '')}: {text(item, f'{indent} ')}" for key, item in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"

    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text(content, "") + "\n", encoding="utf-8")


def main(name):
    target = Path(__file__).parent / name
    assert re.fullmatch(r"v\d+", name) and not target.exists(), "name a new folder, such as v2"
    print(f"Recording {Path(fuzzydist.__file__).parent} as {name}")
    with tempfile.TemporaryDirectory() as scratch, empty_bucket(f"{scratch}/s3") as s3:
        release = Path(scratch, name)
        draw(s3)
        for job in (default, sift, vectors, corrections, audited, rounds, words):
            recording = job(s3)
            save(release / "expected" / f"{recording.name}.json", recording.expected())
        for key in etags(s3):
            path = release / "bucket" / key
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(read(s3, key))
        save(release / "surface.json", surface.describe(Job(release, "corrections").upload(s3), f"{scratch}/answers"))
        shutil.copytree(release, target)
    require_anonymous(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
